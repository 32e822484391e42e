// How much of each rank dprof saw, summed over the windows of a run.
//
// It counts periods: iterations, or whole windows in a run that has none. What happens in only a
// few of them, such as a barrier at start-up, neither shows a fault nor hides one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/model/job.h"

namespace dprof::analysis {

/// Something that a rank does in some periods.
struct Recurrence {
  std::int64_t periods = 0;
  Nanos ns = 0;
  Nanos period_ns = 0;  ///< The length of those periods.

  double share_pct() const {
    return 100 * static_cast<double>(ns) / static_cast<double>(period_ns);
  }
};

struct RankCoverage {
  Rank rank;
  bool has_events = false;  ///< Besides heartbeats.
  bool uses_gpu = false;
  bool has_gpu_work = false;
  std::string gpu_not_collected;
  std::int64_t lost_events = 0;
  std::int64_t launches_without_record = 0;

  std::int64_t iterations = 0;
  std::int64_t periods = 0;
  std::int64_t measured_periods = 0;  ///< With GPU work, or MPI calls for a rank without a GPU.
  std::vector<int> iterations_without_gpu_records;  ///< Although they were captured in full.

  /// Calls in a communicator of one count nowhere.
  std::int64_t calls = 0;
  std::int64_t calls_with_span = 0;
  std::int64_t matched_calls = 0;
  std::int64_t matched_periods = 0;  ///< With a matched call.
  std::int64_t mutual_periods = 0;   ///< With a matched call in which all wait for all.
  std::map<GroupGuess, std::int64_t> guessed_periods;
  /// By the keys of RankSummary::unmatched_communication, in periods where it is long enough to
  /// hide a fault.
  std::map<std::string, Recurrence> unmatched_communication;
  Recurrence unmatched_calls;  ///< The same for calls whose other ends are not known.

  /// Whether something seen in `count` periods is part of the rank's usual work.
  bool recurs(std::int64_t count) const;
  bool is_matched() const { return periods == 0 ? matched_calls > 0 : recurs(matched_periods); }
};

class Coverage {
 public:
  void add(const Job& job);

  const std::vector<RankCoverage>& ranks() const { return ranks_; }
  /// The ranks with events for which `holds` does, ascending.
  template <class Predicate>
  std::vector<Rank> ranks_where(Predicate holds) const {
    std::vector<Rank> chosen;
    for (const RankCoverage& rank : ranks_) {
      if (rank.has_events && holds(rank)) {
        chosen.push_back(rank.rank);
      }
    }
    return chosen;
  }

 private:
  std::vector<RankCoverage> ranks_;
};

}  // namespace dprof::analysis
