// Transfers on the critical path, which other work could hide.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {
namespace {

/// A step's last transfer always shows, so a little is no fault.
constexpr double kExposedShare = 0.05;

/// What a typical rank does itself, on its busier side, in the usual periods.
double work_to_hide_behind(const RunContext& context) {
  Series totals;
  for (RankIndex rank = 0; rank < context.ranks.size(); ++rank) {
    double most_ns = 0;
    for (const Side side : kSides) {
      const Series own = context.blame.own_time.of(rank, side);
      Series usual;
      std::ranges::transform(context.bases.periods(context.bases.usual()),
                             std::back_inserter(usual), [&](int period) { return own[period]; });
      most_ns = std::fmax(most_ns, lower_median(usual) * static_cast<double>(usual.size()));
    }
    totals.push_back(most_ns);
  }
  return lower_median(totals);
}

/// For each node that is a transfer, the role of its group.
std::vector<std::optional<GroupRole>> roles_of_transfers(const Job& job, const Graph& graph) {
  std::vector<std::optional<GroupRole>> roles(graph.nodes.size());
  for (const CallRef member : job.participants) {
    if (const NodeId id = graph.nodes_of(job, member).transfer; id != kNoNode) {
      roles[id] = job.groups.at(job.signature(member).communicator).role;
    }
  }
  return roles;
}

std::string advice_for_role(std::optional<GroupRole> role, bool is_training) {
  if (role == GroupRole::kTensor) {
    return "Each layer needs the result of these, so they can be neither fused nor simply started "
           "earlier. Keep each tensor-parallel group on one host's fastest links, make it smaller, "
           "or overlap each with its own matrix product in pieces (asynchronous tensor "
           "parallelism).";
  }
  if (role == GroupRole::kExpert) {
    return "The experts need these tokens. Run one microbatch's experts during another's "
           "all-to-all, send the tokens in lower precision, or keep each expert group within a "
           "host.";
  }
  if (role == GroupRole::kPipeline) {
    return "Post each receive early and let sends run beside the next microbatch, or cut the model "
           "where its activations are smaller.";
  }
  if (role == GroupRole::kContext) {
    return "Pass on the next block of keys and values while attending to this one, or make the "
           "context-parallel groups smaller.";
  }
  return fmt::format(
      "Start each transfer as soon as its data is ready, on its own stream or as a non-blocking "
      "call, and wait for it late.{}",
      is_training ? " Send less where you can: lower precision, or gradient accumulation." : "");
}

class ExposedCommRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    double exposed_ns = 0;
    is_training_ = is_training_ || is_training(window.graph);
    const auto roles = roles_of_transfers(window.job, window.graph);
    for (const int period : window.usual_periods()) {
      for (const PathNode& part : window.paths[period]) {
        if (part.node != kNoNode && !part.queued &&
            window.graph.nodes[part.node].kind == NodeKind::kTransfer) {
          by_kind_[{roles[part.node], window.graph.name_of(window.graph.nodes[part.node])}] +=
              part.interval.length();
          exposed_ns += static_cast<double>(part.interval.length());
        }
      }
    }
    exposed_ns_ += exposed_ns;
    // Without collectives, the only transfers are MPI's start-up and shut-down.
    if (!window.job.collectives.empty() && window.is_worth_replay(exposed_ns, kExposedShare)) {
      Scenario scenario(window.graph);
      scenario.scale_if(0, [](const Node& node) { return node.kind == NodeKind::kTransfer; });
      free_ns_ += window.usual_gain(scenario);
    }
  }

  std::vector<Finding> finish(const RunContext& context) override {
    if (context.share_of_step(exposed_ns_) < kExposedShare) {
      return {};
    }
    const double hideable_ns = work_to_hide_behind(context);
    const auto& [role, name] = largest_in(by_kind_).first;
    Finding finding{.kind = "exposed_comm",
                    .ranks = context.run.ranks(),
                    .advice = advice_for_role(role, is_training_)};
    if (!context.set_gain(finding, std::min(free_ns_, hideable_ns), kExposedShare)) {
      return {};
    }
    finding.message = fmt::format(
        "Communication holds up the job for {}, most of all {}{}; overlapping it with other work "
        "saves up to {}.",
        context.each_step(exposed_ns_), quoted_name(name),
        role ? fmt::format(" in the {} groups", name_of(*role)) : "", saving(finding));
    finding.evidence = {fmt::format("transfers are {:.0f}% of the critical path",
                                    100 * context.share_of_step(exposed_ns_))};
    if (hideable_ns < free_ns_) {
      finding.evidence.push_back(fmt::format(
          "a rank has only {} of work to hide them behind; the rest needs less data or a "
          "faster network",
          context.each_step(hideable_ns)));
    }
    if (context.result.collectives.matched <
        context.result.collectives.unmatched + context.result.collectives.partial) {
      finding.message += " Some ranks have no trace, so this includes waiting for them.";
      finding.advice =
          "Trace every rank first: one that is late would look just like this. " + finding.advice;
    }
    return {finding};
  }

 private:
  std::map<std::pair<std::optional<GroupRole>, std::string>, Nanos> by_kind_;
  double exposed_ns_ = 0;
  bool is_training_ = false;
  double free_ns_ = 0;  ///< The gain if transfers took no time.
};

}  // namespace

std::unique_ptr<Rule> exposed_comm() {
  return std::make_unique<ExposedCommRule>();
}

}  // namespace dprof::analysis::findings
