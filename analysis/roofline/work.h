// What one call of an operator must do, from its inputs alone: its FLOPs, and the bytes that it
// reads and writes if each tensor passes through memory once.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/roofline/inputs.h"
#include "trace/events.h"
#include "trace/origin.h"

namespace dprof::analysis::roofline {

enum class Family : std::uint8_t {
  kMatrixProduct,
  kAttention,
  kConvolution,
  kNorm,
  kSoftmax,
  kReduction,
  kElementwise,
};

/// Its texts point into the origin's.
struct Work {
  Family family = Family::kElementwise;
  std::string_view type;  ///< In which it computes; "" if that was not recorded.
  double flops = 0;
  std::optional<double> bytes;  ///< Null without the tensors' types.
  /// Of a product: the sizes that tensor cores want aligned, the likeliest to matter first.
  std::vector<std::int64_t> aligned_sizes;
  /// Of what is not a product: the tensors that it reads, and the one that it writes if that is
  /// known.
  std::vector<Tensor> reads;
  std::optional<Tensor> result;

  /// Only these count towards MFU.
  bool is_product() const { return family <= Family::kConvolution; }
};

/// Null for an operator without a model, and for inputs that its model cannot be sure of.
std::optional<Work> work_of(const Origin& origin);

/// The same for all launches of an operator with the same inputs, in whichever module or step.
/// Empty for one without shapes.
StringId operator_key(const Origin& origin);

/// A copy from or to the host or a peer moves at the speed of a link, so no model covers it.
constexpr bool stays_on_device(MemoryOpKind kind) {
  return kind == MemoryOpKind::kDeviceToDevice || kind == MemoryOpKind::kMemset;
}

// The models, a file for each. They give null for the operators of the others, and NaN for bytes
// that are not known.
std::optional<Work> matrix_product_work(std::string_view name, const Inputs& inputs);
std::optional<Work> attention_work(std::string_view name, const Inputs& inputs);
std::optional<Work> convolution_work(std::string_view name, const Inputs& inputs);
std::optional<Work> elementwise_work(std::string_view name, const Inputs& inputs);
std::optional<Work> norm_work(std::string_view name, const Inputs& inputs);

}  // namespace dprof::analysis::roofline
