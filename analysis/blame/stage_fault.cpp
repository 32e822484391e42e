#include "analysis/blame/stage_fault.h"

#include <algorithm>
#include <array>

#include "analysis/match/microbatches.h"

namespace dprof::analysis {
namespace {

/// Stages run different code, so only a host that takes half as long again is late rather than
/// busier.
constexpr double kLateStageShare = 0.5;
/// A stage with no more than a fifth more launches than another has the same layers.
constexpr double kSameLaunchesRatio = 1.2;

/// One iteration of a stage and of its peer.
class StageComparison {
 public:
  StageComparison(const Blame& blame, const Example& example, RankIndex peer)
      : blame_(blame),
        example_(example),
        graph_(example.window.graph),
        peer_(peer),
        // Stages are out of phase with each other, so one slice holds other kernels on each.
        period_(graph_.are_iterations ? std::optional(example.period) : std::nullopt),
        own_kernels_(kernel_profile(graph_, example.excess.rank, period_)),
        peers_kernels_(kernel_profile(graph_, peer, period_)) {}

  std::optional<Excess> fault_on_host(Excess excess) const {
    const double excess_ns = excess.ns[example_.iteration];
    if (!(excess_ns >
          kLateStageShare * blame_.own_time.in_period(peer_, Side::kHost, example_.iteration))) {
      return std::nullopt;
    }
    // Layers show in the time that it takes to launch them, and the delay is what lies outside it.
    const std::vector<Series> launching = blame_.own_time.launching(std::array{excess.rank, peer_});
    const double for_layers_ns = lower_median(launching[0]) - lower_median(launching[1]);
    if (2 * for_layers_ns < excess_ns) {
      return lengthened(std::move(excess), -for_layers_ns);
    }
    return has_same_layers() ? std::optional(excess) : std::nullopt;
  }

  std::optional<Excess> fault_on_gpu(Excess excess, bool is_inner_stage) const {
    const double excess_ns = period_ ? example_.excess.ns[*period_] : sum_of(example_.excess.ns);
    const KernelProfile rare = kernels_outside_microbatches();
    if (const double rare_ns = time_in(rare); 2 * rare_ns > excess_ns) {
      for (const auto& [name, use] : rare) {
        excess.kernels.push_back(name);
      }
      return lengthened(std::move(excess), rare_ns - excess_ns);
    }
    // Only the first and last stages have a reason to run kernels that no other does.
    const bool has_foreign_kernels =
        is_inner_stage && has_same_layers() &&
        2 * foreign_kernel_ns(own_kernels_, peers_kernels_) > excess_ns;
    if (has_foreign_kernels) {
      return excess;
    }
    return has_slower_gpu() ? std::optional(lost_to_slower_gpu(std::move(excess))) : std::nullopt;
  }

 private:
  static Excess lengthened(Excess excess, double by_ns) {
    std::ranges::transform(excess.ns, excess.ns.begin(),
                           [&](double ns) { return ns > 0 ? std::max(0.0, ns + by_ns) : 0; });
    return excess;
  }

  bool has_same_layers() const {
    return launches_in(own_kernels_) <= kSameLaunchesRatio * launches_in(peers_kernels_);
  }

  /// Those that the peer lacks and that run too seldom to be an embedding or a loss.
  KernelProfile kernels_outside_microbatches() const {
    const int microbatches =
        period_ ? count_microbatches(example_.window.job, blame_.roles).value_or(0) : 0;
    KernelProfile rare = own_kernels_;
    std::erase_if(rare, [&](const auto& kernel) {
      return kernel.second.count >= microbatches || peers_kernels_.contains(kernel.first);
    });
    return rare;
  }

  /// Time slices stretch the kernels of some stages more than those of others.
  bool has_slower_gpu() const {
    return !blame_.is_time_sliced() &&
           (same_work_is_slower(own_kernels_, peers_kernels_) ||
            same_work_is_slower(operator_profile(graph_, example_.excess.rank, period_),
                                operator_profile(graph_, peer_, period_)));
  }

  /// A stage can have more or less work than its peer, so a slower GPU does not lose what it has
  /// over that peer. All of its kernels are taken to be as slow as those that the two share.
  Excess lost_to_slower_gpu(Excess excess) const {
    const auto shared_by = [&](auto profile) {
      return same_work(profile(graph_, excess.rank, std::nullopt),
                       profile(graph_, peer_, std::nullopt));
    };
    const SameWork work = std::ranges::max(shared_by(operator_profile), shared_by(kernel_profile),
                                           {}, &SameWork::own_ns);
    if (work.own_ns > work.peer_ns) {
      const double lost_share = 1 - work.peer_ns / work.own_ns;
      std::ranges::transform(
          excess.ns, blame_.own_time.of(excess.rank, Side::kGpu), excess.ns.begin(),
          [&](double ns, double own_ns) { return ns > 0 ? lost_share * own_ns : 0; });
      excess.is_throughout = true;
    }
    return excess;
  }

  const Blame& blame_;
  const Example& example_;
  const Graph& graph_;
  RankIndex peer_;
  std::optional<int> period_;
  KernelProfile own_kernels_;
  KernelProfile peers_kernels_;
};

}  // namespace

std::optional<Excess> find_stage_fault(const Blame& blame, DelayReplayer& delays, std::size_t stage,
                                       Excess excess) {
  if (!excess.peer || !blame.has_gpu[excess.rank]) {
    return excess;
  }
  const RankIndex peer = *excess.peer;
  const Example example = delays.example(
      {excess.rank, excess.side, where_known(excess.ns, blame.own_time.of(peer, excess.side))});
  const StageComparison comparison(blame, example, peer);
  const bool is_inner_stage = stage > 0 && stage + 1 < blame.roles.all.size();
  return excess.side == Side::kHost ? comparison.fault_on_host(std::move(excess))
                                    : comparison.fault_on_gpu(std::move(excess), is_inner_stage);
}

}  // namespace dprof::analysis
