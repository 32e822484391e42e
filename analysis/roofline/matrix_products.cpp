// An m×k matrix times a k×n one takes 2mnk FLOPs, and mn more if a bias is added.

#include <algorithm>
#include <array>

#include "analysis/roofline/work.h"

namespace dprof::analysis::roofline {
namespace {

struct MatrixOperator {
  std::string_view name;
  bool adds_first_input = false;
  std::string_view result_type{};  ///< "" for that of its inputs.
};

constexpr auto kMatrixOperators = std::to_array<MatrixOperator>({
    {"mm"},
    {"bmm"},
    {"mv"},
    {"dot"},
    {"addmm", true},
    {"addmm_", true},
    {"_addmm_activation", true},
    {"baddbmm", true},
    {"baddbmm_", true},
    {"addmv", true},
    {"addmv_", true},
    {"_int_mm", false, "int32"},
    {"_scaled_mm", false, "bfloat16"},
    {"_scaled_mm_v2", false, "bfloat16"},
});

}  // namespace

std::optional<Work> matrix_product_work(std::string_view name, const Inputs& inputs) {
  const auto* known = std::ranges::find(kMatrixOperators, name, &MatrixOperator::name);
  const std::size_t first = known != kMatrixOperators.end() && known->adds_first_input ? 1 : 0;
  if (known == kMatrixOperators.end() || inputs.tensors.size() < first + 2) {
    return std::nullopt;
  }
  const Tensor& left = inputs.tensors[first];
  const Tensor& right = inputs.tensors[first + 1];
  if (left.sizes.empty() || right.sizes.empty()) {
    return std::nullopt;
  }
  const bool is_vector = right.sizes.size() == 1;
  const std::int64_t k = left.sizes.back();
  const std::int64_t n = is_vector ? 1 : right.sizes.back();
  const std::int64_t m = left.sizes.size() == 1 ? 1 : left.sizes.rbegin()[1];
  if (k == 0 || right.sizes.rbegin()[is_vector ? 0 : 1] != k) {
    return std::nullopt;
  }
  const double results = left.elements() / static_cast<double>(k) * static_cast<double>(n);
  const std::string_view result_type = known->result_type.empty() ? left.type : known->result_type;
  return Work{.family = Family::kMatrixProduct,
              .type = left.type,
              .flops = results * (2 * static_cast<double>(k) + (known->adds_first_input ? 1 : 0)),
              .bytes = left.bytes() + right.bytes() + results * element_bytes(result_type) +
                       (known->adds_first_input ? inputs.tensors[0].bytes() : 0),
              .aligned_sizes = {k, n, m}};
}

}  // namespace dprof::analysis::roofline
