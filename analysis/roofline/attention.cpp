// Fused attention. For each pair of a query and a key, the forward pass has two products and the
// backward pass five, one of which computes the scores again. A causal mask leaves out pairs.

#include <algorithm>
#include <array>

#include "analysis/roofline/work.h"

namespace dprof::analysis::roofline {
namespace {

enum class Backend : std::uint8_t { kFlash, kEfficient, kCudnn };

/// The places are those of the scalars in the call.
struct AttentionOperator {
  std::string_view name;
  Backend backend;
  int causal_place;
  int window_place = -1;

  bool is_backward() const { return name.ends_with("backward"); }
};

// The operators that launch. Earlier releases of PyTorch call cuDNN from the outer ones.
constexpr auto kAttentionOperators = std::to_array<AttentionOperator>({
    {"_flash_attention_forward", Backend::kFlash, 8, 11},
    {"_flash_attention_backward", Backend::kFlash, 11, 15},
    {"flash_attn::_flash_attn_forward", Backend::kFlash, 5, 6},
    {"flash_attn::_flash_attn_backward", Backend::kFlash, 11, 12},
    {"_efficient_attention_forward", Backend::kEfficient, 9, 13},
    {"_efficient_attention_backward", Backend::kEfficient, 14, 18},
    {"_cudnn_attention_forward", Backend::kCudnn, 10},
    {"_cudnn_attention_backward", Backend::kCudnn, 14},
    {"_scaled_dot_product_cudnn_attention", Backend::kCudnn, 6},
    {"_scaled_dot_product_cudnn_attention_backward", Backend::kCudnn, 14},
});

/// The efficient backend's mask whose diagonal ends at the last key, as FlashAttention's does.
constexpr std::int64_t kFromBottomRight = 2;

double causal_pairs(double queries, double keys, bool is_from_bottom_right) {
  const double shorter = std::min(queries, keys);
  const double triangle = shorter * shorter / 2;
  return is_from_bottom_right == (queries < keys) ? queries * keys - triangle : triangle;
}

/// The lengths of packed sequences are in a tensor, and values are never recorded.
bool holds_lengths(const Tensor& tensor) {
  return tensor.type == "int32" && tensor.sizes.size() == 1 && tensor.sizes[0] > 0;
}

}  // namespace

std::optional<Work> attention_work(std::string_view name, const Inputs& inputs) {
  const auto* known = std::ranges::find(kAttentionOperators, name, &AttentionOperator::name);
  const std::size_t first = known != kAttentionOperators.end() && known->is_backward() ? 1 : 0;
  if (known == kAttentionOperators.end() || inputs.tensors.size() < first + 3) {
    return std::nullopt;
  }
  const Tensor& query = inputs.tensors[first];
  const Tensor& key = inputs.tensors[first + 1];
  const Tensor& value = inputs.tensors[first + 2];
  const std::optional<std::int64_t> causal = inputs.scalar(known->causal_place);
  // No integer comes just before the mask, so one there means a release with other arguments.
  if (!causal || inputs.scalar(known->causal_place - 1) ||
      inputs.scalar(known->window_place).value_or(0) > 0 || query.sizes.size() != 4 ||
      key.sizes.size() != 4 || value.sizes.size() != 4 ||
      std::ranges::any_of(inputs.tensors, holds_lengths)) {
    return std::nullopt;
  }
  const auto size = [](const Tensor& tensor, std::size_t dimension) {
    return static_cast<double>(tensor.sizes[dimension]);
  };
  const std::size_t sequence = known->backend == Backend::kCudnn ? 2 : 1;
  const double heads = size(query, 0) * size(query, 3 - sequence);
  const double queries = size(query, sequence);
  const double keys = size(key, sequence);
  const double pairs =
      *causal == 0 ? queries * keys
                   : causal_pairs(queries, keys,
                                  known->backend == Backend::kFlash || *causal == kFromBottomRight);
  const double widths = known->is_backward() ? 3 * size(query, 3) + 2 * size(value, 3)
                                             : size(query, 3) + size(value, 3);
  const double forward_bytes = query.bytes() + key.bytes() + value.bytes() +
                               heads * queries * size(value, 3) * element_bytes(query.type);
  return Work{.family = Family::kAttention,
              .type = query.type,
              .flops = 2 * heads * pairs * widths,
              .bytes = known->is_backward() ? 2 * forward_bytes : forward_bytes};
}

}  // namespace dprof::analysis::roofline
