#include "report/web/overview.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>
#include <sstream>

#include "analysis/stats/gpu_summaries.h"
#include "report/budget_parts.h"
#include "report/compact_json.h"
#include "report/formats.h"
#include "report/json_history.h"
#include "report/web/flame.h"
#include "report/web/gpu_views.h"
#include "report/web/kernel_names.h"
#include "report/web/parallel_views.h"
#include "report/web/roofline_view.h"
#include "trace/metrics.h"
#include "trace/names.h"
#include "trace/optional_json.h"
#include "trace/quality.h"

namespace dprof::report {
namespace {

using Json = nlohmann::ordered_json;

// These keep the overview of any run within a few megabytes.
constexpr std::size_t kMostIterations = 1'500;
constexpr std::size_t kMostHeatCells = 200'000;
constexpr std::size_t kMostListed = 2'000;
constexpr std::size_t kMostPhases = 12;
/// More would not fit the chart, and the stragglers are among the first few.
constexpr std::size_t kMostAwaited = 12;
/// Past this, the timeline opens on a few iterations, since all of them would be a blur.
constexpr std::size_t kMostIterationsAtHome = 12;

struct ShownIterations {
  std::vector<analysis::Iteration> slowest;  ///< Of every `stride`.
  std::deque<AlignedInterval> last;          ///< Those that the timeline opens on.
  std::vector<int> numbers;                  ///< Of all.
  std::vector<std::pair<int, Nanos>>
      pace;                   ///< Of every `stride`: the first, and the median length.
  Json kept = Json::array();  ///< Those of the history whose events were spared from eviction.
};

ShownIterations choose_iterations(const analysis::Result& result, std::size_t stride) {
  ShownIterations shown;
  std::size_t place = 0;
  std::vector<Nanos> lengths;
  result.for_each_iteration([&](const analysis::Iteration& iteration) {
    if (place++ % stride == 0) {
      shown.slowest.push_back(iteration);
      shown.pace.emplace_back(iteration.index, 0);
    } else if (iteration.interval.length() > shown.slowest.back().interval.length()) {
      shown.slowest.back() = iteration;
    }
    lengths.push_back(iteration.interval.length());
    if (place % stride == 0 || place == result.iteration_count()) {
      std::ranges::sort(lengths);
      shown.pace.back().second = lengths[lengths.size() / 2];
      lengths.clear();
    }
    if (result.history &&
        std::ranges::binary_search(result.history->kept_iterations, iteration.index)) {
      shown.kept.push_back({{"index", iteration.index},
                            {"start_ns", iteration.interval.start - result.extent.start},
                            {"duration_ns", iteration.interval.length()}});
    }
    shown.numbers.push_back(iteration.index);
    shown.last.push_back(iteration.interval);
    if (shown.last.size() > kMostIterationsAtHome) {
      shown.last.pop_front();
    }
  });
  return shown;
}

/// Keeps the items with the largest `weight`, and notes under `name` how many were left out.
template <class Item, class Weight>
void keep_largest(std::vector<Item>& items, Weight weight, const char* name, Json& omitted) {
  if (items.size() > kMostListed) {
    omitted[name] = items.size() - kMostListed;
    std::ranges::stable_sort(items, std::greater(), weight);
    items.resize(kMostListed);
  }
}

/// All but its iterations, which can take hundreds of megabytes.
analysis::Result brief_copy(analysis::Result& result) {
  std::vector<analysis::Iteration> iterations = std::exchange(result.iterations, {});
  analysis::Result brief = result;
  result.iterations = std::move(iterations);
  brief.iterations_left_out = 0;
  brief.revisit_iterations = nullptr;
  brief.waits.clear();
  brief.parallelism.all_to_all.clear();
  return brief;
}

/// The report without the parts that the overview carries in a denser form.
Json trimmed_report(analysis::Result brief, const std::vector<analysis::Iteration>& shown,
                    Json& omitted) {
  for (const analysis::Iteration& iteration : shown) {
    const auto phases =
        std::span(iteration.phases).first(std::min(iteration.phases.size(), kMostPhases));
    brief.iterations.push_back({.index = iteration.index,
                                .name = iteration.name,
                                .interval = iteration.interval,
                                .mean = iteration.mean,
                                .phases = {phases.begin(), phases.end()},
                                .iteration_class = iteration.iteration_class});
  }
  std::vector<std::string> iteration_lists;
  for (analysis::Finding& finding : brief.findings) {
    iteration_lists.push_back(format_numbers(std::exchange(finding.iterations, {}), 4));
  }
  keep_largest(
      brief.operations,
      [](const auto& operation) { return std::pair(operation.total_ns, operation.count); },
      "operations", omitted);
  keep_largest(brief.memory.devices, &analysis::DeviceMemory::peak_bytes, "memory", omitted);
  std::ranges::stable_sort(brief.memory.devices, {}, &analysis::DeviceMemory::rank);
  brief.memory.errors.resize(std::min(brief.memory.errors.size(), kMostListed));
  for (analysis::MemoryError& error : brief.memory.errors) {
    error.stack.clear();
  }
  keep_largest(brief.fabric.links, &analysis::LinkSummary::tx_bytes, "links", omitted);
  keep_largest(brief.fabric.gpus, &analysis::GpuSummary::throttled_pct, "gpus", omitted);
  keep_largest(brief.fabric.traffic, &analysis::PeerTraffic::peer_wait_ns, "traffic", omitted);

  std::stringstream text;
  write_json(brief, text);
  Json report = Json::parse(text);
  for (std::size_t i = 0; i < iteration_lists.size(); ++i) {
    report["findings"][i]["iteration_list"] = iteration_lists[i];
  }
  return report;
}

/// The page shows three digits, and the noise past the fourth would be most of the overview's size.
Json leading_digits(std::optional<Nanos> ns) {
  Nanos unit = 1;
  while (ns && *ns / unit >= 10'000) {
    unit *= 10;
  }
  return ns ? Json(*ns / unit * unit) : Json();
}

Json leading_digits(std::optional<double> pct) {
  return pct ? Json(std::round(*pct * 10) / 10) : Json();
}

/// For each figure, a value for each row in each iteration.
Json heat_json(const std::vector<analysis::Iteration>& shown, std::size_t rows) {
  const auto matrix = [&](auto analysis::Figures::*figure) {
    Json::array_t columns;
    for (const analysis::Iteration& iteration : shown) {
      Json::array_t column(rows);
      for (const analysis::RowIteration& part : iteration.rows) {
        column[part.row] = leading_digits(part.figures.*figure);
      }
      columns.emplace_back(std::move(column));
    }
    return columns;
  };
  Json heat;
  heat["span_ns"] = matrix(&analysis::Figures::span_ns);
  heat["wait_ns"] = matrix(&analysis::Figures::wait_ns);
  heat["exposed_comm_ns"] = matrix(&analysis::Figures::exposed_comm_ns);
  heat["overlap_pct"] = matrix(&analysis::Figures::overlap_pct);
  return heat;
}

/// Those that were waited for longest, chosen or not, each with every row's waiting for it.
Json awaited_json(const analysis::Result& result) {
  std::map<std::pair<Rank, std::optional<DeviceIndex>>, std::vector<const analysis::WaitEdge*>>
      edges;
  for (const analysis::WaitEdge& edge : result.waits) {
    if (edge.wait_ns > 0) {
      edges[{edge.awaited_rank, edge.awaited_device}].push_back(&edge);
    }
  }
  std::vector<std::pair<Nanos, std::span<const analysis::WaitEdge* const>>> totals;
  for (const auto& [awaited, own] : edges) {
    totals.emplace_back(0, own);
    for (const analysis::WaitEdge* edge : own) {
      totals.back().first += edge->wait_ns;
    }
  }
  std::ranges::stable_sort(totals, std::greater(), [](const auto& total) { return total.first; });
  totals.resize(std::min(totals.size(), kMostAwaited));
  Json awaited = Json::array();
  for (const auto& [total_ns, own] : totals) {
    std::vector<Nanos> waiters(result.rows.size());
    for (const analysis::WaitEdge* edge : own) {
      waiters[edge->waiter] += edge->wait_ns;
    }
    awaited.push_back({{"row", own.front()->awaited},
                       {"rank", own.front()->awaited_rank.value},
                       {"total_ns", total_ns},
                       {"waiters_ns", waiters}});
  }
  return awaited;
}

Json budget_json(const analysis::Result& result) {
  Json parts = Json::array();
  if (result.steady) {
    for (const auto& [key, name, ns] : budget_parts(*result.steady, result.rows)) {
      parts.push_back({{"key", key}, {"name", name}, {"ns", ns}});
    }
  }
  return parts;
}

Json classes_json(const analysis::Result& result) {
  Json classes = Json::array();
  for (const auto& [iteration_class, total] : result.classes) {
    classes.push_back({{"class", name_of(iteration_class)},
                       {"iterations", total.iterations},
                       {"total_ns", total.ns}});
  }
  return classes;
}

/// What --ranks and --iterations leave out.
Json filter_json(const Run& run, const analysis::Options& options,
                 const std::vector<int>& numbers) {
  std::vector<int> left_out;
  for (const Rank rank : run.ranks()) {
    if (!options.ranks.contains(rank.value)) {
      left_out.push_back(rank.value);
    }
  }
  return {
      {"ranks_left_out", left_out},
      {"iterations", options.iterations.is_everything() ? Json() : Json(format_numbers(numbers))}};
}

Json comparisons_json(const analysis::Result& result) {
  const auto part_json = [](const FlamePart& part) {
    return Json{{"ranks", part.ranks}, {"steps", part.steps}};
  };
  Json comparisons = Json::array();
  for (const auto& [title, subject, baseline, finding] : flame_comparisons(result)) {
    comparisons.push_back({{"title", title},
                           {"subject", part_json(subject)},
                           {"baseline", baseline ? part_json(*baseline) : Json()},
                           {"finding", finding}});
  }
  return comparisons;
}

Json throttle_reasons_json() {
  Json reasons = Json::array();
  for (const auto& [bit, name] : metric::kThrottleReasonBits) {
    reasons.push_back({{"bit", bit}, {"name", name}});
  }
  return reasons;
}

Json group_json(const Group& group, const analysis::Result& result) {
  std::set<std::string_view> sections;
  for (const analysis::RowIndex row : group.rows) {
    sections.insert(to_string(Section::kCpu));
    if (result.rows[row].device) {
      sections.insert(to_string(Section::kGpu));
    }
    if (!result.fabric.traffic.empty()) {
      sections.insert(to_string(Section::kNetwork));
    }
  }
  if (group.kind == GroupKind::kHost) {
    for (const analysis::LinkSummary& link : result.fabric.links) {
      if (link.host == group.host && (link.tx_bytes > 0 || link.rx_bytes > 0 || link.errors > 0)) {
        sections.insert(to_string(section_of(link.kind)));
      }
    }
    if (std::ranges::count(result.fabric.gpus, group.host, &analysis::GpuSummary::host) > 0) {
      sections.insert(to_string(Section::kGpuMetrics));
    }
  }
  constexpr std::array kKinds{"job", "rank", "host"};
  return {{"kind", kKinds.at(static_cast<std::size_t>(group.kind))},
          {"name", group.name},
          {"host", group.host},
          {"rank", group.rank.value},
          {"rows", group.rows},
          {"sections", sections}};
}

/// What the timeline shows first: the iterations, without the job's start-up, or the last of them.
Json home_json(const analysis::Result& result, const std::deque<AlignedInterval>& last) {
  AlignedInterval home = result.extent;
  if (!last.empty()) {
    const Nanos margin_ns = (last.back().end - last.front().start) / 50;
    home = {std::max(home.start, last.front().start - margin_ns),
            std::min(home.end, last.back().end + margin_ns)};
  }
  return {{"start", home.start - result.extent.start},
          {"end", std::max(home.end, home.start + kMicrosecond) - result.extent.start}};
}

Json kernels_json(const analysis::stats::Selection& selection, Json& omitted) {
  constexpr std::size_t kLongestName = 600;
  auto kernels = analysis::stats::summarise_kernels(selection);
  keep_largest(
      kernels, [](const auto& kernel) { return kernel.duration_ns.total; }, "kernels", omitted);
  std::vector<std::string> names(kernels.size());
  std::ranges::transform(kernels, names.begin(), &analysis::stats::KernelSummary::name);
  const std::vector<std::string> variants = kernel_variants(names);
  Json rows = Json::array();
  for (const auto& [name, duration_ns, launch, occupancy] : kernels) {
    rows.push_back({{"name", short_kernel_name(name).substr(0, kLongestName)},
                    {"id", kernel_id_text(string_id(name))},
                    {"variant", variants[rows.size()].substr(0, kLongestName)},
                    {"name_in_full", name.substr(0, kLongestName)},
                    {"total_ns", duration_ns.total},
                    {"count", duration_ns.count},
                    {"median_ns", duration_ns.median},
                    {"max_ns", duration_ns.highest},
                    {"registers", launch.block_x != 0 ? Json(launch.registers) : Json()},
                    {"occupancy_pct", occupancy ? Json(occupancy->pct) : Json()},
                    {"occupancy_limit", occupancy ? to_string(occupancy->limit) : ""}});
  }
  return rows;
}

Json copies_json(const analysis::stats::Selection& selection) {
  const auto known = [](MemoryKind kind) {
    return kind == MemoryKind::kUnknown ? "" : to_string(kind);
  };
  Json rows = Json::array();
  for (const analysis::stats::CopySummary& copies : analysis::stats::summarise_copies(selection)) {
    rows.push_back({{"name", to_string(copies.kind)},
                    {"source", known(copies.source)},
                    {"destination", known(copies.destination)},
                    {"total_ns", copies.duration_ns.total},
                    {"count", copies.duration_ns.count},
                    {"bytes", copies.bytes.count > 0 ? Json(copies.bytes.total) : Json()},
                    {"bandwidth_gbps", copies.bandwidth_gbps},
                    {"peak_pct", copies.peak_pct}});
  }
  return rows;
}

Json counters_json(const analysis::Quality& quality) {
  Json counters = Json::array();
  for (const auto& [name, count] : quality.counters) {
    const QualityCounter* known = find_quality_counter(name);
    const QualityCounter counter = known != nullptr ? *known : QualityCounter{name, name, "", true};
    counters.push_back({{"count", count},
                        {"meaning", counter.meaning},
                        {"remedy", counter.remedy},
                        {"warns", counter.warns}});
  }
  return counters;
}

}  // namespace

std::string overview_json(const Run& run, analysis::Analysis& analysis, const Timeline& timeline,
                          const ActivityIndex& activity, const analysis::Options& options) {
  const analysis::Result& result = analysis.result;
  const std::size_t most_columns = std::clamp<std::size_t>(
      kMostHeatCells / std::max<std::size_t>(result.rows.size(), 1), 1, kMostIterations);
  const std::size_t stride =
      std::max<std::size_t>(1, (result.iteration_count() + most_columns - 1) / most_columns);
  auto [shown, last, numbers, pace, kept] = choose_iterations(result, stride);
  analysis::Result brief = brief_copy(analysis.result);

  Json omitted = Json::object();
  Json overview;
  overview["report"] = trimmed_report(std::move(brief), shown, omitted);
  overview["filter"] = filter_json(run, options, numbers);
  overview["history"] = result.history ? history_json(*result.history) : Json();
  overview["pace"] = pace;
  overview["kept"] = kept;
  overview["memory_courses"] = memory_courses_json(result.memory);
  overview["budget"] = budget_json(result);
  overview["roofline"] = roofline_json(result.roofline);
  overview["schedule"] = schedule_json(result, timeline.overlay(), activity);
  std::size_t matrices_left_out = 0;
  overview["all_to_all"] = all_to_all_json(result.parallelism, matrices_left_out);
  if (matrices_left_out > 0) {
    omitted["all_to_all"] = matrices_left_out;
  }
  overview["comparisons"] = comparisons_json(result);
  overview["classes"] = classes_json(result);
  overview["throttle_reasons"] = throttle_reasons_json();
  overview["duration_ns"] = result.extent.length();
  overview["home"] = home_json(result, last);
  overview["iteration_count"] = result.iteration_count();
  overview["iteration_stride"] = stride;
  overview["heat"] = heat_json(shown, result.rows.size());
  overview["awaited"] = awaited_json(result);
  overview["counters"] = counters_json(result.quality);
  for (const Group& group : timeline.groups()) {
    overview["groups"].push_back(group_json(group, result));
  }
  analysis::stats::Selection selection(run, options.ranks);
  if (!options.iterations.is_everything()) {
    selection.limit_to_iterations(analysis);
  }
  overview["kernels"] = kernels_json(selection, omitted);
  std::size_t counters_left_out = 0;
  overview["kernel_counters"] = kernel_counters_json(selection, kMostListed, counters_left_out);
  if (counters_left_out > 0) {
    omitted["kernel_counters"] = counters_left_out;
  }
  overview["copies"] = copies_json(selection);
  overview["omitted"] = omitted;
  return compact_json(overview);
}

}  // namespace dprof::report
