#include "analysis/tables/roofline_table.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <vector>

namespace dprof::analysis {
namespace {

/// More would hide each other in a chart.
constexpr std::size_t kMostRooflinePoints = 120;
/// A job whose shapes vary brings new operators in every window.
constexpr std::size_t kMostOperatorSums = 8192;

}  // namespace

void RooflineTable::add(const Job& job) {
  for (const RankSummary& rank : job.ranks) {
    for (const RowSummary& row : rank.rows) {
      const auto peaks = row.operators.empty()
                             ? std::nullopt
                             : roofline::peaks_of(row.hardware, row.hardware_name);
      if (peaks && !peaks_) {
        peaks_ = peaks;
        device_ = row.hardware_name;
      }
      if (!peaks || !peaks_ || peaks->model != peaks_->model ||
          peaks->device_share != peaks_->device_share) {
        continue;
      }
      compute_ns_ +=
          static_cast<double>(row.totals.busy.compute_ns + row.totals.busy.exposed_memory_ns);
      for (const OperatorUse& use : row.operators) {
        Sum& sum = sums_.try_emplace(use.key, Sum{use.origin, use.uses_tf32}).first->second;
        sum.calls += static_cast<double>(use.calls);
        sum.ns += static_cast<double>(use.calls * use.typical_ns);
      }
      keep_longest();
    }
  }
}

void RooflineTable::keep_longest() {
  if (sums_.size() > kMostOperatorSums) {
    std::vector<double> times;
    times.reserve(sums_.size());
    for (const auto& [key, sum] : sums_) {
      times.push_back(sum.ns);
    }
    const auto middle = times.begin() + std::ssize(times) / 2;
    std::ranges::nth_element(times, middle);
    std::erase_if(sums_, [&](const auto& entry) { return entry.second.ns <= *middle; });
  }
}

std::optional<Roofline> RooflineTable::finish() const {
  if (!peaks_) {
    return std::nullopt;
  }
  std::vector<const Sum*> longest;
  longest.reserve(sums_.size());
  for (const auto& [key, sum] : sums_) {
    longest.push_back(&sum);
  }
  std::ranges::sort(longest, std::greater(),
                    [](const Sum* sum) { return std::tie(sum->ns, sum->origin); });
  Roofline chart{device_, peaks_->device_share, peaks_->bytes_per_s};
  chart.roofs.push_back({name_of(roofline::Arithmetic::kFloat16),
                         peaks_->flops_per_s(roofline::Arithmetic::kFloat16)});
  for (const Sum* sum : longest) {
    const Origin origin = Origin::read(sum->origin);
    const roofline::Work work = roofline::work_of(origin).value_or(roofline::Work{});
    const std::optional<roofline::Bound> bound = roofline::bound_of(work, sum->uses_tf32, peaks_);
    if (!bound || sum->ns <= 0 || chart.points.size() == kMostRooflinePoints) {
      continue;
    }
    const double ns = sum->ns / sum->calls;
    const std::string_view arithmetic = name_of(bound->arithmetic);
    chart.points.push_back({std::string(origin.operator_name), std::string(origin.shapes),
                            arithmetic, work.is_product(), work.flops, work.bytes.value_or(0),
                            std::llround(ns), 100 * sum->ns / std::max(compute_ns_, sum->ns),
                            100 * bound->ns() / ns, bound->limit()});
    if (work.is_product() &&
        std::ranges::count(chart.roofs, arithmetic, &RooflineRoof::arithmetic) == 0) {
      chart.roofs.push_back({arithmetic, peaks_->flops_per_s(bound->arithmetic)});
    }
  }
  std::ranges::stable_sort(chart.roofs, std::greater(), &RooflineRoof::flops_per_s);
  return chart.points.empty() ? std::nullopt : std::optional(chart);
}

}  // namespace dprof::analysis
