// Element-wise operators count one FLOP for each element that they write, whatever the function.
// Their limit is always the memory, so only their bytes matter.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <utility>

#include "analysis/roofline/work.h"

namespace dprof::analysis::roofline {
namespace {

enum class Form : std::uint8_t {
  kArithmetic,  ///< Its inputs are broadcast, and its result has the widest of their types.
  kComparison,  ///< The same with a result of flags.
  kOverwrite,   ///< It writes its first input without reading it.
  kDropout,     ///< It also writes a mask.
};

struct ElementwiseOperators {
  Form form;
  std::size_t inputs;      ///< A tensor after these is the one given as `out`.
  std::string_view names;  ///< Between spaces, without the underscore of an in-place variant.
};

constexpr auto kElementwiseOperators = std::to_array<ElementwiseOperators>({
    {Form::kArithmetic, 1,
     " abs neg sign sgn reciprocal sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh erf "
     "sigmoid relu gelu silu mish elu leaky_relu hardtanh hardswish hardsigmoid softplus threshold "
     "floor ceil round trunc nan_to_num bitwise_not tril triu "},
    {Form::kArithmetic, 2,
     " add sub mul div pow remainder fmod floor_divide maximum minimum clamp_min clamp_max "
     "bitwise_and bitwise_or bitwise_xor masked_fill gelu_backward silu_backward mish_backward "
     "tanh_backward sigmoid_backward threshold_backward leaky_relu_backward elu_backward "
     "hardtanh_backward hardswish_backward hardsigmoid_backward softplus_backward "
     "native_dropout_backward "},
    {Form::kArithmetic, 3, " where clamp lerp addcmul addcdiv "},
    {Form::kComparison, 2, " eq ne lt le gt ge logical_and logical_or "},
    {Form::kComparison, 1, " logical_not isnan "},
    {Form::kOverwrite, 1, " fill zero normal uniform bernoulli "},
    {Form::kOverwrite, 2, " copy "},
    {Form::kDropout, 1, " native_dropout "},
});

/// As PyTorch promotes: floats before integers, and a tensor before a single number.
std::string_view promoted_type(const std::vector<Tensor>& tensors) {
  return std::ranges::max_element(tensors, {},
                                  [](const Tensor& tensor) {
                                    return std::tuple(
                                        tensor.type.find("float") != std::string_view::npos,
                                        !tensor.sizes.empty(), element_bytes(tensor.type));
                                  })
      ->type;
}

std::vector<std::int64_t> broadcast_sizes(const std::vector<Tensor>& tensors) {
  std::vector<std::int64_t> sizes;
  for (const Tensor& tensor : tensors) {
    if (tensor.sizes.size() > sizes.size()) {
      sizes.insert(sizes.begin(), tensor.sizes.size() - sizes.size(), 1);
    }
    std::transform(tensor.sizes.rbegin(), tensor.sizes.rend(), sizes.rbegin(), sizes.rbegin(),
                   [](std::int64_t own, std::int64_t other) { return own == 1 ? other : own; });
  }
  return sizes;
}

Work elementwise_of(std::vector<Tensor> reads, Tensor result) {
  double bytes = result.bytes();
  for (const Tensor& tensor : reads) {
    bytes += tensor.bytes();
  }
  Work work{.type = result.type, .flops = result.elements(), .bytes = bytes};
  work.reads = std::move(reads);
  work.result = std::move(result);
  return work;
}

Work concatenation_of(const std::vector<Tensor>& parts) {
  double elements = 0;
  for (const Tensor& part : parts) {
    elements += part.elements();
  }
  return {.type = parts.front().type,
          .flops = elements,
          .bytes = 2 * elements * element_bytes(parts.front().type),
          .reads = parts};
}

}  // namespace

std::optional<Work> elementwise_work(std::string_view name, const Inputs& inputs) {
  if (name == "cat") {
    return concatenation_of(inputs.tensors);
  }
  const bool is_in_place = name.ends_with('_');
  const std::string word = fmt::format(" {} ", name.substr(0, name.size() - (is_in_place ? 1 : 0)));
  const auto* known = std::ranges::find_if(kElementwiseOperators, [&](const auto& operators) {
    return operators.names.find(word) != std::string_view::npos;
  });
  if (known == kElementwiseOperators.end()) {
    return std::nullopt;
  }
  std::vector<Tensor> reads = inputs.tensors;
  reads.resize(std::min(reads.size(), known->inputs));
  Tensor result = is_in_place
                      ? reads.front()
                      : Tensor{known->form == Form::kComparison ? "bool" : promoted_type(reads),
                               broadcast_sizes(reads)};
  if (known->form == Form::kOverwrite) {
    reads.erase(reads.begin());
  }
  Work work = elementwise_of(std::move(reads), std::move(result));
  if (known->form == Form::kDropout) {
    work.bytes = work.bytes.value_or(0) + work.flops;
  }
  return work;
}

}  // namespace dprof::analysis::roofline
