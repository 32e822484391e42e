#include "analysis/blame/expert_load.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/match/all_to_all.h"

namespace dprof::analysis {
namespace {

/// Tokens may come back in another type, so only the shares count.
bool have_same_shares(const std::vector<double>& a, const std::vector<double>& b) {
  constexpr double kRoundingError = 0.001;
  const double scale = std::reduce(a.begin(), a.end()) / std::reduce(b.begin(), b.end());
  return std::ranges::equal(a, b, [&](double own, double other) {
    return std::abs(own - scale * other) <= kRoundingError * own;
  });
}

bool sends_back(const Exchanged& later, const Exchanged& dispatch) {
  return have_same_shares(later.sent, dispatch.received) &&
         have_same_shares(later.received, dispatch.sent);
}

}  // namespace

std::map<RankIndex, double> expert_loads(const Job& job, int period) {
  std::map<CommunicatorId, std::vector<Exchanged>> dispatches;
  std::map<RankIndex, std::pair<double, double>> own_and_mean;
  // The collectives of one group come in the order of its first member's calls.
  for (const Collective& collective : job.collectives) {
    const std::span<const CallRef> members = job.participants_of(collective);
    if (!moves_tokens(job, collective)) {
      continue;
    }
    const HostIteration* iteration =
        job.ranks[members.front().rank].iteration_at(job.call(members.front()).time);
    if (iteration == nullptr || job.period_of(iteration->index) != period) {
      continue;
    }
    std::optional<Exchanged> bytes = bytes_exchanged(job, collective);
    std::vector<Exchanged>& earlier = dispatches[job.signature(members.front()).communicator];
    if (!bytes || std::ranges::any_of(earlier, [&](const Exchanged& dispatch) {
          return sends_back(*bytes, dispatch);
        })) {
      continue;
    }
    const double mean = std::reduce(bytes->received.begin(), bytes->received.end()) /
                        static_cast<double>(members.size());
    for (std::size_t place = 0; place < members.size(); ++place) {
      own_and_mean[members[place].rank].first += bytes->received[place];
      own_and_mean[members[place].rank].second += mean;
    }
    earlier.push_back(std::move(*bytes));
  }
  std::map<RankIndex, double> loads;
  for (const auto& [rank, bytes] : own_and_mean) {
    if (bytes.second > 0) {
      loads[rank] = bytes.first / bytes.second;
    }
  }
  return loads;
}

}  // namespace dprof::analysis
