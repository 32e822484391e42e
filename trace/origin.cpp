#include "trace/origin.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace dprof {
namespace {

std::string_view take_origin_field(std::string_view& text) {
  const std::string_view field = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

}  // namespace

// A line each for the module, the operator, the inputs and the flags.
Origin Origin::read(std::string_view text) {
  Origin origin;
  origin.module = take_origin_field(text);
  origin.operator_name = take_origin_field(text);
  const std::string_view inputs = take_origin_field(text);
  origin.shapes = inputs.substr(0, inputs.find(kBeforeScalars));
  origin.scalars =
      inputs.substr(std::min(origin.shapes.size() + kBeforeScalars.size(), inputs.size()));
  origin.is_backward = text.find('b') != std::string_view::npos;
  origin.is_inferred = text.find('i') != std::string_view::npos;
  origin.continues_call = text.find('c') != std::string_view::npos;
  return origin;
}

std::string Origin::text() const {
  if (module.empty() && operator_name.empty()) {
    return "";
  }
  std::string stored;
  for (const std::string_view field : {module, operator_name, shapes}) {
    std::ranges::replace_copy(field, std::back_inserter(stored), '\n', ' ');
    stored += '\n';
  }
  if (!scalars.empty()) {
    stored.insert(stored.size() - 1, fmt::format("{}{}", kBeforeScalars, scalars));
  }
  return stored + (is_backward ? "b" : "") + (is_inferred ? "i" : "") + (continues_call ? "c" : "");
}

void append_shape(std::string& shapes, std::string_view type, std::span<const std::int64_t> sizes) {
  fmt::format_to(std::back_inserter(shapes), "{}{}[{}]", shapes.empty() ? "" : ", ", type,
                 fmt::join(sizes, ","));
}

double elements_in(std::string_view shapes) {
  double total = 0;
  for (std::size_t open = shapes.find('['); open != std::string_view::npos;
       open = shapes.find('[', open + 1)) {
    double elements = 1;
    for (const char* at = &shapes[open]; at != shapes.end() && (*at == '[' || *at == ',');) {
      std::int64_t size = 1;
      at = std::from_chars(at + 1, shapes.end(), size).ptr;
      elements *= static_cast<double>(size);
    }
    total += elements;
  }
  return total;
}

std::string name_with_operator(std::string_view kernel, const Origin& origin) {
  const bool adds_nothing = origin.operator_name.empty() || origin.operator_name == kernel;
  return adds_nothing ? std::string(kernel) : fmt::format("{} ({})", kernel, origin.operator_name);
}

}  // namespace dprof
