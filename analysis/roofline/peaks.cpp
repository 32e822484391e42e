#include "analysis/roofline/peaks.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

namespace dprof::analysis::roofline {
namespace {

struct GpuModel {
  std::string_view words;  ///< All of these are words of the device's name.
  double multiprocessors;
  double gigabytes_per_s;
  std::array<double, kArithmetics> teraflops_per_s;  ///< By `Arithmetic`.
};

// The first that fits a name applies.
constexpr auto kGpuModels = std::to_array<GpuModel>({
    {"GB200", 152, 8000, {40, 80, 1250, 2500, 5000, 5000}},
    {"B200", 148, 7700, {37, 75, 1125, 2250, 4500, 4500}},
    {"GH200 HBM3e", 132, 4900, {67, 67, 494.7, 989.4, 1978.9, 1978.9}},
    {"GH200", 132, 4000, {67, 67, 494.7, 989.4, 1978.9, 1978.9}},
    {"H200 NVL", 132, 4800, {60, 60, 417.5, 835.5, 1670.5, 1670.5}},
    {"H200", 132, 4800, {67, 67, 494.7, 989.4, 1978.9, 1978.9}},
    {"H100 NVL", 132, 3900, {60, 60, 417.5, 835.5, 1670.5, 1670.5}},
    {"H100 PCIe", 114, 2000, {51, 51, 378, 756, 1513, 1513}},
    {"H100 HBM3", 132, 3350, {67, 67, 494.7, 989.4, 1978.9, 1978.9}},
    {"H800 PCIe", 114, 2000, {0, 51, 378, 756, 1513, 1513}},
    {"H800", 132, 3350, {0, 67, 494.7, 989.4, 1978.9, 1978.9}},
    {"H20 3e", 78, 4800, {0, 44, 74, 148, 296, 296}},
    {"H20", 78, 4000, {0, 44, 74, 148, 296, 296}},
    {"L40S", 142, 864, {0, 91.6, 183, 362, 733, 733}},
    {"L40", 142, 864, {0, 90.5, 90.5, 181, 362, 362}},
    {"L4", 58, 300, {0, 30.3, 60, 121, 242.5, 242.5}},
    {"A100 80GB PCIe", 108, 1935, {19.5, 19.5, 156, 312, 0, 624}},
    {"A100 80GB", 108, 2039, {19.5, 19.5, 156, 312, 0, 624}},
    {"A100 40GB", 108, 1555, {19.5, 19.5, 156, 312, 0, 624}},
    {"A800 80GB PCIe", 108, 1935, {19.5, 19.5, 156, 312, 0, 624}},
    {"A800 80GB", 108, 2039, {19.5, 19.5, 156, 312, 0, 624}},
    {"A40", 84, 696, {0, 37.4, 74.8, 149.7, 0, 299.3}},
    {"A30", 56, 933, {10.3, 10.3, 82, 165, 0, 330}},
    {"A10", 72, 600, {0, 31.2, 62.5, 125, 0, 250}},
    {"T4", 40, 320, {0, 8.1, 0, 65, 0, 130}},
    {"V100 PCIe", 80, 900, {7, 14, 0, 112, 0, 0}},
    {"V100", 80, 900, {7.8, 15.7, 0, 125, 0, 0}},
    {"MI325X", 304, 6000, {163.4, 163.4, 653.7, 1307.4, 2614.9, 2614.9}},
    {"MI300X", 304, 5300, {163.4, 163.4, 653.7, 1307.4, 2614.9, 2614.9}},
});

/// " nvidia a100 sxm4 80gb ", in which any word is found between spaces.
std::string spaced_words(std::string_view name) {
  std::string words = fmt::format(" {} ", name);
  std::ranges::transform(words, words.begin(), [](char letter) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    return letter == '-' ? ' ' : is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
  return words;
}

bool has_all_words(std::string_view spaced_name, std::string_view words) {
  const std::string wanted = spaced_words(words);
  for (std::size_t start = 0; start + 1 < wanted.size();) {
    const std::size_t end = wanted.find(' ', start + 1);
    if (spaced_name.find(wanted.substr(start, end - start + 1)) == std::string_view::npos) {
      return false;
    }
    start = end;
  }
  return true;
}

}  // namespace

std::string_view name_of(Arithmetic arithmetic) {
  constexpr std::array<std::string_view, kArithmetics> kNames{"float64", "float32", "TF32",
                                                              "16-bit",  "float8",  "int8"};
  return kNames.at(static_cast<std::size_t>(arithmetic));
}

bool is_tf32_kernel(std::string_view name) {
  constexpr std::array<std::string_view, 4> kMarks{"tf32", "tensorop", "nvjet", "s1688"};
  return std::ranges::any_of(
      kMarks, [&](std::string_view mark) { return name.find(mark) != std::string_view::npos; });
}

std::optional<Arithmetic> arithmetic_of(const Work& work, bool uses_tf32) {
  if (work.type == "float64" && work.is_product()) {
    return Arithmetic::kFloat64;
  }
  if (!work.is_product() || work.type == "float32") {
    return work.is_product() && uses_tf32 ? Arithmetic::kTf32 : Arithmetic::kFloat32;
  }
  if (work.type == "float16" || work.type == "bfloat16") {
    return Arithmetic::kFloat16;
  }
  if (work.type.starts_with("float8")) {
    return Arithmetic::kFloat8;
  }
  return work.type == "int8" ? std::optional(Arithmetic::kInt8) : std::nullopt;
}

std::optional<Peaks> peaks_of(const Device& device, std::string_view name) {
  const std::string spaced_name = spaced_words(name);
  const auto* model = std::ranges::find_if(
      kGpuModels, [&](const GpuModel& each) { return has_all_words(spaced_name, each.words); });
  if (model == kGpuModels.end()) {
    return std::nullopt;
  }
  const double share = device.multiprocessors == 0
                           ? 1
                           : std::min(1.0, device.multiprocessors / model->multiprocessors);
  const bool has_own_memory = has_all_words(spaced_name, "MIG");
  Peaks peaks{model->words, share, (has_own_memory ? share : 1) * 1e9 * model->gigabytes_per_s,
              has_own_memory ? 1 : share};
  std::ranges::transform(model->teraflops_per_s, peaks.all_flops_per_s.begin(),
                         [&](double teraflops) { return share * 1e12 * teraflops; });
  return peaks;
}

std::optional<Bound> bound_of(const Work& work, bool uses_tf32, const std::optional<Peaks>& peaks) {
  const std::optional<Arithmetic> arithmetic = arithmetic_of(work, uses_tf32);
  if (!peaks || !work.bytes || !arithmetic || peaks->flops_per_s(*arithmetic) == 0) {
    return std::nullopt;
  }
  return Bound{*arithmetic, kSecond * work.flops / peaks->flops_per_s(*arithmetic),
               kSecond * *work.bytes / peaks->bytes_per_s};
}

}  // namespace dprof::analysis::roofline
