// An operator's inputs, read back from the texts of its origin.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/origin.h"

namespace dprof::analysis::roofline {

struct Tensor {
  std::string_view type;  ///< "" if it was not recorded.
  std::vector<std::int64_t> sizes;

  /// Of the dimensions from `first` on.
  double elements(std::size_t first = 0) const;
  double bytes() const;
};

/// NaN for a type that is not known, which then carries into every sum of bytes.
double element_bytes(std::string_view type);

/// Its texts point into the origin's.
struct Inputs {
  std::vector<Tensor> tensors;  ///< In order, without the optional ones that were not given.
  std::map<int, std::vector<std::int64_t>> scalars;  ///< By their place in the call.

  /// Null if the shapes are missing or malformed, or so long that they may have been cut.
  static std::optional<Inputs> of(const Origin& origin);

  /// An entry of a list. A list of one stands for all dimensions.
  std::optional<std::int64_t> scalar(int place, std::size_t index = 0) const;
};

}  // namespace dprof::analysis::roofline
