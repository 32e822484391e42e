#include "analysis/blame/blame.h"

#include <algorithm>

#include "analysis/blame/balance.h"

namespace dprof::analysis {

const Role& Blame::role_of(RankIndex rank) const {
  return *std::ranges::find_if(
      roles.all, [&](const Role& role) { return std::ranges::binary_search(role, rank); });
}

Excess Blame::excess_of(RankIndex rank, Side side) const {
  Role peers = role_of(rank);
  if (peers.size() == 1 && roles.are_stages) {
    peers = roles.everyone();
  }
  Series ns = own_time.of(rank, side);
  const Series typical = peers.size() == 1 ? Series(ns.size(), lower_median(ns))
                                           : typical_of(own_time.of(peers, side));
  std::ranges::transform(ns, typical, ns.begin(),
                         [](double own, double usual) { return own > usual ? own - usual : 0; });
  return {rank, side, std::move(ns), own_time.typical_rank(peers, side, rank)};
}

void Blame::balance(const Job& job, const Graph& graph, Scenario& scenario) const {
  for (const Role& role : roles.are_stages ? std::vector<Role>{roles.everyone()} : roles.all) {
    for (const Side side : kSides) {
      analysis::balance(job, graph, roles, role, side, scenario);
    }
  }
}

Fix fix_of(std::span<const StragglerGroup> groups, const StragglerGroup* spared) {
  Fix fix;
  for (const StragglerGroup& group : groups) {
    for (const Excess& excess : group.excesses) {
      if (&group != spared) {
        fix.excesses.push_back(&excess);
      }
    }
  }
  return fix;
}

}  // namespace dprof::analysis
