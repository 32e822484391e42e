#include "trace/import/kineto/scopes.h"

#include <fmt/format.h>

#include <charconv>
#include <vector>

#include "trace/string_table.h"

namespace dprof::import::kineto {
namespace {

constexpr std::string_view kModulePrefix = "nn.Module: ";
constexpr std::size_t kMostKnownShapes = 1 << 16;
/// An optimizer's operators take every parameter. Their list is cut after a whole tensor.
constexpr std::size_t kLongestShapes = 600;

/// What follows a key of a flat object. Searching is several times as quick as scanning.
std::string_view after_key(std::string_view args, std::string_view quoted_key) {
  const std::size_t key = args.find(quoted_key);
  const std::size_t value =
      key == args.npos ? key : args.find_first_not_of(": \t\r\n", key + quoted_key.size());
  return value == args.npos ? "" : args.substr(value);
}

/// The array that `text` starts with.
std::string_view leading_array(std::string_view text) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '[' ? 1 : text[at] == ']' ? -1 : 0;
    if (depth == 0) {
      return text.substr(0, at == 0 ? 0 : at + 1);
    }
  }
  return "";
}

/// PyTorch's name for the type that a trace names in C++. Null for an input that is no tensor.
std::optional<std::string_view> tensor_type(std::string_view spelled) {
  static constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {"float", "float32"},
      {"c10::BFloat16", "bfloat16"},
      {"c10::Half", "float16"},
      {"double", "float64"},
      {"long int", "int64"},
      {"long", "int64"},
      {"int", "int32"},
      {"short int", "int16"},
      {"short", "int16"},
      {"signed char", "int8"},
      {"unsigned char", "uint8"},
      {"bool", "bool"},
      {"c10::Float8_e4m3fn", "float8_e4m3fn"},
      {"c10::Float8_e5m2", "float8_e5m2"},
      {"c10::Float8_e4m3fnuz", "float8_e4m3fnuz"},
      {"c10::Float8_e5m2fnuz", "float8_e5m2fnuz"},
      {"c10::complex<float>", "complex64"},
      {"c10::complex<double>", "complex128"}};
  for (const auto& [cpp_name, name] : kTypes) {
    if (cpp_name == spelled) {
      return name;
    }
  }
  return std::nullopt;
}

// [[4096, 256], [], [[3], [4, 2]]] and ["float", "Scalar", "TensorList"]
std::string shapes_text(std::string_view dimensions, std::string_view types) {
  std::string shapes;
  std::vector<std::int64_t> sizes;
  std::optional<std::string_view> type;
  int depth = 0;
  for (const char* at = dimensions.begin();
       at != dimensions.end() && shapes.size() < kLongestShapes; ++at) {
    if (*at == '[' && ++depth == 2) {
      types.remove_prefix(std::min(types.find('"'), types.size()));
      const std::string_view quoted = types.substr(0, types.find('"', 1));
      type = tensor_type(quoted.substr(quoted.empty() ? 0 : 1));
      types.remove_prefix(std::min(quoted.size() + 1, types.size()));
    } else if (*at >= '0' && *at <= '9') {
      at = std::from_chars(at, dimensions.end(), sizes.emplace_back()).ptr - 1;
    } else if (*at == ']') {
      if (!sizes.empty() || (depth == 2 && type)) {
        append_shape(shapes, type.value_or(""), sizes);
      }
      sizes.clear();
      --depth;
    }
  }
  return shapes;
}

/// The entries of ["", "[2, 2]", "False", "0.125", "8"] that hold only integers and flags, in the
/// form of `Origin::scalars`.
std::string scalars_text(std::string_view values) {
  std::string scalars;
  for (int place = 0; values.find('"') != std::string_view::npos; ++place) {
    values.remove_prefix(values.find('"') + 1);
    std::string value(values.substr(0, values.find('"')));
    values.remove_prefix(std::min(value.size() + 1, values.size()));
    std::erase_if(value,
                  [](char letter) { return letter == '[' || letter == ']' || letter == ' '; });
    for (const auto& [word, digit] :
         {std::pair<std::string_view, const char*>{"True", "1"}, {"False", "0"}}) {
      for (std::size_t at = value.find(word); at != std::string::npos; at = value.find(word, at)) {
        value.replace(at, word.size(), digit);
      }
    }
    if (!value.empty() && value.find_first_not_of("-0123456789,") == std::string::npos &&
        scalars.size() + value.size() < kLongestShapes) {
      scalars += fmt::format("{}{}={}", scalars.empty() ? "" : " ", place, value);
    }
  }
  return scalars;
}

}  // namespace

const std::string& ScopeReader::shapes_of(std::string_view args) {
  const std::string_view dimensions = leading_array(after_key(args, "\"Input Dims\""));
  const std::string_view types =
      dimensions.empty() ? "" : leading_array(after_key(args, "\"Input type\""));
  if (shapes_.size() >= kMostKnownShapes) {
    shapes_.clear();
  }
  const auto [known, is_new] =
      shapes_.try_emplace(string_id(dimensions).value + 3 * string_id(types).value);
  if (is_new) {
    known->second = shapes_text(dimensions, types);
  }
  return known->second;
}

std::optional<Scope> ScopeReader::read(const Event& event, std::string_view name) {
  if (event.category == Category::kPythonFunction) {
    return name.starts_with(kModulePrefix)
               ? std::optional(Scope{.module = std::string(name.substr(kModulePrefix.size()))})
               : std::nullopt;
  }
  Scope scope{.operator_name = std::string(name), .shapes = shapes_of(event.args)};
  if (name.find("conv") != name.npos || name.find("attention") != name.npos ||
      name.find("attn") != name.npos) {
    const std::string scalars =
        scalars_text(leading_array(after_key(event.args, "\"Concrete Inputs\"")));
    scope.shapes += scalars.empty() ? "" : std::string(kBeforeScalars) + scalars;
  }
  const std::string_view sequence = after_key(event.args, "\"Sequence number\"");
  std::from_chars(sequence.begin(), sequence.end(), scope.sequence);
  return scope;
}

}  // namespace dprof::import::kineto
