#include "analysis/roofline/work.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "trace/string_table.h"

namespace dprof::analysis::roofline {

std::optional<Work> work_of(const Origin& origin) {
  const std::optional<Inputs> inputs = Inputs::of(origin);
  // The models count real arithmetic, of which a complex product takes four times as much.
  const auto is_complex = [](const Tensor& tensor) { return tensor.type.starts_with("complex"); };
  if (!inputs || std::ranges::any_of(inputs->tensors, is_complex)) {
    return std::nullopt;
  }
  std::string_view name = origin.operator_name;
  if (constexpr std::string_view kAten = "aten::"; name.starts_with(kAten)) {
    name.remove_prefix(kAten.size());
  } else if (name.find("::") == std::string_view::npos) {
    return std::nullopt;
  }
  for (const auto model :
       {matrix_product_work, attention_work, convolution_work, norm_work, elementwise_work}) {
    if (std::optional<Work> work = model(name, *inputs)) {
      if (!std::isfinite(work->bytes.value_or(0))) {
        work->bytes.reset();
      }
      return std::isfinite(work->flops) && work->flops > 0 ? work : std::nullopt;
    }
  }
  return std::nullopt;
}

StringId operator_key(const Origin& origin) {
  return origin.shapes.empty() ? StringId{}
                               : string_id(fmt::format("{}\n{}\n{}", origin.operator_name,
                                                       origin.shapes, origin.scalars));
}

}  // namespace dprof::analysis::roofline
