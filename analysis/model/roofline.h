// What the roofline keeps of a rank and of a run. `analysis/roofline/` has the models and the
// peaks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/events.h"

namespace dprof::analysis {

/// Which of the GPU's peaks gives an operator the longer time.
enum class Limit : std::uint8_t { kCompute, kMemory };

constexpr std::string_view name_of(Limit limit) {
  return limit == Limit::kCompute ? "compute" : "memory";
}

/// The products that one GPU computed in one iteration: matrix products, attention, convolutions.
struct ProductWork {
  double flops = 0;
  float at_peak_ns = 0;     ///< What they take at the peak for their type. 0 on an unknown GPU.
  float unmodelled_ns = 0;  ///< The compute time in which no kernel with a model ran.
};

/// One GPU's calls of an operator with the same inputs, in one window. It has a model.
struct OperatorUse {
  StringId key;        ///< See `operator_key`.
  std::string origin;  ///< Of its first call.
  Kernel kernel;       ///< The longest of a typical call.
  std::string kernel_name;
  std::int64_t calls = 0;
  /// The median of the calls that had the GPU to themselves, or with `is_overlapped` of all.
  Nanos typical_ns = 0;
  bool is_overlapped = false;
  bool uses_tf32 = false;
  /// The share of its bytes that only pass a result on from the operator before it.
  double fusable_share = 0;
  /// The longest chain of such operators that it is part of, in order. Empty if there is none.
  std::vector<std::string> chain;
};

/// A typical call of an operator with one shape.
struct RooflinePoint {
  std::string operator_name;
  std::string shapes;
  std::string_view arithmetic;  ///< The name of its roof.
  bool is_product = false;
  double flops = 0;
  double bytes = 0;
  Nanos ns = 0;
  double time_pct = 0;  ///< Of all the GPU's compute time.
  double of_limit_pct = 0;
  Limit limit = Limit::kCompute;
};

struct RooflineRoof {
  std::string_view arithmetic;
  double flops_per_s = 0;
};

/// Of the GPUs that are of the same model as the first, with as many multiprocessors.
struct Roofline {
  std::string device;
  double device_share = 1;  ///< Below 1 where a rank has only some of the multiprocessors.
  double bytes_per_s = 0;
  std::vector<RooflineRoof> roofs;    ///< The 16-bit one and the products', highest first.
  std::vector<RooflinePoint> points;  ///< Those with the most time, in that order.
};

}  // namespace dprof::analysis
