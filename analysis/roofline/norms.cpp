// Norms, softmax and reductions: a few FLOPs for each element of the first input. They read all
// their inputs, and all but the reductions write a tensor like the first.

#include <algorithm>
#include <array>

#include "analysis/roofline/work.h"

namespace dprof::analysis::roofline {
namespace {

struct NormOperator {
  std::string_view name;
  Family family;
  double flops_per_element;
};

// A norm sums, subtracts, squares, scales and shifts. Its backward pass counts twice that.
constexpr auto kNormOperators = std::to_array<NormOperator>({
    {"native_layer_norm", Family::kNorm, 5},
    {"native_layer_norm_backward", Family::kNorm, 10},
    {"native_group_norm", Family::kNorm, 5},
    {"native_group_norm_backward", Family::kNorm, 10},
    {"native_batch_norm", Family::kNorm, 5},
    {"native_batch_norm_backward", Family::kNorm, 10},
    {"cudnn_batch_norm", Family::kNorm, 5},
    {"cudnn_batch_norm_backward", Family::kNorm, 10},
    {"miopen_batch_norm", Family::kNorm, 5},
    {"miopen_batch_norm_backward", Family::kNorm, 10},
    {"_fused_rms_norm", Family::kNorm, 4},
    {"_fused_rms_norm_backward", Family::kNorm, 8},
    {"_softmax", Family::kSoftmax, 5},
    {"_log_softmax", Family::kSoftmax, 5},
    {"_softmax_backward_data", Family::kSoftmax, 4},
    {"_log_softmax_backward_data", Family::kSoftmax, 4},
    {"sum", Family::kReduction, 1},
    {"mean", Family::kReduction, 1},
    {"max", Family::kReduction, 1},
    {"min", Family::kReduction, 1},
    {"amax", Family::kReduction, 1},
    {"amin", Family::kReduction, 1},
    {"argmax", Family::kReduction, 1},
    {"linalg_vector_norm", Family::kReduction, 1},
});

}  // namespace

std::optional<Work> norm_work(std::string_view name, const Inputs& inputs) {
  const auto* known = std::ranges::find(kNormOperators, name, &NormOperator::name);
  if (known == kNormOperators.end()) {
    return std::nullopt;
  }
  const Tensor& first = inputs.tensors.front();
  const bool writes = known->family != Family::kReduction;
  double bytes = writes ? first.bytes() : 0;
  for (const Tensor& tensor : inputs.tensors) {
    bytes += tensor.bytes();
  }
  return Work{.family = known->family,
              .type = first.type,
              .flops = known->flops_per_element * first.elements(),
              .bytes = bytes,
              .reads = inputs.tensors,
              .result = writes ? std::optional(first) : std::nullopt};
}

}  // namespace dprof::analysis::roofline
