// A convolution multiplies and adds each weight once for each position of its output, or of its
// input if it is transposed. Each of its two gradients takes as much again.

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/roofline/work.h"

namespace dprof::analysis::roofline {
namespace {

/// The places are those of the scalars in the call.
struct ConvolutionOperator {
  std::string_view name;
  int stride;
  int padding;
  int dilation;
  int output_padding = -1;  ///< Only a transposed one has it. Its groups follow its dilation.
};

constexpr auto kConvolutionOperators = std::to_array<ConvolutionOperator>({
    {"cudnn_convolution", 3, 2, 4},
    {"cudnn_convolution_transpose", 4, 2, 5, 3},
    {"cudnn_convolution_relu", 3, 4, 5},
    {"cudnn_convolution_add_relu", 5, 6, 7},
    {"miopen_convolution", 4, 3, 5},
    {"miopen_depthwise_convolution", 4, 3, 5},
    {"miopen_convolution_transpose", 5, 3, 6, 4},
    {"_conv_depthwise2d", 4, 5, 6},
    {"conv_depthwise3d", 4, 5, 6},
});

constexpr int kBackwardTransposedPlace = 7;
constexpr int kBackwardMaskPlace = 10;
/// The batch and the channels come before the positions.
constexpr std::size_t kFirstSpatial = 2;

bool are_convolved(const Tensor& image, const Tensor& weight) {
  return image.sizes.size() > kFirstSpatial && image.sizes.size() == weight.sizes.size();
}

/// `positions` is the tensor over whose positions the weights move.
Work convolution_of(const Tensor& positions, const Tensor& weight) {
  // A network's first layer has the channels that its data has, and tensor cores are of no use to a
  // depthwise one.
  constexpr std::int64_t kFewChannels = 8;
  Work work{.family = Family::kConvolution,
            .type = weight.type,
            .flops = 2 * static_cast<double>(positions.sizes[0]) *
                     positions.elements(kFirstSpatial) * weight.elements()};
  if (std::min(weight.sizes[0], weight.sizes[1]) > kFewChannels) {
    work.aligned_sizes = {weight.sizes[1], weight.sizes[0]};
  }
  return work;
}

std::optional<Tensor> convolution_output(const ConvolutionOperator& known, const Inputs& inputs) {
  const Tensor& input = inputs.tensors[0];
  const Tensor& weight = inputs.tensors[1];
  const bool is_transposed = known.output_padding >= 0;
  const auto scalar = [&](int place, std::size_t axis) {
    const std::optional<std::int64_t> value = inputs.scalar(place, axis);
    return value ? static_cast<double>(*value) : std::nan("");
  };
  std::vector<double> sizes{
      static_cast<double>(input.sizes[0]),
      is_transposed ? static_cast<double>(weight.sizes[1]) * scalar(known.dilation + 1, 0)
                    : static_cast<double>(weight.sizes[0])};
  for (std::size_t axis = 0; kFirstSpatial + axis < input.sizes.size(); ++axis) {
    const auto size = static_cast<double>(input.sizes[kFirstSpatial + axis]);
    const auto taps = static_cast<double>(weight.sizes[kFirstSpatial + axis]);
    const double reach =
        scalar(known.dilation, axis) * (taps - 1) + 1 - 2 * scalar(known.padding, axis);
    const double stride = scalar(known.stride, axis);
    sizes.push_back(is_transposed ? (size - 1) * stride + reach + scalar(known.output_padding, axis)
                                  : std::floor((size - reach) / stride) + 1);
  }
  Tensor output{.type = input.type};
  for (const double size : sizes) {
    if (std::isnan(size) || size < 1 || size > INT32_MAX) {
      return std::nullopt;
    }
    output.sizes.push_back(std::llround(size));
  }
  return output;
}

std::optional<Work> convolution_backward_work(const Inputs& inputs) {
  const std::optional<std::int64_t> is_transposed = inputs.scalar(kBackwardTransposedPlace);
  const std::optional<std::int64_t> of_input = inputs.scalar(kBackwardMaskPlace, 0);
  const std::optional<std::int64_t> of_weight = inputs.scalar(kBackwardMaskPlace, 1);
  if (inputs.tensors.size() < 3 || !is_transposed || !of_input || !of_weight) {
    return std::nullopt;
  }
  const Tensor& gradient = inputs.tensors[0];
  const Tensor& input = inputs.tensors[1];
  const Tensor& weight = inputs.tensors[2];
  if (!are_convolved(gradient, weight) || !are_convolved(input, weight)) {
    return std::nullopt;
  }
  const int gradients = (*of_input != 0 ? 1 : 0) + (*of_weight != 0 ? 1 : 0);
  Work work = convolution_of(*is_transposed != 0 ? input : gradient, weight);
  work.flops *= gradients;
  work.bytes = gradient.bytes() + gradients * (input.bytes() + weight.bytes());
  return work;
}

}  // namespace

std::optional<Work> convolution_work(std::string_view name, const Inputs& inputs) {
  if (name == "convolution_backward") {
    return convolution_backward_work(inputs);
  }
  const auto* known = std::ranges::find(kConvolutionOperators, name, &ConvolutionOperator::name);
  if (known == kConvolutionOperators.end() || inputs.tensors.size() < 2 ||
      !are_convolved(inputs.tensors[0], inputs.tensors[1])) {
    return std::nullopt;
  }
  const std::optional<Tensor> output = convolution_output(*known, inputs);
  if (!output) {
    return std::nullopt;
  }
  const Tensor& input = inputs.tensors[0];
  const Tensor& weight = inputs.tensors[1];
  Work work = convolution_of(known->output_padding >= 0 ? input : *output, weight);
  work.bytes = input.bytes() + weight.bytes() + output->bytes();
  return work;
}

}  // namespace dprof::analysis::roofline
