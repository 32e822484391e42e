#include "analysis/findings/rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <unordered_map>

#include "analysis/reduce/step_ranges.h"
#include "trace/parallel.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

bool touches(std::span<const AlignedInterval> intervals, AlignedInterval interval) {
  const auto first = std::ranges::upper_bound(intervals, interval.start, {}, &AlignedInterval::end);
  return first != intervals.end() && first->start <= interval.end;
}

/// Set-up belongs in the first iteration, so it is no habit unless there is no other.
bool is_in_loop(const graph::Graph& graph, const graph::Cost& cost) {
  const bool set_up = cost.kind == graph::CostKind::kAllocation;
  return graph.steps[cost.step].iteration >= (set_up ? 1 : 0);
}

}  // namespace

double Case::share_of_run(double ns) const {
  return graph.length_ns() > 0 ? ns / static_cast<double>(graph.length_ns()) : 0;
}

double Case::per_iteration(double total) const {
  return total / static_cast<double>(graph.detailed.size());
}

std::string Case::each_step(double total_ns) const {
  return duration(per_iteration(total_ns)) + (result.iterations.empty() ? "" : " a step");
}

std::string Case::each_step(double total, std::string_view things) const {
  return fmt::format("{} {}{}", format_count(std::llround(std::ceil(per_iteration(total)))), things,
                     result.iterations.empty() ? "" : " a step");
}

std::vector<Rank> Case::ranks_of(std::span<const RankIndex> indices) const {
  std::vector<Rank> ranks(indices.size());
  std::ranges::transform(indices, ranks.begin(),
                         [&](RankIndex index) { return job.ranks[index].rank; });
  return ranks;
}

std::string_view Case::range_name(std::uint32_t label) const {
  const std::string_view name = graph.labels[label].name;
  const bool is_step = !result.iterations.empty() &&
                       split_trailing_number(result.iterations.back().name).stem == name;
  return is_step ? std::string_view() : name;
}

Nanos Case::gain_from_faster_transfers(std::span<const Rank> ranks, double speedup,
                                       std::span<const AlignedInterval> during) const {
  std::vector<bool> named(job.ranks.size());
  for (RankIndex rank = 0; rank < named.size(); ++rank) {
    named[rank] = ranks.empty() || std::ranges::count(ranks, job.ranks[rank].rank) > 0;
  }
  std::vector<bool> done(graph.steps.size());
  graph::Scenario scenario(graph);
  for (const JointOperation& operation : job.operations) {
    const std::span<const EntryRef> members = job.members_of(operation);
    if (std::ranges::none_of(members, [&](EntryRef member) { return named[member.rank]; })) {
      continue;
    }
    for (const EntryRef member : members) {
      const graph::StepId id = graph.steps_of(job, member).transfer;
      if (id != graph::kNoStep && !done[id] && graph.steps[id].iteration >= 0) {
        const AlignedTime end{graph.steps[id].end_ns};
        const AlignedTime start = end - static_cast<Nanos>(graph.steps[id].work_ns);
        done[id] = true;
        scenario.scale(id, during.empty() || touches(during, {start, end}) ? 1 / speedup : 1);
      }
    }
  }
  return replay.gain(scenario);
}

Nanos Case::gain_beyond_stragglers(graph::Scenario change) const {
  const Nanos alone = replay.gain(change);
  if (blame.stragglers.empty() || share_of_run(static_cast<double>(alone)) < kWorthwhileShare) {
    return alone;
  }
  blame.mend_stragglers(change);
  return std::min(alone, replay.gain(change) - blame.joint_gain_ns);
}

bool Case::speed_up_kernels(std::string_view text, double remaining,
                            graph::Scenario& scenario) const {
  std::atomic<bool> found = false;
  parallel_for(job.ranks.size(), [&](std::size_t rank) {
    std::unordered_map<StringId, bool> matches;
    const auto speed_up = [&](graph::StepId step, const Kernel& kernel, const std::string& name) {
      const auto [match, added] = matches.try_emplace(kernel.name);
      match->second = added ? name.find(text) != std::string::npos : match->second;
      if (match->second) {
        found = true;
        const Nanos ns = graph.steps[step].iteration >= 0 ? kernel.end - kernel.start : 0;
        scenario.shorten(step, (1 - remaining) * static_cast<double>(ns));
      }
    };
    detail.for_each_kernel(static_cast<RankIndex>(rank), AlignedInterval::everything(), speed_up);
  });
  return found;
}

std::optional<HabitTotal> Case::habit(graph::CostKind kind) const {
  std::vector<HabitTotal> by_rank(job.ranks.size());
  for (const graph::Cost& cost : graph.costs) {
    if (cost.kind == kind && is_in_loop(graph, cost)) {
      const RankIndex rank = graph.rank_of(cost.step);
      // A small copy costs time on both sides, and counts once.
      const bool repeats =
          kind == graph::CostKind::kSmallCopy && !graph.on_gpu(rank, graph.steps[cost.step]);
      by_rank[rank].count += repeats ? 0 : cost.count;
      by_rank[rank].ns += cost.ns;
    }
  }
  HabitTotal total = *std::ranges::max_element(by_rank, {}, &HabitTotal::ns);
  for (RankIndex rank = 0; rank < by_rank.size(); ++rank) {
    if (2 * by_rank[rank].ns >= total.ns) {
      total.ranks.push_back(job.ranks[rank].rank);
    }
  }
  return share_of_run(total.ns) >= kWorthwhileShare ? std::optional(total) : std::nullopt;
}

graph::Scenario Case::without(graph::CostKind kind, double remaining) const {
  graph::Scenario scenario(graph);
  for (const graph::Cost& cost : graph.costs) {
    if (cost.kind == kind && is_in_loop(graph, cost)) {
      scenario.shorten(cost.step, (1 - remaining) * cost.ns);
    }
  }
  return scenario;
}

std::vector<std::pair<std::uint32_t, double>> Case::on_path(graph::StepKind kind) const {
  std::map<std::uint32_t, double> by_label;
  for (const graph::Path& path : paths) {
    for (const graph::PathStep& part : path) {
      if (part.step != graph::kNoStep && !part.queued && graph.steps[part.step].kind == kind) {
        by_label[graph.steps[part.step].label] += static_cast<double>(part.interval.length());
      }
    }
  }
  std::vector<std::pair<std::uint32_t, double>> largest(by_label.begin(), by_label.end());
  std::ranges::stable_sort(largest, std::greater(), [](auto pair) { return pair.second; });
  return largest;
}

bool Case::price(Finding& finding, Nanos gain_ns, double least_share) const {
  finding.gain_ns = std::max<Nanos>(gain_ns, 0);
  finding.gain_pct = 100 * share_of_run(static_cast<double>(*finding.gain_ns));
  return *finding.gain_pct >= 100 * least_share;
}

std::string saving(const Finding& finding) {
  const double pct = finding.gain_pct.value_or(0);
  return fmt::format("{:.{}f}%", pct, pct < 10 ? 1 : 0);
}

std::string quoted_name(std::string_view name) {
  constexpr std::size_t kLongestName = 72;
  return fmt::format("`{}{}`", printable(name.substr(0, kLongestName)),
                     name.size() > kLongestName ? "…" : "");
}

std::string duration(double ns) {
  return format_duration(std::llround(ns));
}

}  // namespace dprof::analysis::findings
