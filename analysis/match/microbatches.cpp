#include "analysis/match/microbatches.h"

#include <algorithm>
#include <map>
#include <set>

#include "trace/median.h"

namespace dprof::analysis {
namespace {

/// How often a rank hands activations to a stage in a usual step. Masks and shapes are far smaller,
/// and tensors that go in one kernel count once.
int usual_sends(const Job& job, RankIndex from, const Role& to) {
  constexpr std::int64_t kSmallerBy = 16;
  const RankSummary& rank = job.ranks[from];
  std::map<const HostIteration*, std::vector<const Call*>> by_iteration;
  for (const Call& call : rank.calls) {
    const CallRef receiver = job.participants_of(job.collectives[call.collective]).back();
    if (rank.signature_of(call).function == Function::kSend &&
        std::ranges::binary_search(to, receiver.rank)) {
      by_iteration[rank.iteration_at(call.time)].push_back(&call);
    }
  }
  std::vector<Nanos> counts;
  for (const HostIteration& iteration : rank.iterations) {
    const std::vector<const Call*>& sends = by_iteration[&iteration];
    std::int64_t largest = 0;
    for (const Call* send : sends) {
      largest = std::max(largest, rank.signature_of(*send).bytes);
    }
    std::set<LocalTime> launches;
    for (const Call* send : sends) {
      const std::int64_t bytes = rank.signature_of(*send).bytes;
      if (bytes == kUnknown || bytes >= largest / kSmallerBy) {
        launches.insert(send->time);
      }
    }
    counts.push_back(std::ssize(launches));
  }
  return static_cast<int>(median(std::move(counts)).value_or(0));
}

}  // namespace

std::optional<int> count_microbatches(const Job& job, const Roles& roles) {
  if (!roles.are_stages) {
    return std::nullopt;
  }
  const std::vector<Role>& stages = roles.all;
  // With an interleaved schedule, a microbatch comes round from the last stage for each further
  // chunk of the model. In a pipeline of two, that looks like its gradient.
  const int come_round =
      stages.size() > 2 ? usual_sends(job, stages.back().front(), stages.front()) : 0;
  const int sent = usual_sends(job, stages.front().front(), stages[1]);
  // A last stage that sends as many is handing results back, as in serving.
  const int count = come_round < sent ? sent - come_round : sent;
  return count > 0 ? std::optional(count) : std::nullopt;
}

}  // namespace dprof::analysis
