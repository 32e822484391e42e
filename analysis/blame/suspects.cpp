#include "analysis/blame/suspects.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "analysis/blame/stage_fault.h"

namespace dprof::analysis {
namespace {

/// The least noise, as a share of the peers' time: healthy GPUs and cores differ by a few percent.
constexpr double kHardwareNoise = 0.02;
/// The same for what a host that feeds a GPU does apart from launching, where no pace is seen.
constexpr double kInterpreterNoise = 0.05;
/// The least noise where ranks take turns on a GPU, as a share of a step.
constexpr double kTimeSliceNoise = 0.05;
/// A scheduler can take a few time slices from any process, once in a while.
constexpr Nanos kSchedulerHiccupNs = 20 * kMillisecond;
/// A rank with under this share of the work of two others is idle, as is one with an empty domain.
constexpr double kIdleShare = 0.1;

/// A slower core stretches all of a host's launches, whereas a fault adds time in a few places. So
/// launches that take 10% longer than the peers' excuse 10% of the host's time.
std::vector<Series> slower_pace(std::vector<Series> launching, const Series& typical) {
  for (Series& own : launching) {
    std::ranges::transform(own, typical, own.begin(), [](double own_ns, double typical_ns) {
      return typical_ns > 0 ? std::min(own_ns / typical_ns - 1, kWidestPace) : 0;
    });
  }
  return launching;
}

/// Launches are where most of a host's noise is, and seldom where its delay is.
std::vector<Series> apart_from_launching(std::vector<Series> hosts,
                                         const std::vector<Series>& launching) {
  for (std::size_t peer = 0; peer < hosts.size(); ++peer) {
    std::ranges::transform(hosts[peer], launching[peer], hosts[peer].begin(), std::minus());
  }
  return hosts;
}

/// Some slices hold one more of the job's steps than others, and so one more of the same delay.
void join_delays(Outlier& outlier) {
  if (!outlier.persistent.empty()) {
    std::ranges::transform(outlier.occasional, outlier.persistent, outlier.persistent.begin(),
                           std::plus());
    outlier.occasional.clear();
  }
}

/// Some of a role's ranks, by their usual own time on both sides together.
struct Workloads {
  Role busy;
  Role over_mean;
};

Workloads workloads_of(const OwnTime& own_time, const Role& role) {
  Series usual_ns;
  for (const RankIndex rank : role) {
    usual_ns.push_back(lower_median(own_time.of(rank, Side::kHost)) +
                       lower_median(own_time.of(rank, Side::kGpu)));
  }
  Series known = usual_ns;
  std::erase_if(known, [](double ns) { return std::isnan(ns); });
  if (known.size() < 2) {
    return {role, {}};
  }
  std::ranges::sort(known, std::greater());
  const double mean_ns = sum_of(known) / static_cast<double>(known.size());
  Workloads loads;
  for (std::size_t index = 0; index < role.size(); ++index) {
    if (!(usual_ns[index] < kIdleShare * known[1])) {
      loads.busy.push_back(role[index]);
    }
    if (usual_ns[index] > mean_ns) {
      loads.over_mean.push_back(role[index]);
    }
  }
  return loads;
}

class Detector {
 public:
  Detector(const Blame& blame, DelayReplayer& delays) : blame_(blame), delays_(delays) {
    for (const Side side : kSides) {
      for (const Role& role : blame.roles.all) {
        compare_ranks(role, side);
      }
      if (blame.roles.are_stages) {
        compare_stages(side);
      }
    }
  }

  Suspects found;

 private:
  bool has_gpu(RankIndex rank) const { return blame_.has_gpu[rank]; }

  /// `launching` is that of each peer, and matters only for hosts that feed GPUs.
  std::vector<Outlier> compare(std::vector<Series> peers, RankIndex any_rank, Side side,
                               const std::function<std::vector<Series>()>& launching) const {
    Tolerance tolerance{kHardwareNoise};
    std::vector<Series> steadier_part;
    if (side == Side::kHost && has_gpu(any_rank)) {
      std::vector<Series> launching_ns = launching();
      const Series typical_launching = typical_of(launching_ns);
      const double launching_share =
          lower_median(typical_launching) / lower_median(typical_of(peers));
      tolerance.least_noise_share =
          std::lerp(kInterpreterNoise, kHardwareNoise, std::fmax(0, launching_share));
      steadier_part = apart_from_launching(peers, launching_ns);
      tolerance.slower_by = slower_pace(std::move(launching_ns), typical_launching);
    }
    if (blame_.is_time_sliced()) {
      tolerance.least_noise_ns = kTimeSliceNoise * blame_.bases.mean_ns(Basis::kSteady);
    }
    if (side == Side::kHost || blame_.is_time_sliced()) {
      tolerance.longest_accident_ns = kSchedulerHiccupNs;
    }
    std::vector<Outlier> outliers =
        find_outliers(std::move(peers), blame_.bases.periods(Basis::kSettled), std::move(tolerance),
                      steadier_part);
    if (!blame_.own_time.are_iterations) {
      std::ranges::for_each(outliers, join_delays);
    }
    return outliers;
  }

  void suspect(Excess excess) {
    if (sum_of(excess.ns) > 0) {
      found.late.push_back(std::move(excess));
    }
  }

  std::vector<Excess> late_among(const Role& peers, Side side) const {
    std::vector<Excess> late;
    std::vector<Outlier> outliers = compare(blame_.own_time.of(peers, side), peers.front(), side,
                                            [&] { return blame_.own_time.launching(peers); });
    if (outliers.empty()) {
      return late;
    }
    const auto typical = blame_.own_time.typical_rank(peers, side, peers[outliers.front().peer]);
    for (Outlier& outlier : outliers) {
      const RankIndex rank = peers[outlier.peer];
      const std::optional<RankIndex> peer = typical == rank ? std::nullopt : typical;
      late.push_back({rank, side, std::move(outlier.persistent), peer, true});
      late.push_back({rank, side, std::move(outlier.occasional), peer});
    }
    return late;
  }

  /// Idle ranks show neither how long work should take nor how much it varies. Beside them, a rank
  /// is always late only if it has more than an even share, and now and then only among the busy.
  void compare_ranks(const Role& role, Side side) {
    if ((role.size() == 1 && blame_.roles.are_stages) ||
        (side == Side::kGpu && !has_gpu(role.front()))) {
      return;
    }
    const Workloads loads = workloads_of(blame_.own_time, role);
    const bool has_idle = loads.busy.size() < role.size();
    for (Excess& excess : late_among(role, side)) {
      if (!has_idle ||
          (excess.is_persistent && std::ranges::binary_search(loads.over_mean, excess.rank))) {
        suspect(std::move(excess));
      }
    }
    for (Excess& excess : has_idle ? late_among(loads.busy, side) : std::vector<Excess>{}) {
      if (!excess.is_persistent) {
        suspect(std::move(excess));
      }
    }
  }

  void compare_stages(Side side) {
    std::vector<Series> typical;
    std::vector<Series> launching;
    for (const Role& stage : blame_.roles.all) {
      typical.push_back(typical_of(blame_.own_time.of(stage, side)));
      launching.push_back(typical_of(blame_.own_time.launching(stage)));
    }
    const RankIndex any_rank = blame_.roles.all.front().front();
    const std::vector<Outlier> outliers =
        compare(typical, any_rank, side, [&] { return launching; });
    for (const Outlier& outlier : outliers) {
      judge_stage(outlier, typical[outlier.peer], side, ranks_to_compare(outlier, outliers));
    }
  }

  /// The other stages' ranks. A stage that is late now and then may have the very same fault, so it
  /// serves only if there is no other.
  Role ranks_to_compare(const Outlier& own, const std::vector<Outlier>& outliers) const {
    Role prompt;
    Role late;
    for (std::size_t stage = 0; stage < blame_.roles.all.size(); ++stage) {
      const auto outlier = std::ranges::find(outliers, stage, &Outlier::peer);
      if (stage != own.peer) {
        Role& into = outlier == outliers.end() || outlier->occasional.empty() ? prompt : late;
        std::ranges::copy(blame_.roles.all[stage], std::back_inserter(into));
      }
    }
    return prompt.empty() ? late : prompt;
  }

  void judge_stage(const Outlier& outlier, const Series& stage_ns, Side side, const Role& others) {
    const Role& stage = blame_.roles.all[outlier.peer];
    // A replica that keeps the other stages' pace shows that the stage's program allows it.
    const auto spared = std::ranges::find_if(stage, [&](RankIndex rank) {
      const Series seen = where_known(outlier.persistent, blame_.own_time.of(rank, side));
      return 2 * sum_of(seen) > sum_of(outlier.persistent) &&
             2 * sum_of(own_part(seen, stage_ns, rank, side)) < sum_of(seen);
    });
    const std::optional<RankIndex> peer =
        spared != stage.end() ? *spared : blame_.own_time.typical_rank(others, side, stage.front());
    // What every replica of a stage does is part of its program.
    std::optional<Excess> fault = Excess{stage.front(), side, outlier.persistent, peer, true};
    if (spared == stage.end()) {
      fault = stage.size() == 1 && !outlier.persistent.empty()
                  ? find_stage_fault(blame_, delays_, outlier.peer, std::move(*fault))
                  : std::nullopt;
    }
    for (const RankIndex rank : stage) {
      suspect({rank, side, own_part(outlier.occasional, stage_ns, rank, side), peer});
      if (fault) {
        Excess own = *fault;
        own.rank = rank;
        own.ns = own_part(fault->ns, stage_ns, rank, side);
        suspect(std::move(own));
      } else if (!outlier.persistent.empty()) {
        found.heavy.push_back({rank, side, outlier.persistent, peer, true});
      }
    }
  }

  /// A stage's excess, in the iterations in which this rank is seen to have most of it.
  Series own_part(Series excess, const Series& stage, RankIndex rank, Side side) const {
    const Series own = blame_.own_time.of(rank, side);
    for (std::size_t iteration = 0; iteration < excess.size(); ++iteration) {
      if (!(own[iteration] > stage[iteration] - excess[iteration] / 2)) {
        excess[iteration] = 0;
      }
    }
    return excess;
  }

  const Blame& blame_;
  DelayReplayer& delays_;
};

}  // namespace

Suspects find_suspects(const Blame& blame, DelayReplayer& delays) {
  return Detector(blame, delays).found;
}

}  // namespace dprof::analysis
