#include "analysis/graph/phases.h"

#include <algorithm>
#include <array>

#include "analysis/iterations/marker.h"
#include "trace/median.h"

namespace dprof::analysis {
namespace {

constexpr std::string_view kOther = "other";
/// More than this are layers or operators, not phases. The rest counts as "other".
constexpr std::size_t kMostPhases = 16;

/// PyTorch's own ranges go by their usual short names.
std::string_view phase_name(std::string_view range) {
  if (range.find("DataLoader") != std::string_view::npos || range == "data_loader") {
    return "data";
  }
  if (range.starts_with("Optimizer.")) {
    return "optimizer";
  }
  return range.ends_with(".forward") ? "forward" : range;
}

/// Numbers the phases as they are met. 0 is "other".
class PhaseNames {
 public:
  PhaseNames(const Graph& graph, std::string_view iteration_name)
      : graph_(graph), stem_(stem_of(iteration_name)), by_label_(graph.labels.size(), kNoIndex) {}

  /// The range that lies directly within the iteration's, or failing that the outermost one.
  /// The passes that an optimizer runs through its closure are phases of their own.
  std::uint32_t of(std::uint32_t label) {
    if (by_label_[label] == kNoIndex) {
      std::string_view name = kOther;
      for (auto at = label; at != 0 && stem_of(graph_.labels[at].name) != stem_;
           at = graph_.labels[at].parent) {
        const std::string_view outer = phase_name(graph_.labels[at].name);
        name = outer == "optimizer" && (name == "forward" || name == "backward") ? name : outer;
      }
      const auto known = std::ranges::find(names, name);
      by_label_[label] = static_cast<std::uint32_t>(known - names.begin()) % kMostPhases;
      if (known == names.end() && names.size() < kMostPhases) {
        names.push_back(name);
      }
    }
    return by_label_[label];
  }

  std::vector<std::string_view> names{kOther};

 private:
  const Graph& graph_;
  std::string stem_;
  std::vector<std::uint32_t> by_label_;
};

struct Times {
  Nanos host_ns = 0;
  Nanos gpu_ns = 0;
};

/// For each phase that has been met: by period, and within that by rank.
using PhaseTimes = std::array<std::vector<Times>, kMostPhases>;

void add_rank_times(const Graph& graph, RankIndex rank, PhaseNames& phases, PhaseTimes& times) {
  for (const Node& node : graph.nodes_of(rank)) {
    const auto times_of = [&](std::uint32_t label) -> Times& {
      std::vector<Times>& phase = times[phases.of(label)];
      phase.resize(graph.periods.size() * graph.rank_count());
      return phase[node.iteration * graph.rank_count() + rank];
    };
    if (node.iteration < 0) {
      continue;
    }
    if (!graph.on_gpu(rank, node)) {
      // A wait's label is its call, within its range.
      const bool own = node.kind == NodeKind::kHost;
      times_of(own ? node.label : graph.labels[node.label].parent).host_ns +=
          node.after == kNoNode ? static_cast<Nanos>(node.work_ns)
                                : node.end_ns - graph.nodes[node.after].end_ns;
    } else if (node.kind == NodeKind::kCompute || node.kind == NodeKind::kMemory) {
      times_of(node.host == kNoNode ? 0 : graph.nodes[node.host].label).gpu_ns +=
          static_cast<Nanos>(node.work_ns);
    }
  }
}

}  // namespace

void add_phases(const Graph& graph, const Job& job, std::vector<Iteration>& iterations) {
  if (iterations.empty()) {
    return;
  }
  PhaseNames phases(graph, iterations.back().name);
  // A window after the first begins between two iterations, and its phases must keep their order.
  if (const RankSummary& rank = job.ranks.front();
      job.first_iteration > 0 && rank.iterations.size() > 1) {
    const Nanos start = job.aligned(0, rank.iterations[1].interval.start).ns;
    for (const Node& node : graph.nodes_of(0)) {
      if (node.iteration >= 0 && node.kind == NodeKind::kHost && node.end_ns > start) {
        phases.of(node.label);
      }
    }
  }
  PhaseTimes times;
  for (RankIndex rank = 0; rank < graph.rank_count(); ++rank) {
    add_rank_times(graph, rank, phases, times);
  }
  const std::size_t count = phases.names.size();
  std::vector<Nanos> host_ns;
  std::vector<Nanos> gpu_ns;
  for (Iteration& iteration : iterations) {
    const std::size_t first = job.period_of(iteration.index) * graph.rank_count();
    iteration.phases.reserve(count > 1 ? count : 0);
    for (std::size_t place = 1; count > 1 && place <= count; ++place) {
      const std::vector<Times>& phase = times[place % count];
      host_ns.clear();
      gpu_ns.clear();
      for (RankIndex rank = 0; !phase.empty() && rank < graph.rank_count(); ++rank) {
        if (const Times& own = phase[first + rank]; own.host_ns > 0) {
          host_ns.push_back(own.host_ns);
          if (job.ranks[rank].has_gpu() && iteration.mean.compute_ns) {
            gpu_ns.push_back(own.gpu_ns);
          }
        }
      }
      if (const std::optional<Nanos> typical_ns = median(host_ns)) {
        iteration.phases.push_back(
            {std::string(phases.names[place % count]), *typical_ns, median(gpu_ns)});
      }
    }
  }
}

}  // namespace dprof::analysis
