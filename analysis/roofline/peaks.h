// The published peaks of GPUs, and the least time that they leave an operator.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "analysis/model/roofline.h"
#include "analysis/roofline/work.h"
#include "trace/facts.h"

namespace dprof::analysis::roofline {

/// Which of a GPU's peaks applies. All but float32 are those of its tensor cores, if it has them.
enum class Arithmetic : std::uint8_t { kFloat64, kFloat32, kTf32, kFloat16, kFloat8, kInt8 };
constexpr std::size_t kArithmetics = 6;

std::string_view name_of(Arithmetic arithmetic);

/// Whether a float32 product that launches this kernel runs on tensor cores.
bool is_tf32_kernel(std::string_view name);

/// Null for a type that has no peak.
std::optional<Arithmetic> arithmetic_of(const Work& work, bool uses_tf32);

/// Dense, at the boost clock. A rank with a share of the multiprocessors has that share of the
/// FLOP/s. MIG divides the memory too, whereas under MPS a rank can take what the others leave.
struct Peaks {
  std::string_view model;
  double device_share = 1;
  double bytes_per_s = 0;
  double sure_share_of_memory = 1;  ///< Of `bytes_per_s`, when all who share it are busy.
  std::array<double, kArithmetics> all_flops_per_s{};  ///< 0 where there is none.

  double flops_per_s(Arithmetic arithmetic) const {
    return all_flops_per_s.at(static_cast<std::size_t>(arithmetic));
  }
};

/// Null for a GPU that is not in the table.
std::optional<Peaks> peaks_of(const Device& device, std::string_view name);

/// What one call takes at each peak.
struct Bound {
  Arithmetic arithmetic = Arithmetic::kFloat32;
  double compute_ns = 0;
  double memory_ns = 0;

  double ns() const { return compute_ns > memory_ns ? compute_ns : memory_ns; }
  Limit limit() const { return compute_ns > memory_ns ? Limit::kCompute : Limit::kMemory; }
};

/// Null if the GPU, the bytes or the peak for its type is not known.
std::optional<Bound> bound_of(const Work& work, bool uses_tf32, const std::optional<Peaks>& peaks);

}  // namespace dprof::analysis::roofline
