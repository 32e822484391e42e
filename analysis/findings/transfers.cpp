#include "analysis/findings/transfers.h"

#include <algorithm>

namespace dprof::analysis::findings {

std::vector<Transfer> transfers_of(const Case& job) {
  std::vector<std::uint8_t> uses(job.graph.steps.size());
  for (const std::vector<graph::ExchangeSteps>& exchanges : job.graph.exchanges) {
    for (const graph::ExchangeSteps steps : exchanges) {
      if (steps.transfer != graph::kNoStep) {
        uses[steps.transfer] = std::min(2, uses[steps.transfer] + 1);
      }
    }
  }
  std::vector<Transfer> transfers;
  for (const JointOperation& operation : job.job.operations) {
    const std::span<const EntryRef> members = job.job.members_of(operation);
    Transfer transfer{&operation, &job.job.signature(members.front())};
    const auto measure = [&](EntryRef member) {
      const graph::StepId id = job.graph.steps_of(job.job, member).transfer;
      const Exchange* exchange = job.job.exchange(member);
      if (id == graph::kNoStep || exchange == nullptr || exchange->fused || uses[id] > 1) {
        return false;
      }
      transfer.iteration = job.graph.steps[id].iteration;
      transfer.ns = std::max<double>(transfer.ns, job.graph.steps[id].work_ns);
      return transfer.iteration >= 0;
    };
    if (operation.state == MatchState::kMatched && members.size() > 1 &&
        transfer.signature->bytes > 0 && std::ranges::all_of(members, measure)) {
      transfers.push_back(transfer);
    }
  }
  return transfers;
}

void scale_transfer(const Case& job, const Transfer& transfer, double factor,
                    graph::Scenario& scenario) {
  for (const EntryRef member : job.job.members_of(*transfer.operation)) {
    scenario.scale(job.graph.steps_of(job.job, member).transfer, factor);
  }
}

std::vector<Rank> ranks_in(const Case& job, std::span<const Transfer> transfers) {
  std::vector<bool> takes_part(job.job.ranks.size());
  for (const Transfer& transfer : transfers) {
    for (const EntryRef member : job.job.members_of(*transfer.operation)) {
      takes_part[member.rank] = true;
    }
  }
  std::vector<Rank> ranks;
  for (RankIndex rank = 0; rank < takes_part.size(); ++rank) {
    if (takes_part[rank]) {
      ranks.push_back(job.job.ranks[rank].rank);
    }
  }
  return ranks;
}

}  // namespace dprof::analysis::findings
