// The origin of a kernel or a copy: the module and the operator that launched it, with the shapes
// of the operator's inputs.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace dprof {

/// What is not known is "". The texts point into the one that it was read from.
struct Origin {
  std::string_view module;         ///< "encoder.layers.3"
  std::string_view operator_name;  ///< "aten::mm", or XLA's "fusion.3"
  std::string_view shapes;         ///< "bfloat16[4096,256], bfloat16[256,1024]"
  /// Of attention and convolutions: the integers and flags among the inputs, each after its place
  /// in the call. "2=1,1 5=8" is a list as the third input, and 8 as the sixth.
  std::string_view scalars;
  bool is_backward = false;
  /// Taken from the same launch in an earlier step, whose operators were recorded.
  bool is_inferred = false;
  bool continues_call = false;  ///< The same call of the operator has launched something before.

  static Origin read(std::string_view text);
  /// As it is stored. "" if nothing is known.
  std::string text() const;
};

/// Where an operator's inputs travel as one text, this stands between its shapes and its scalars.
constexpr std::string_view kBeforeScalars = "; ";

/// Appends one tensor to a text of shapes. `type` may be "".
void append_shape(std::string& shapes, std::string_view type, std::span<const std::int64_t> sizes);

/// The elements of all tensors in a text of shapes.
double elements_in(std::string_view shapes);

/// "vectorized_elementwise_kernel (aten::gelu)": tells kernels apart that share a short name.
std::string name_with_operator(std::string_view kernel, const Origin& origin);

}  // namespace dprof
