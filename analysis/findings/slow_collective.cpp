// Collectives that move their data far more slowly than others of the same function, size and
// number of ranks: in another group, or in the same one at other times.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/findings/transfers.h"
#include "analysis/model/running_median.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

/// Contention with overlapping kernels alone can double a transfer's time.
constexpr double kFarSlower = 2.5;
/// Below this a transfer's time is latency and scheduling, and says nothing about bandwidth.
constexpr std::int64_t kLeastBytes = 256 << 10;

/// Transfers within a host are never the measure for those between hosts.
bool spans_hosts(const Job& context, const Transfer& transfer) {
  const std::span<const CallRef> members = context.participants_of(*transfer.collective);
  return std::ranges::any_of(members, [&](CallRef member) {
    return context.ranks[member.rank].host != context.ranks[members.front().rank].host;
  });
}

/// The function, library, bytes, number of ranks, and whether those span hosts.
using TransferKind = std::tuple<Function, Library, std::int64_t, std::uint32_t, bool>;

/// The first use of a communicator sets up its connections, however long its iteration is.
std::map<TransferKind, std::vector<Transfer>> transfers_by_kind(const WindowContext& window) {
  const Job& job = window.job;
  std::map<TransferKind, std::vector<Transfer>> kinds;
  for (const Transfer& transfer : transfers_of(job, window.graph)) {
    const Signature& what = *transfer.signature;
    if (!is_point_to_point(what.function) && !what.uneven && what.bytes >= kLeastBytes &&
        job.has_iterations && job.first_iteration + transfer.period > 0 &&
        window.bases.holds(Basis::kSettled, transfer.period)) {
      kinds[{what.function, what.library, what.bytes, transfer.collective->participant_count,
             spans_hosts(job, transfer)}]
          .push_back(transfer);
    }
  }
  return kinds;
}

/// The transfers of one kind that were far slower than is usual for it.
struct Slowdown {
  std::size_t count = 0;
  double ns = 0;
  double lost_ns = 0;
  Gain gain;
  std::set<Rank> ranks;
  std::vector<int> iterations;
  double slowest_ns = 0;
  AlignedInterval example;

  void add(const WindowContext& window, std::vector<Transfer> alike, double usual_ns) {
    const Job& job = window.job;
    const Graph& graph = window.graph;
    std::erase_if(alike, [&](const Transfer& each) {
      return usual_ns <= 0 || each.ns <= kFarSlower * usual_ns;
    });
    if (alike.empty()) {
      return;
    }
    Scenario scenario(graph);
    std::set<int> periods;
    double lost_here_ns = 0;
    for (const Transfer& transfer : alike) {
      scale_transfer(job, graph, transfer, usual_ns / transfer.ns, scenario);
      periods.insert(transfer.period);
      ns += transfer.ns;
      lost_here_ns += transfer.ns - usual_ns;
      if (transfer.ns > slowest_ns) {
        slowest_ns = transfer.ns;
        example = graph.periods[transfer.period];
      }
    }
    count += alike.size();
    lost_ns += lost_here_ns;
    add_ranks(job, alike, ranks);
    for (const int period : periods) {
      iterations.push_back(job.first_iteration + period);
    }
    gain += window.is_worth_replay(lost_here_ns) ? window.gain(scenario) : Gain{};
  }
};

class SlowCollectiveRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    for (auto& [key, alike] : transfers_by_kind(window)) {
      Kind& kind = kinds_[key];
      for (const Transfer& transfer : alike) {
        kind.times_ns.add(transfer.ns);
        kind.total_ns += transfer.ns;
      }
      const double usual_ns = kind.times_ns.lower();
      kind.least_usual_ns = std::min(kind.least_usual_ns, usual_ns);
      kind.most_usual_ns = std::max(kind.most_usual_ns, usual_ns);
      kind.slowdown.add(window, std::move(alike), usual_ns);
    }
  }

  std::vector<Finding> finish(const RunContext& context) override {
    const auto was_misjudged = [&](const auto& each) {
      const Kind& kind = each.second;
      return kind.most_usual_ns > kSameUsual * kind.least_usual_ns &&
             context.share_of_step(kind.total_ns) >= kWorthwhileShare;
    };
    if (std::ranges::any_of(kinds_, was_misjudged)) {
      judge_again(context);
    }
    const auto worst = std::ranges::max_element(
        kinds_, {}, [](const auto& each) { return each.second.slowdown.lost_ns; });
    if (worst == kinds_.end() ||
        context.share_of_step(worst->second.slowdown.lost_ns) < kWorthwhileShare) {
      return {};
    }
    const Slowdown& slow = worst->second.slowdown;
    Finding finding{.kind = "slow_collective",
                    .ranks = {slow.ranks.begin(), slow.ranks.end()},
                    .iterations = slow.iterations,
                    .advice =
                        "Look for a slow or busy link between these ranks, and compare the "
                        "algorithm and transport that NCCL_DEBUG=INFO shows for their group.",
                    .example = slow.example};
    for (int& iteration : finding.iterations) {
      iteration -= context.periods.first_iteration;
    }
    if (!context.set_gain(finding, slow.gain, Basis::kSettled)) {
      return {};
    }
    const double usual_ns = worst->second.times_ns.lower();
    const double mean_ns = slow.ns / static_cast<double>(slow.count);
    finding.message = fmt::format(
        "{} of {} on ranks {} runs at {:.0f}% of the bandwidth that its like reach, {} times; at "
        "theirs it saves {}.",
        to_string(std::get<Function>(worst->first)),
        format_bytes(std::get<std::int64_t>(worst->first)), format_ranks(finding.ranks),
        100 * usual_ns / mean_ns, slow.count, saving(finding));
    finding.evidence = {fmt::format("once all ranks have arrived it takes {}, against the usual {}",
                                    duration(mean_ns), duration(usual_ns))};
    return {finding};
  }

 private:
  /// A window is held to the usual time so far. If that moved by more than this factor, as when a
  /// job began slowly, the windows are read again and held to the run's.
  static constexpr double kSameUsual = 1.5;

  struct Kind {
    RunningMedian times_ns;
    double total_ns = 0;
    double least_usual_ns = HUGE_VAL;
    double most_usual_ns = 0;
    Slowdown slowdown;
  };

  void judge_again(const RunContext& context) {
    for (auto& [key, kind] : kinds_) {
      kind.slowdown = {};
    }
    for (std::size_t number = 0; number < context.windows.size(); ++number) {
      const Window& window = context.windows.at(number);
      if (!window.replay) {
        continue;
      }
      const Blame nobody{
          .bases = context.bases.restricted(window.graph, context.delays.first_period(number))};
      const WindowContext again(context.run, window, *window.replay, nobody, context.result.fabric);
      for (auto& [key, alike] : transfers_by_kind(again)) {
        kinds_[key].slowdown.add(again, std::move(alike), kinds_[key].times_ns.lower());
      }
    }
  }

  std::map<TransferKind, Kind> kinds_;
};

}  // namespace

std::unique_ptr<Rule> slow_collective() {
  return std::make_unique<SlowCollectiveRule>();
}

}  // namespace dprof::analysis::findings
