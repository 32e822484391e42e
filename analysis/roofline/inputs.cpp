#include "analysis/roofline/inputs.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

namespace dprof::analysis::roofline {
namespace {

/// The collector and the importer both cut a list of tensors somewhere above this length.
constexpr std::size_t kLongestWholeShapes = 450;
/// No GPU holds a tensor of this many, and products of such sizes would overflow.
constexpr double kMostElements = 1e13;

std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + separator.size(), text.size()));
  return part;
}

/// "4,-1,256"
std::optional<std::vector<std::int64_t>> integers_in(std::string_view list) {
  std::vector<std::int64_t> integers;
  while (!list.empty()) {
    const std::string_view word = take_until(list, ",");
    const auto [end, error] = std::from_chars(word.begin(), word.end(), integers.emplace_back());
    if (error != std::errc() || end != word.end()) {
      return std::nullopt;
    }
  }
  return integers;
}

}  // namespace

double Tensor::elements(std::size_t first) const {
  double product = 1;
  for (std::size_t dimension = first; dimension < sizes.size(); ++dimension) {
    product *= static_cast<double>(sizes[dimension]);
  }
  return product;
}

double Tensor::bytes() const {
  return elements() * element_bytes(type);
}

double element_bytes(std::string_view type) {
  if (type == "bool") {
    return 1;
  }
  // Every other name has its bits in it: "bfloat16", "float8_e4m3fn".
  const std::string_view digits = type.substr(std::min(type.find_first_of("13468"), type.size()));
  int bits = 0;
  std::from_chars(digits.begin(), digits.end(), bits);
  return bits > 0 ? bits / 8.0 : std::numeric_limits<double>::quiet_NaN();
}

std::optional<Inputs> Inputs::of(const Origin& origin) {
  if (origin.shapes.empty() || origin.shapes.size() > kLongestWholeShapes) {
    return std::nullopt;
  }
  Inputs inputs;
  for (std::string_view rest = origin.shapes; !rest.empty();) {
    std::string_view tensor = take_until(rest, ", ");
    const std::string_view type = take_until(tensor, "[");
    auto sizes = tensor.ends_with(']') ? integers_in(take_until(tensor, "]")) : std::nullopt;
    if (!sizes || std::ranges::any_of(*sizes, [](std::int64_t size) { return size < 0; })) {
      return std::nullopt;
    }
    inputs.tensors.push_back({type, std::move(*sizes)});
    if (inputs.tensors.back().elements() > kMostElements) {
      return std::nullopt;
    }
  }
  for (std::string_view rest = origin.scalars; !rest.empty();) {
    std::string_view values = take_until(rest, " ");
    const std::string_view digits = take_until(values, "=");
    int place = -1;
    std::from_chars(digits.begin(), digits.end(), place);
    inputs.scalars[place] = integers_in(values).value_or(std::vector<std::int64_t>());
  }
  return inputs;
}

std::optional<std::int64_t> Inputs::scalar(int place, std::size_t index) const {
  const auto found = scalars.find(place);
  if (found == scalars.end()) {
    return std::nullopt;
  }
  const std::vector<std::int64_t>& list = found->second;
  index = list.size() == 1 ? 0 : index;
  return index < list.size() ? std::optional(list[index]) : std::nullopt;
}

}  // namespace dprof::analysis::roofline
