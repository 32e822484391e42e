#include "analysis/graph/blame.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dprof::analysis::graph {
namespace {

/// Healthy ranks differ by a few percent of an iteration, and by more in a GPU's time slices.
constexpr double kLeastShare = 0.05;
constexpr double kLeastShareOnSharedGpu = 0.10;
/// Cores differ in speed far more than GPUs do, and a host that only launches is all overhead.
constexpr double kLeastHostShare = 0.10;
constexpr double kLeastLaunchingHostShare = 0.30;
/// A scheduler can take a few time slices from any process, once in a while.
constexpr Nanos kSchedulerHiccupNs = 20 * kMillisecond;
/// Where no uuid tells, time slices show as ready work that waits for this share of a run.
constexpr double kStalledShare = 0.01;
/// Stages run different code, so only a host that takes half as long again, with no more than a
/// fifth more launches, is late rather than busier.
constexpr double kLateStageShare = 0.5;
constexpr double kSameLaunchesRatio = 1.2;
/// Waiting shrinks as lateness is absorbed, so others need wait for only this share of an excess.
constexpr double kFeltShare = 0.2;
/// When this many ranks are late now and then, each at other times, that is the job's jitter...
constexpr std::size_t kTurnTakers = 3;
/// ...and a straggler must cost this many times what the typical one of them does.
constexpr double kTurnMargin = 4;
/// Removing a large fault always uncovers some small one. That counts from this share of the gain.
constexpr double kHiddenShare = 0.25;
/// Each costs two replays, and nobody reads more.
constexpr std::size_t kMostFindings = 6;

double sum_of(const Series& series) {
  return std::accumulate(series.begin(), series.end(), 0.0);
}

std::vector<int> late_iterations(const Excess& excess) {
  std::vector<int> late;
  for (std::size_t iteration = 0; iteration < excess.ns.size(); ++iteration) {
    if (excess.ns[iteration] > 0) {
      late.push_back(static_cast<int>(iteration));
    }
  }
  return late;
}

bool coincide(const std::vector<int>& a, const std::vector<int>& b) {
  std::vector<int> both;
  std::ranges::set_intersection(a, b, std::back_inserter(both));
  return 2 * both.size() >= a.size() + b.size() - both.size();
}

std::vector<Series> typical_of_stages(const Blame& blame, Side side) {
  std::vector<Series> stages;
  for (const Role& stage : blame.roles.all) {
    stages.push_back(typical_of(blame.own_time.of(stage, side)));
  }
  return stages;
}

std::vector<RankIndex> ranks_of(std::span<const Role> roles) {
  std::vector<RankIndex> ranks;
  for (const Role& role : roles) {
    ranks.insert(ranks.end(), role.begin(), role.end());
  }
  return ranks;
}

class Inquiry {
 public:
  Inquiry(const Graph& graph, const Job& job, const Detail& detail, const Blame& blame)
      : graph_(graph), job_(job), detail_(detail), blame_(blame) {
    for (const AlignedInterval& period : graph.periods) {
      iteration_ns_.push_back(static_cast<double>(period.length()));
    }
    for (const Side side : kSides) {
      for (const Role& role : blame.roles.all) {
        compare_ranks(role, side);
      }
      if (blame.roles.are_stages) {
        compare_stages(side);
      }
    }
    std::ranges::stable_sort(suspects, std::greater(),
                             [](const Excess& excess) { return sum_of(excess.ns); });
  }

  std::vector<Excess> suspects;  ///< The latest first.
  std::vector<Excess> heavy;

 private:
  bool has_gpu(RankIndex rank) const { return job_.ranks[rank].rows.front().device.has_value(); }

  Tolerance tolerance(RankIndex rank, Side side) const {
    Tolerance limits{iteration_ns_, blame_.shared_gpu() ? kLeastShareOnSharedGpu : kLeastShare};
    if (side == Side::kHost) {
      limits.share_of_peers = has_gpu(rank) ? kLeastLaunchingHostShare : kLeastHostShare;
    }
    if (side == Side::kHost || blame_.shared_gpu()) {
      limits.least_single_ns = kSchedulerHiccupNs;
    }
    return limits;
  }

  /// Lateness at the end of an iteration is felt in the next.
  void suspect(Excess excess) {
    const std::span<const double> lateness = graph_.lateness_ns[excess.rank];
    double felt_ns = 0;
    for (std::size_t iteration = 0; iteration < lateness.size(); ++iteration) {
      const bool late = excess.ns[iteration] > 0 || (iteration > 0 && excess.ns[iteration - 1] > 0);
      felt_ns += late ? lateness[iteration] : 0;
    }
    if (felt_ns >= kFeltShare * sum_of(excess.ns)) {
      suspects.push_back(std::move(excess));
    }
  }

  void compare_ranks(const Role& role, Side side) {
    if (role.size() == 1 && blame_.roles.are_stages) {
      return;
    }
    std::vector<Outlier> outliers =
        find_outliers(blame_.own_time.of(role, side), tolerance(role.front(), side));
    if (outliers.empty()) {
      return;
    }
    const auto peer = blame_.own_time.typical_rank(role, side, role[outliers.front().peer]);
    for (Outlier& outlier : outliers) {
      suspect({role[outlier.peer], side,
               std::move(outlier.steady.empty() ? outlier.spikes : outlier.steady),
               peer == role[outlier.peer] ? std::nullopt : peer});
    }
  }

  /// Whether a stage that is always slower has the same layers as its peer, and so a fault.
  bool is_at_fault(const Excess& excess, std::size_t stage) const {
    // What every replica of a stage does is part of its program.
    const bool alone = blame_.roles.all[stage].size() == 1;
    if (!excess.peer || !has_gpu(excess.rank)) {
      return alone;
    }
    const int iteration = example_iteration(excess);
    const KernelProfile own = detail_.kernels(excess.rank, iteration);
    const KernelProfile peer = detail_.kernels(*excess.peer, iteration);
    const bool same_layers = alone && launches_in(own) <= kSameLaunchesRatio * launches_in(peer);
    if (excess.side == Side::kHost) {
      const double peer_ns = blame_.own_time.of(*excess.peer, Side::kHost)[iteration];
      return same_layers && excess.ns[iteration] > kLateStageShare * peer_ns;
    }
    // Time slices stretch the kernels of some stages more than those of others.
    if (!blame_.shared_gpu() && same_work_is_slower(own, peer)) {
      return true;
    }
    // Only the first and last stages have a reason to run kernels that no other does.
    const bool inner = stage > 0 && stage + 1 < blame_.roles.all.size();
    return same_layers && inner && 2 * foreign_kernel_ns(own, peer) > excess.ns[iteration];
  }

  void compare_stages(Side side) {
    const std::vector<Role>& stages = blame_.roles.all;
    const std::vector<RankIndex> everyone = ranks_of(stages);
    for (const Outlier& outlier :
         find_outliers(typical_of_stages(blame_, side), tolerance(everyone.front(), side))) {
      const Role& stage = stages[outlier.peer];
      Role others;
      std::ranges::copy_if(everyone, std::back_inserter(others), [&](RankIndex rank) {
        return !std::ranges::binary_search(stage, rank);
      });
      const auto peer = blame_.own_time.typical_rank(others, side, stage.front());
      const bool fault = !outlier.steady.empty() &&
                         is_at_fault({stage.front(), side, outlier.steady, peer}, outlier.peer);
      for (const RankIndex rank : stage) {
        if (fault || !outlier.spikes.empty()) {
          suspect({rank, side, fault ? outlier.steady : outlier.spikes, peer});
        }
        if (!fault && !outlier.steady.empty()) {
          heavy.push_back({rank, side, outlier.steady, peer});
        }
      }
    }
  }

  const Graph& graph_;
  const Job& job_;
  const Detail& detail_;
  const Blame& blame_;
  Series iteration_ns_;
};

void enlist(const Graph& graph, const Excess& excess, Culprits& culprits) {
  const auto place = std::ranges::lower_bound(culprits.ranks, excess.rank);
  if (place == culprits.ranks.end() || *place != excess.rank) {
    culprits.ranks.insert(place, excess.rank);
  }
  const std::vector<Overrun> overruns = locate(graph, excess);
  culprits.overruns.insert(culprits.overruns.end(), overruns.begin(), overruns.end());
}

/// A rank that is late on both sides at once has one fault, on the side that holds more of it.
std::vector<Culprits> group_suspects(const Graph& graph, const std::vector<Excess>& suspects) {
  std::vector<Culprits> groups;
  for (const Excess& suspect : suspects) {
    const std::vector<int> late = late_iterations(suspect);
    auto group = std::ranges::find_if(groups, [&](const Culprits& other) {
      return (other.worst.side == suspect.side ||
              std::ranges::binary_search(other.ranks, suspect.rank)) &&
             coincide(other.iterations, late);
    });
    if (group == groups.end()) {
      group = groups.insert(group, {.iterations = late, .worst = suspect});
    }
    enlist(graph, suspect, *group);
  }
  return groups;
}

void dismiss_turn_takers(std::vector<Culprits>& groups, std::size_t iterations) {
  const auto occasional = [&](const Culprits& group) {
    return 2 * group.iterations.size() <= iterations;
  };
  Series costs;
  for (const Culprits& group : groups) {
    if (occasional(group)) {
      costs.push_back(sum_of(group.worst.ns));
    }
  }
  if (costs.size() >= kTurnTakers) {
    const double usual = lower_median(costs);
    std::erase_if(groups, [&](const Culprits& group) {
      return occasional(group) && sum_of(group.worst.ns) < kTurnMargin * usual;
    });
  }
}

Nanos gain_without(const Graph& graph, const Replay& replay, std::span<const Culprits> groups,
                   const Culprits* spared = nullptr) {
  Scenario scenario(graph);
  for (const Culprits& group : groups) {
    if (&group != spared) {
      mend(group.overruns, scenario);
    }
  }
  return replay.gain(scenario);
}

/// One fault can hide another, so a group also counts if it costs enough once the rest are fixed.
void keep_costly(const Graph& graph, const Replay& replay, std::vector<Culprits> groups,
                 Blame& blame) {
  const double worthwhile_ns = kWorthBlamingShare * static_cast<double>(graph.length_ns());
  groups.resize(std::min(groups.size(), kMostFindings));
  blame.joint_gain_ns = groups.empty() ? 0 : gain_without(graph, replay, groups);
  for (Culprits& group : groups) {
    group.gain_ns =
        groups.size() == 1 ? blame.joint_gain_ns : gain_without(graph, replay, {&group, 1});
    if (group.gain_ns >= worthwhile_ns ||
        (groups.size() > 1 &&
         blame.joint_gain_ns - gain_without(graph, replay, groups, &group) >=
             std::max(worthwhile_ns, kHiddenShare * static_cast<double>(blame.joint_gain_ns)))) {
      blame.stragglers.push_back(group);
    }
  }
  if (blame.stragglers.size() != groups.size()) {
    blame.joint_gain_ns = gain_without(graph, replay, blame.stragglers);
  }
}

}  // namespace

Excess Blame::excess_of(RankIndex rank, Side side) const {
  Role peers = *std::ranges::find_if(
      roles.all, [&](const Role& role) { return std::ranges::binary_search(role, rank); });
  if (peers.size() == 1 && roles.are_stages) {
    peers = ranks_of(roles.all);
  }
  Series ns = own_time.of(rank, side);
  const Series typical = peers.size() == 1 ? Series(ns.size(), lower_median(ns))
                                           : typical_of(own_time.of(peers, side));
  std::ranges::transform(ns, typical, ns.begin(),
                         [](double own, double usual) { return own > usual ? own - usual : 0; });
  return {rank, side, std::move(ns), own_time.typical_rank(peers, side, rank)};
}

void Blame::mend_stragglers(Scenario& scenario) const {
  for (const Culprits& group : stragglers) {
    mend(group.overruns, scenario);
  }
}

int example_iteration(const Excess& excess) {
  std::vector<int> late = late_iterations(excess);
  std::ranges::stable_sort(late, {}, [&](int iteration) { return excess.ns[iteration]; });
  return late.empty() ? 0 : late[late.size() / 2];
}

Blame assign_blame(const Graph& graph, const Job& job, const Replay& replay, const Detail& detail) {
  Blame blame{find_roles(job), OwnTime(graph, job)};
  blame.sharing = detail.gpu_sharing();
  if (blame.sharing == Sharing::kPossible && blame.own_time.stalled_share() < kStalledShare) {
    blame.sharing = Sharing::kNone;
  }
  if (graph.rank_count() < 2) {
    return blame;
  }
  const Inquiry inquiry(graph, job, detail, blame);
  std::vector<Culprits> groups = group_suspects(graph, inquiry.suspects);
  dismiss_turn_takers(groups, graph.periods.size());
  keep_costly(graph, replay, std::move(groups), blame);

  if (!inquiry.heavy.empty()) {
    const Excess& worst = *std::ranges::max_element(
        inquiry.heavy, {}, [](const Excess& excess) { return sum_of(excess.ns); });
    Culprits stages{.iterations = late_iterations(worst), .worst = worst};
    for (const Excess& excess : inquiry.heavy) {
      enlist(graph, excess, stages);
    }
    stages.gain_ns = gain_without(graph, replay, {&stages, 1});
    blame.heavy_stages.push_back(std::move(stages));
  }
  return blame;
}

}  // namespace dprof::analysis::graph
