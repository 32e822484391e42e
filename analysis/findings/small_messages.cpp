// Many operations so small that each costs its latency and little else.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/anti_pattern.h"
#include "analysis/findings/transfers.h"
#include "analysis/model/running_median.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

/// At 25 GB/s this takes 10 µs, which is about what a collective costs before it moves a byte.
constexpr std::int64_t kSmallBytes = 256 << 10;
/// A few small ones, for a loss or a norm, are part of any step.
constexpr double kManyMessages = 16;

/// Drops each message whose data is computed from what the rank's previous one brought, as in
/// tensor parallelism or a solver's dot products. Such messages cannot be sent as one.
void keep_independent(const Job& job, const Graph& graph, std::vector<Transfer>& small) {
  // For each node, the last of these transfers among its inputs, and the last that some computing
  // among them used. 0 is none: no transfer is the first node.
  std::vector<NodeId> follows(graph.first_node.back());
  std::vector<NodeId> computed_from(follows.size());
  for (const Transfer& transfer : small) {
    for (const CallRef member : job.participants_of(*transfer.collective)) {
      const NodeId id = graph.nodes_of(job, member).transfer;
      follows[id] = id;
    }
  }
  std::vector<bool> is_dependent(follows.size());
  for (RankIndex rank = 0; rank < graph.rank_count() && !small.empty(); ++rank) {
    NodeId previous = 0;
    for (NodeId id = graph.first_node[rank]; id < graph.first_node[rank + 1]; ++id) {
      const Node& node = graph.nodes[id];
      const bool is_small = follows[id] == id;
      const NodeId own_cause = node.kind == NodeKind::kTransfer ? kNoNode : node.cause;
      for (const NodeId input : {node.after, node.host, own_cause}) {
        if (input != kNoNode) {
          follows[id] = std::max(follows[id], follows[input]);
          computed_from[id] = std::max(computed_from[id], computed_from[input]);
        }
      }
      // Without a GPU, a host computes if it works for longer than the message took.
      if (node.kind == NodeKind::kCompute ||
          (node.kind == NodeKind::kHost && !job.ranks[rank].has_gpu() &&
           node.work_ns > graph.nodes[follows[id]].work_ns)) {
        computed_from[id] = follows[id];
      }
      if (is_small) {
        is_dependent[id] = previous != 0 && computed_from[id] >= previous;
        previous = id;
      }
    }
  }
  std::erase_if(small, [&](const Transfer& transfer) {
    return std::ranges::all_of(job.participants_of(*transfer.collective), [&](CallRef member) {
      return is_dependent[graph.nodes_of(job, member).transfer];
    });
  });
}

/// Buckets hold the gradients, and so most of what is reduced. Small all-reduces beside larger ones
/// are something else, such as the statistics of batch norm.
bool are_gradient_buckets(const WindowContext& window, const std::vector<Transfer>& all,
                          const std::vector<Transfer>& small) {
  const auto reduced_bytes = [](const std::vector<Transfer>& transfers) {
    double bytes = 0;
    for (const Transfer& each : transfers) {
      bytes += each.signature->function == Function::kAllReduce
                   ? static_cast<double>(each.signature->bytes)
                   : 0;
    }
    return bytes;
  };
  return 2 * reduced_bytes(small) > reduced_bytes(all) && is_training(window.graph);
}

class SmallMessagesRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    std::vector<Transfer> all = transfers_of(window.job, window.graph);
    std::erase_if(all, [&](const Transfer& each) { return !window.is_usual(each.period); });
    std::vector<Transfer> small = all;
    // Each layer needs the reduction of the one before, and each stage the microbatch.
    std::erase_if(small, [&](const Transfer& each) {
      const std::optional<GroupRole> role = window.job.groups.at(each.signature->communicator).role;
      return each.signature->bytes >= kSmallBytes || (role && role != GroupRole::kData);
    });
    keep_independent(window.job, window.graph, small);
    reduces_gradients_ = reduces_gradients_ || are_gradient_buckets(window, all, small);
    std::vector<Spending> here(window.job.ranks.size());
    by_rank_.resize(here.size());
    for (const Transfer& transfer : small) {
      sizes_.add(static_cast<double>(transfer.signature->bytes));
      for (const CallRef member : window.job.participants_of(*transfer.collective)) {
        for (Spending* spending : {&here[member.rank], &by_rank_[member.rank]}) {
          spending->count += 1;
          spending->ns += transfer.ns;
        }
      }
    }
    add_ranks(window.job, small, ranks_);
    const Spending most = std::ranges::max(here, {}, &Spending::ns);
    const double each_step = most.count / window.bases.steps(window.bases.usual());
    if (each_step < kManyMessages || !window.is_worth_replay(most.ns)) {
      return;
    }
    // Fused, each keeps its share of one latency, and at the least the share that its bytes take.
    Scenario scenario(window.graph);
    for (const Transfer& transfer : small) {
      const auto bytes = static_cast<double>(transfer.signature->bytes);
      scale_transfer(window.job, window.graph, transfer,
                     std::max(1 / each_step, bytes / (bytes + kSmallBytes)), scenario);
    }
    gain_ns_ += window.usual_gain(scenario);
  }

  std::vector<Finding> finish(const RunContext& context) override {
    const Spending most = std::ranges::max(by_rank_, {}, &Spending::ns);
    Finding finding{
        .kind = "small_messages",
        .ranks = {ranks_.begin(), ranks_.end()},
        .advice = fmt::format(
            "Send fewer, larger messages: {}pack small buffers into one, or group the "
            "calls.",
            reduces_gradients_ ? "raise the bucket size (bucket_cap_mb in DDP), " : "")};
    if (context.per_step(most.count) < kManyMessages || !context.set_gain(finding, gain_ns_)) {
      return {};
    }
    finding.message =
        fmt::format("A rank exchanges {}, typically of {}; fusing them saves {}.",
                    context.each_step(most.count, "small messages"),
                    format_bytes(static_cast<std::int64_t>(sizes_.lower())), saving(finding));
    finding.evidence = {fmt::format("they transfer for {}, or {} each", context.each_step(most.ns),
                                    duration(most.ns / most.count))};
    return {finding};
  }

 private:
  std::vector<Spending> by_rank_;
  std::set<Rank> ranks_;
  RunningMedian sizes_;
  bool reduces_gradients_ = false;
  double gain_ns_ = 0;
};

}  // namespace

std::unique_ptr<Rule> small_messages() {
  return std::make_unique<SmallMessagesRule>();
}

}  // namespace dprof::analysis::findings
