#include "analysis/replay/what_if.h"

#include <fmt/format.h>

#include <charconv>

#include "analysis/match/microbatches.h"
#include "analysis/replay/price.h"
#include "trace/errors.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

constexpr std::string_view kBalance = "balance";

[[noreturn]] void refuse(std::string_view change, std::string_view reason) {
  throw UsageError(fmt::format("--what-if {}: {}", printable(change), reason));
}

/// The share of its time that work keeps when it is "2x" as fast.
double remaining_share(std::string_view change, std::string_view text) {
  constexpr double kSlowest = 0.001;
  text.remove_suffix(text.ends_with('x') ? 1 : 0);
  double speedup = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), speedup);
  if (error != std::errc() || end != text.data() + text.size() || !(speedup >= kSlowest)) {
    refuse(change, "give a speed-up such as 2x or 0.5x");
  }
  return 1 / speedup;
}

}  // namespace

WhatIf::Change WhatIf::parse(std::string_view text, const std::vector<Rank>& ranks) {
  constexpr std::string_view kKernel = "kernel:";
  const std::size_t equals = text.rfind('=');
  const std::string_view subject = equals == std::string_view::npos ? "" : text.substr(0, equals);
  const std::string_view value = text.substr(equals + 1);
  Change change{std::string(text)};
  if (text == kBalance) {
    change.balances = true;
    return change;
  }
  if (subject == "microbatches") {
    const auto [end, error] = std::from_chars(value.begin(), value.end(), change.microbatches);
    if (error != std::errc() || end != value.end() || change.microbatches < 1) {
      refuse(text, "give their number in a step, such as 16");
    }
    return change;
  }
  if (subject == "rank" && !value.empty()) {
    const NumberSet& named = change.ranks.emplace(NumberSet::parse(value, "--what-if"));
    if (std::ranges::none_of(ranks, [&](Rank rank) { return named.contains(rank.value); })) {
      refuse(text, fmt::format("the run has ranks {}", format_ranks(ranks)));
    }
    return change;
  }
  if (subject.starts_with(kKernel) && subject != kKernel) {
    change.kernel = subject.substr(kKernel.size());
  } else if (subject == "comm" || subject == "gpu") {
    change.kind = subject == "comm" ? NodeKind::kTransfer : NodeKind::kCompute;
  } else if (subject != "host") {
    refuse(text,
           "ask rank=RANKS, balance, microbatches=N, comm=2x, gpu=2x, host=2x or kernel:NAME=2x, "
           "joined by +");
  }
  change.remaining = remaining_share(text, value);
  return change;
}

WhatIf::WhatIf(std::string question, const std::vector<Rank>& ranks)
    : question_(std::move(question)) {
  for (std::size_t start = 0; start <= question_.size();) {
    // A "+" before the "=" is part of a kernel's name.
    const bool has_value = !std::string_view(question_).substr(start).starts_with(kBalance);
    const std::size_t end = std::min(
        question_.find('+', has_value ? question_.find('=', start) : start), question_.size());
    changes_.push_back(parse(std::string_view(question_).substr(start, end - start), ranks));
    start = end + 1;
  }
}

void WhatIf::add(const Job& job, const Graph& graph, const Replay& replay, std::size_t first_period,
                 const PeerChanges& peers) {
  Scenario scenario(graph);
  double bubble_removed = 0;
  for (Change& change : changes_) {
    if (change.microbatches > 0) {
      if (peers.microbatches) {
        change.has_applied = true;
        bubble_removed = share_of_bubble_removed(*peers.microbatches, change.microbatches);
      }
    } else if (change.balances) {
      peers.balance(scenario);
    } else if (change.ranks) {
      for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
        if (change.ranks->contains(job.ranks[rank].rank.value)) {
          peers.remove_excess(rank, scenario);
        }
      }
    } else if (!change.kernel.empty()) {
      change.has_applied =
          scenario.scale_kernels(change.kernel, change.remaining) || change.has_applied;
    } else {
      scenario.scale_if(change.remaining,
                        [&](const Node& node) { return node.kind == change.kind; });
    }
  }
  gain_by_period_.resize(first_period);
  std::ranges::copy(replay.gain_by_period(scenario), std::back_inserter(gain_by_period_));
  for (std::size_t period = 0; period < std::min(peers.shrinkable_ns.size(), graph.periods.size());
       ++period) {
    gain_by_period_[first_period + period] +=
        static_cast<float>(bubble_removed * peers.shrinkable_ns[period]);
  }
}

WhatIfAnswer WhatIf::answer(const Bases& run) const {
  for (const Change& change : changes_) {
    if (!change.kernel.empty() && !change.has_applied) {
      refuse(change.text,
             "no compute kernel has that in its name; "
             "`dprof stats --report cuda_gpu_kern_sum` lists them");
    }
    if (change.microbatches > 0 && !change.has_applied) {
      refuse(change.text, "the run shows no pipeline whose microbatches can be counted");
    }
  }
  // A rank that is late now and then makes those steps slow, so its gain is not in the steady ones.
  const bool is_of_ranks = std::ranges::any_of(
      changes_, [](const Change& change) { return change.ranks || change.balances; });
  const Gain gain = run.sum(gain_by_period_);
  return {
      price(run, gain, is_of_ranks ? Basis::kSettled : Basis::kSteady), question_,
      std::ranges::any_of(changes_, [](const Change& change) { return change.microbatches > 0; })};
}

}  // namespace dprof::analysis
