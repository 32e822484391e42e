// Operators on the critical path that are far from the GPU's limits. Those with one cause have one
// fix, so they make one finding, which names the operator that gains most.

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>

#include "analysis/findings/kernel_causes.h"
#include "analysis/findings/rule.h"
#include "trace/names.h"
#include "trace/origin.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

/// The gain rests on what a better kernel might reach, and most models have some such operators.
constexpr double kLeastKernelGain = 0.1;
constexpr std::size_t kOperatorsInEvidence = 3;

/// An operator with a cause, on one rank.
struct SlowOperator {
  const OperatorUse* use = nullptr;
  KernelCause cause;
  double on_path_ns = 0;  ///< What its fix takes off nodes of the critical path.
};

/// For each rank, by the operator's key.
using SlowOperators = std::vector<std::unordered_map<StringId, SlowOperator>>;

SlowOperators find_slow_operators(const Job& job) {
  SlowOperators found(job.ranks.size());
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    for (const RowSummary& row : job.ranks[rank].rows) {
      for (const OperatorUse& use : row.operators) {
        if (std::optional<KernelCause> cause = cause_of_inefficiency(use, row)) {
          found[rank][use.key] = {&use, std::move(*cause)};
        }
      }
    }
  }
  return found;
}

std::vector<bool> nodes_on_usual_paths(const WindowContext& window) {
  std::vector<bool> is_on_path(window.graph.nodes.size());
  for (const int period : window.usual_periods()) {
    for (const PathNode& part : window.paths[period]) {
      if (part.node != kNoNode) {
        is_on_path[part.node] = true;
      }
    }
  }
  return is_on_path;
}

/// All of CUTLASS's kernels are called Kernel or Kernel2, and differ in their template's argument.
std::string telling_name(const std::string& kernel) {
  const std::string name = short_kernel_name(kernel);
  const std::size_t first = kernel.find('<') + 1;
  return name.starts_with("Kernel") && first > 0
             ? kernel.substr(first, kernel.find_first_of("<>", first) - first)
             : name;
}

class InefficientKernelRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    SlowOperators slow = find_slow_operators(window.job);
    if (std::ranges::all_of(slow, [](const auto& own) { return own.empty(); })) {
      return;
    }
    const Graph& graph = window.graph;
    const std::vector<bool> is_on_path = nodes_on_usual_paths(window);
    std::map<std::string_view, Fix> fixes;
    for (const KernelTime& time : graph.kernel_times) {
      if (!window.is_usual(graph.nodes[time.node])) {
        continue;
      }
      const RankIndex rank = graph.rank_of(time.node);
      const auto found = slow[rank].find(graph.shapes[time.shape].operator_key);
      if (found == slow[rank].end()) {
        continue;
      }
      SlowOperator& each = found->second;
      const double saved_ns = (1 - each.cause.remaining) * time.ns;
      Fix& fix = fixes[each.cause.reason];
      fix.saved_ns[time.node] += saved_ns;
      fix.on_path_ns += is_on_path[time.node] ? saved_ns : 0;
      each.on_path_ns += is_on_path[time.node] ? saved_ns : 0;
      causes_[each.cause.reason].saved_ns[rank] += saved_ns;
    }
    for (const auto& [reason, fix] : fixes) {
      if (window.is_worth_replay(fix.on_path_ns)) {
        Scenario scenario(graph);
        for (const auto& [node, ns] : fix.saved_ns) {
          scenario.shorten(node, ns);
        }
        causes_[reason].gain_ns += window.gain_beyond_stragglers(scenario);
      }
    }
    keep_operators(window.job, slow);
  }

  std::vector<Finding> finish(const RunContext& context) override {
    std::vector<Finding> all;
    for (const auto& [reason, sums] : causes_) {
      Finding finding{.kind = "inefficient_kernel", .cause = "gpu", .reason = std::string(reason)};
      if (!sums.operators.empty() && context.set_gain(finding, sums.gain_ns, kLeastKernelGain)) {
        describe(context, sums, finding);
        all.push_back(std::move(finding));
      }
    }
    return all;
  }

 private:
  struct Fix {
    std::map<NodeId, double> saved_ns;
    double on_path_ns = 0;
  };

  /// As it was first seen on the critical path.
  struct NamedOperator {
    KernelCause cause;
    std::string origin;
    std::string kernel_name;
    Rank rank;
    double on_path_ns = 0;
  };

  struct CauseSums {
    std::map<StringId, NamedOperator> operators;
    std::map<RankIndex, double> saved_ns;
    double gain_ns = 0;
  };

  void keep_operators(const Job& job, const SlowOperators& slow) {
    // A job whose shapes vary brings new operators in every window.
    constexpr std::size_t kMostKept = 4096;
    for (RankIndex rank = 0; rank < slow.size(); ++rank) {
      for (const auto& [key, each] : slow[rank]) {
        std::map<StringId, NamedOperator>& kept = causes_[each.cause.reason].operators;
        if (each.on_path_ns > 0 && (kept.size() < kMostKept || kept.contains(key))) {
          const NamedOperator named{each.cause, each.use->origin, each.use->kernel_name,
                                    job.ranks[rank].rank};
          kept.try_emplace(key, named).first->second.on_path_ns += each.on_path_ns;
        }
      }
    }
  }

  static void describe(const RunContext& context, const CauseSums& sums, Finding& finding) {
    std::vector<const NamedOperator*> worst;
    worst.reserve(sums.operators.size());
    for (const auto& [key, each] : sums.operators) {
      worst.push_back(&each);
    }
    std::ranges::stable_sort(worst, std::greater(), &NamedOperator::on_path_ns);
    const NamedOperator& first = *worst.front();
    const double most_ns = largest_in(sums.saved_ns).second;
    for (const auto& [rank, ns] : sums.saved_ns) {
      if (2 * ns >= most_ns || context.ranks[rank] == first.rank) {
        finding.ranks.push_back(context.ranks[rank]);
      }
    }
    const Origin origin = Origin::read(first.origin);
    finding.where = {.module = std::string(origin.module),
                     .operator_name = std::string(origin.operator_name)};
    finding.message =
        fmt::format("{} {}, it{} up to {}.", first.cause.account, first.cause.fix,
                    worst.size() == 1
                        ? " saves"
                        : fmt::format(" and {} save", counted(worst.size() - 1, "other operator")),
                    saving(finding));
    finding.advice = first.cause.advice;
    worst.resize(std::min(worst.size(), kOperatorsInEvidence));
    for (const NamedOperator* each : worst) {
      finding.evidence.push_back(fmt::format("on rank {}, {}; its kernel is {}", each->rank.value,
                                             each->cause.measured,
                                             quoted_name(telling_name(each->kernel_name))));
    }
  }

  std::map<std::string_view, CauseSums> causes_;  ///< By reason.
};

}  // namespace

std::unique_ptr<Rule> inefficient_kernel() {
  return std::make_unique<InefficientKernelRule>();
}

}  // namespace dprof::analysis::findings
