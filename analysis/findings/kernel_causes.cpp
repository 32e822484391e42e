#include "analysis/findings/kernel_causes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/findings/rule.h"
#include "analysis/model/reason.h"
#include "analysis/roofline/peaks.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

using roofline::Arithmetic;
using roofline::Bound;

// What tuned kernels reach. Under load a GPU runs well below the clock of its published peak.
constexpr double kReachedOfCompute = 0.6;
constexpr double kReachedOfMemory = 0.8;
/// Even an empty kernel takes about this long.
constexpr double kShortestKernelNs = 4 * kMicrosecond;
/// Beside communication or another stream, a kernel may have only half of the GPU.
constexpr double kOverlappedSlowdown = 2;
/// Tuned kernels differ by less than this among shapes.
constexpr double kFarFromTuned = 1.5;
/// With no cause to show, many sound kernels are some times slower than their limit.
constexpr double kFarWithoutCause = 8;
/// Tensor cores load rows in pieces of this size.
constexpr double kAlignedBytes = 16;
/// Two operators in a row are everywhere, and are not worth a compiler.
constexpr std::size_t kShortestChain = 3;

/// An operator whose limit is known.
struct OperatorCase {
  const OperatorUse& use;
  const Device& device;
  Origin origin;
  roofline::Work work;
  roofline::Peaks peaks;
  Bound bound;

  double ns() const { return static_cast<double>(use.typical_ns); }
  /// What a tuned kernel would take within `limits`.
  double tuned_ns(const Bound& limits) const {
    return (use.is_overlapped ? kOverlappedSlowdown : 1) *
           (kShortestKernelNs +
            std::max(limits.compute_ns / kReachedOfCompute,
                     limits.memory_ns / kReachedOfMemory / peaks.sure_share_of_memory));
  }
  bool is_far_from(const Bound& limits) const { return ns() >= kFarFromTuned * tuned_ns(limits); }

  std::string name() const {
    return fmt::format("{} on {}", quoted_name(origin.operator_name), quoted_name(origin.shapes));
  }
  /// "14% of the GPU's 16-bit peak"
  std::string share_of(const Bound& limits) const {
    const double pct = 100 * limits.ns() / ns();
    return fmt::format("{:.{}f}% of the GPU's {}", pct, pct < 1 ? 1 : 0,
                       limits.limit() == Limit::kMemory
                           ? "memory bandwidth"
                           : fmt::format("{} peak", name_of(limits.arithmetic)));
  }
};

std::optional<KernelCause> float32_cause(const OperatorCase& own) {
  if (!own.work.is_product() || own.bound.arithmetic != Arithmetic::kFloat32 ||
      own.bound.limit() != Limit::kCompute) {
    return std::nullopt;
  }
  // One that beats that peak is on tensor cores, under a name that does not say so.
  if (own.ns() < own.bound.ns()) {
    return std::nullopt;
  }
  // Attention has no kernels for TF32, though it may build float32 from several TF32 products on
  // tensor cores. Older GPUs have no TF32 at all.
  const bool is_attention = own.work.family == roofline::Family::kAttention;
  const bool can_use_tf32 = !is_attention && own.peaks.flops_per_s(Arithmetic::kTf32) > 0;
  roofline::Work faster = own.work;
  faster.type = can_use_tf32 ? "float32" : "float16";
  const std::optional<Bound> limits = roofline::bound_of(faster, true, own.peaks);
  if (!limits || !own.is_far_from(*limits)) {
    return std::nullopt;
  }
  const double gap =
      own.peaks.flops_per_s(limits->arithmetic) / own.peaks.flops_per_s(Arithmetic::kFloat32);
  const char* allow = own.work.family == roofline::Family::kConvolution
                          ? "torch.backends.cudnn.allow_tf32 = True"
                          : "torch.set_float32_matmul_precision(\"high\")";
  return KernelCause{
      .reason = reason::kFloat32,
      .remaining = own.tuned_ns(*limits) / own.ns(),
      .account = fmt::format("{} computes in float32{}. It runs at {}, and "
                             "the {} peak is {:.0f} times as high.",
                             own.name(), is_attention ? "" : ", without tensor cores",
                             own.share_of(own.bound), name_of(limits->arithmetic), gap),
      .fix = is_attention ? "In 16 bits" : "On tensor cores",
      .advice = fmt::format("If the model can do with less precision, {}run it under "
                            "torch.autocast.",
                            can_use_tf32 ? fmt::format("allow TF32 with {}, or ", allow) : "")};
}

/// A size matters only if it is a row's length in memory, and strides are not recorded. These
/// kernels are chosen only if all rows are aligned.
bool needs_aligned_rows(std::string_view kernel) {
  constexpr std::array<std::string_view, 5> kMarks{"nvjet", "sm90_xmma_gemm", "sm100", "align8",
                                                   "ldg8"};
  return std::ranges::any_of(
      kMarks, [&](std::string_view mark) { return kernel.find(mark) != std::string_view::npos; });
}

std::optional<KernelCause> misaligned_cause(const OperatorCase& own) {
  if (own.bound.arithmetic < Arithmetic::kTf32 || !own.is_far_from(own.bound) ||
      needs_aligned_rows(own.use.kernel_name)) {
    return std::nullopt;
  }
  const std::int64_t multiple =
      std::llround(kAlignedBytes / roofline::element_bytes(own.work.type));
  std::vector<std::int64_t> odd;
  for (const std::int64_t size : own.work.aligned_sizes) {
    if (size > multiple && size % multiple != 0 && std::ranges::count(odd, size) == 0) {
      odd.push_back(size);
    }
  }
  if (odd.empty()) {
    return std::nullopt;
  }
  std::vector<std::string> paddings;
  paddings.reserve(odd.size());
  for (const std::int64_t size : odd) {
    paddings.push_back(fmt::format("{} to {}", size, size - size % multiple + multiple));
  }
  return KernelCause{
      .reason = reason::kMisaligned,
      .remaining = own.tuned_ns(own.bound) / own.ns(),
      .account = fmt::format("{} runs at {}: {} {} of {}, which the fast tensor-core kernels need.",
                             own.name(), own.share_of(own.bound), fmt::join(odd, " and "),
                             odd.size() == 1 ? "is not a multiple" : "are not multiples", multiple),
      .fix = "With aligned sizes",
      .advice =
          fmt::format("Pad {}. Multiples of 64 are faster still.", fmt::join(paddings, " and "))};
}

std::optional<KernelCause> small_grid_cause(const OperatorCase& own) {
  const Kernel& kernel = own.use.kernel;
  const std::uint64_t blocks = std::uint64_t{kernel.grid_x} * kernel.grid_y * kernel.grid_z;
  if (blocks == 0 || blocks > own.device.multiprocessors / 2 || !own.is_far_from(own.bound)) {
    return std::nullopt;
  }
  const double filled = static_cast<double>(blocks) / own.device.multiprocessors;
  return KernelCause{
      .reason = reason::kSmallGrid,
      .remaining = std::max(filled, own.tuned_ns(own.bound) / own.ns()),
      .account = fmt::format("{} runs at {}: its kernel has {} for {} multiprocessors.", own.name(),
                             own.share_of(own.bound), counted(blocks, "block"),
                             own.device.multiprocessors),
      .fix = "On the whole GPU",
      .advice =
          "Give each call a larger result to compute: a larger batch, several calls stacked "
          "into one, or a long sum split into parts."};
}

std::optional<KernelCause> unfused_cause(const OperatorCase& own) {
  if (own.use.chain.size() < kShortestChain) {
    return std::nullopt;
  }
  std::vector<std::string> names;
  names.reserve(own.use.chain.size());
  for (const std::string& name : own.use.chain) {
    names.push_back(printable(name.substr(name.rfind(':') + 1)));
  }
  return KernelCause{
      .reason = reason::kUnfused,
      .remaining = 1 - own.use.fusable_share,
      .account = fmt::format("{} is bound by memory, at {}, in a chain of operators that each "
                             "read and write the whole tensor: {}.",
                             own.name(), own.share_of(own.bound), fmt::join(names, ", ")),
      .fix = "With such chains fused",
      .advice =
          "Put the function that holds the chain under torch.compile, or call a fused "
          "operator in its place."};
}

std::optional<KernelCause> unexplained_cause(const OperatorCase& own) {
  if (own.ns() < kFarWithoutCause * own.tuned_ns(own.bound)) {
    return std::nullopt;
  }
  // Nothing says that it can reach its limit.
  return KernelCause{
      .remaining = 0.5,
      .account = fmt::format("{} runs at {}, and its shapes do not show why.", own.name(),
                             own.share_of(own.bound)),
      .fix = "At twice its speed",
      .advice =
          "Check that its inputs are contiguous. Then examine its kernel on one rank: ncu "
          "--set full --launch-count 1 --kernel-name 'regex:" +
          ncu_pattern(short_kernel_name(own.use.kernel_name)) + "' COMMAND"};
}

/// The first that fits applies.
constexpr std::array kKernelCauses{float32_cause, misaligned_cause, unfused_cause, small_grid_cause,
                                   unexplained_cause};

std::string measurement_of(const OperatorCase& own) {
  return fmt::format(
      "{} takes {} a call{}: {:.3g} TFLOP/s of {:.0f}, and {:.2f} TB/s of {:.2f}", own.name(),
      duration(own.ns()), own.use.is_overlapped ? ", always beside other work" : "",
      own.work.flops / own.ns() / 1e3, own.peaks.flops_per_s(own.bound.arithmetic) / 1e12,
      own.work.bytes.value_or(0) / own.ns() / 1e3, own.peaks.bytes_per_s / 1e12);
}

std::optional<OperatorCase> case_of(const OperatorUse& use, const RowSummary& row) {
  const Origin origin = Origin::read(use.origin);
  const std::optional<roofline::Work> work = roofline::work_of(origin);
  const std::optional<roofline::Peaks> peaks = roofline::peaks_of(row.hardware, row.hardware_name);
  const auto bound = work ? roofline::bound_of(*work, use.uses_tf32, peaks) : std::nullopt;
  if (!work || !peaks || !bound || use.typical_ns <= 0 || use.kernel_name.empty()) {
    return std::nullopt;
  }
  return OperatorCase{use, row.hardware, origin, *work, *peaks, *bound};
}

std::optional<KernelCause> first_cause(const OperatorCase& own) {
  for (const auto examine : kKernelCauses) {
    if (std::optional<KernelCause> cause = examine(own)) {
      cause->measured = measurement_of(own);
      return cause;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<KernelCause> cause_of_inefficiency(const OperatorUse& use, const RowSummary& row) {
  const std::optional<OperatorCase> own = case_of(use, row);
  return own ? first_cause(*own) : std::nullopt;
}

bool is_judged_by_roofline(StringId kernel_name, const RowSummary& row) {
  bool is_used = false;
  for (const OperatorUse& use : row.operators) {
    if (use.kernel.name == kernel_name) {
      const std::optional<OperatorCase> own = case_of(use, row);
      if (!own || (own->is_far_from(own->bound) && !first_cause(*own))) {
        return false;
      }
      is_used = true;
    }
  }
  return is_used;
}

}  // namespace dprof::analysis::findings
