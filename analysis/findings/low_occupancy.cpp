// A kernel on the critical path whose launch leaves most of the GPU's warp slots empty.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analysis/findings/kernel_causes.h"
#include "analysis/findings/rule.h"
#include "analysis/model/occupancy.h"

namespace dprof::analysis::findings {
namespace {

/// Below this share of its warps, a multiprocessor cannot hide the latency of memory.
constexpr double kLowOccupancyPct = 25;
/// No trace tells how fast the kernel could be, so the gain is that of twice its speed.
constexpr double kRemaining = 0.5;

/// These trade occupancy for registers and shared memory on purpose.
bool is_tuned(std::string_view name) {
  constexpr std::array<std::string_view, 8> kMarks{"gemm",  "nvjet", "cutlass", "xmma",
                                                   "flash", "cudnn", "fmha",    "convolve"};
  return std::ranges::any_of(
      kMarks, [&](std::string_view mark) { return name.find(mark) != std::string_view::npos; });
}

/// The rank on which the path of an iteration spends longest in kernels.
std::optional<RankIndex> busiest_on_path(const WindowContext& window, int iteration) {
  std::vector<Nanos> by_rank(window.job.ranks.size());
  for (const PathNode& part : window.paths[iteration]) {
    if (part.node != kNoNode && window.graph.nodes[part.node].kind == NodeKind::kCompute) {
      by_rank[window.graph.rank_of(part.node)] += part.interval.length();
    }
  }
  const auto most = std::ranges::max_element(by_rank);
  return *most > 0 ? std::optional<RankIndex>(most - by_rank.begin()) : std::nullopt;
}

/// What holds the launch back, if it reaches only a low occupancy.
std::optional<std::string> shortfall(const std::string& name, const Kernel& kernel,
                                     const Device& device) {
  const std::optional<Occupancy> occupancy = theoretical_occupancy(kernel, device);
  if (!occupancy) {
    return std::nullopt;
  }
  const std::uint64_t blocks = std::uint64_t{kernel.grid_x} * kernel.grid_y * kernel.grid_z;
  const double reached_pct = occupancy->pct * std::min(1.0, occupancy->waves.value_or(1));
  if (reached_pct >= kLowOccupancyPct || (is_tuned(name) && 2 * blocks > device.multiprocessors)) {
    return std::nullopt;
  }
  return fmt::format(
      "{:.2g}% occupancy, limited by {}", reached_pct,
      reached_pct < occupancy->pct / 2
          ? fmt::format("a grid of {} blocks on {} multiprocessors", blocks, device.multiprocessors)
          : std::string(to_string(occupancy->limit)));
}

class LowOccupancyRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    if (window.usual_periods().empty()) {
      return;
    }
    const int period = window.bases.typical_period(window.graph);
    const std::optional<RankIndex> rank = busiest_on_path(window, period);
    if (!rank) {
      return;
    }
    const std::vector<RowSummary>& rows = window.job.ranks[*rank].rows;
    std::optional<Candidate> worst;
    for (const auto& [name, use] : kernel_profile(window.graph, *rank, period)) {
      const bool matters =
          (1 - kRemaining) * static_cast<double>(use.ns) >=
          kWorthwhileShare * static_cast<double>(window.graph.periods[period].length());
      const auto row =
          std::ranges::find(rows, std::optional(use.longest.device), &RowSummary::device);
      if (matters && row != rows.end() && (!worst || use.ns > worst->use.ns) &&
          !is_judged_by_roofline(use.longest.name, *row)) {
        if (const std::optional<std::string> reason =
                shortfall(use.full_name, use.longest, row->hardware)) {
          worst = {name,
                   use,
                   *reason,
                   window.job.ranks[*rank].rank,
                   window.job.first_iteration + period,
                   window.graph.periods[period]};
        }
      }
    }
    if (worst) {
      Scenario scenario(window.graph);
      scenario.scale_kernels(worst->use.full_name, kRemaining);
      candidates_.try_emplace(worst->name, *worst);
      gains_ns_[worst->name] += window.usual_gain(scenario);
    }
  }

  std::vector<Finding> finish(const RunContext& context) override {
    if (candidates_.empty()) {
      return {};
    }
    const auto& [name, use, reason, rank, iteration, interval] =
        candidates_.at(largest_in(gains_ns_).first);
    Finding finding{.kind = "low_occupancy", .ranks = {rank}, .cause = "gpu", .example = interval};
    if (!context.set_gain(finding, gains_ns_[name])) {
      return {};
    }
    finding.message =
        fmt::format("{} is on the critical path at {}; at twice its speed it saves {}.",
                    quoted_name(name), reason, saving(finding));
    finding.advice = fmt::format(
        "Examine it on one rank: ncu --set full --kernel-name 'regex:^{}$' --launch-count 1 "
        "COMMAND",
        ncu_pattern(name));
    finding.evidence = {fmt::format(
        "on rank {} it takes {} of {} in {} launches, with {} threads a block and {} "
        "registers a thread",
        finding.ranks.front().value, duration(static_cast<double>(use.ns)),
        context.has_iterations ? fmt::format("iteration {}", iteration) : "one stretch of the run",
        use.count, use.longest.block_x * use.longest.block_y * use.longest.block_z,
        use.longest.registers)};
    return {finding};
  }

 private:
  /// The worst kernel of a window's typical iteration.
  struct Candidate {
    std::string name;
    KernelUse use;
    std::string reason;
    Rank rank;
    int iteration = 0;
    AlignedInterval interval;
  };

  std::map<std::string, Candidate> candidates_;
  std::map<std::string, double> gains_ns_;
};

}  // namespace

std::unique_ptr<Rule> low_occupancy() {
  return std::make_unique<LowOccupancyRule>();
}

}  // namespace dprof::analysis::findings
