#include "analysis/findings/uneven_work.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "analysis/blame/expert_load.h"
#include "analysis/model/reason.h"

namespace dprof::analysis::findings {
namespace {

/// A larger batch or a slower GPU stretches all kernels alike. Attention grows with the square of a
/// sequence's length, and so by at least this factor more than the rest.
constexpr double kAttentionOutgrows = 1.15;

std::optional<UnevenWork> skewed_router(const Job& job, int period, RankIndex rank) {
  const std::map<RankIndex, double> loads = expert_loads(job, period);
  const auto load = loads.find(rank);
  if (load == loads.end() || load->second < kSkewedLoad) {
    return std::nullopt;
  }
  return UnevenWork{
      "The router is skewed", "an even router",
      fmt::format("rank {}'s experts get {:.1f} times the mean number of tokens",
                  job.ranks[rank].rank.value, load->second),
      "Balance the router with an auxiliary loss, a bias for each expert or a capacity limit, or "
      "place the popular experts on different ranks. The GPUs are not at fault."};
}

bool is_attention(std::string name) {
  constexpr std::array<std::string_view, 5> kMarks{"flash_", "fmha", "attention", "attn", "sdpa"};
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::any_of(
      kMarks, [&](std::string_view mark) { return name.find(mark) != std::string::npos; });
}

/// The time in attention, and that in all other kernels.
std::pair<double, double> attention_and_rest(const KernelProfile& profile) {
  std::pair<double, double> ns;
  for (const auto& [name, use] : profile) {
    (is_attention(use.full_name) ? ns.first : ns.second) += static_cast<double>(use.ns);
  }
  return ns;
}

std::optional<UnevenWork> uneven_sequences(const Job& job, const Graph& graph, int period,
                                           RankIndex rank, RankIndex peer) {
  const auto [own_ns, own_rest_ns] = attention_and_rest(kernel_profile(graph, rank, period));
  const auto [peer_ns, peer_rest_ns] = attention_and_rest(kernel_profile(graph, peer, period));
  const double rest_growth = peer_rest_ns > 0 ? std::max(1.0, own_rest_ns / peer_rest_ns) : 1;
  if (peer_ns <= 0 || own_ns < kAttentionOutgrows * rest_growth * peer_ns) {
    return std::nullopt;
  }
  return UnevenWork{
      "The ranks' sequences differ in length", "packing them evenly",
      fmt::format("attention takes {} on rank {} and {} on rank {}, which is {:.1f} times as long, "
                  "against {:.1f} times for the other kernels",
                  duration(own_ns), job.ranks[rank].rank.value, duration(peer_ns),
                  job.ranks[peer].rank.value, own_ns / peer_ns, rest_growth),
      "Pack or deal out each step's sequences so that every rank gets the same sum of squared "
      "lengths, or batch sequences of like length across all ranks."};
}

}  // namespace

std::optional<UnevenWork> find_uneven_work(const Job& job, const Graph& graph, int period,
                                           RankIndex rank, std::optional<RankIndex> peer) {
  const std::optional<UnevenWork> router = skewed_router(job, period, rank);
  return router || !peer ? router : uneven_sequences(job, graph, period, rank, *peer);
}

void blame_the_router(const RunContext& context, const StragglerGroup& group,
                      const Example& example, Finding& finding) {
  const Excess& excess = example.excess;
  const std::optional<UnevenWork> router =
      skewed_router(example.window.job, example.period, excess.rank);
  if (!router || (excess.side == Side::kHost && context.blame.has_gpu[excess.rank])) {
    return;
  }
  const Gain gain = group.spread_gain.value_or(group.gain);
  context.set_gain(finding, gain, group.basis());
  finding.message = fmt::format("{}: {}, so it is {} late; {} saves {}{}.", router->cause,
                                router->evidence, duration(excess.ns[example.period]), router->fix,
                                group.spread_gain ? "" : "up to ", saving(finding));
  finding.advice = router->advice;
  finding.reason = reason::kMoreWork;
}

}  // namespace dprof::analysis::findings
