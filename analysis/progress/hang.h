// Finds the ranks at the origin of a hang. If rank 0 waits for rank 1, which waits for rank 2,
// which is in no operation, the answer is rank 2.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/progress/stall.h"

namespace dprof::analysis {

constexpr const char* kFixTheMismatch =
    "Fix the mismatch: the members wait for each other in calls that cannot pair up.";

/// What is known of a rank that others wait for.
struct Absentee {
  std::string last_doing;  ///< A sentence, for one that is in no stall itself.
  std::string advice;
  bool may_wait = false;  ///< For someone unknown, so it is named only if no other rank is.
  std::string departure;  ///< A sentence, for one that is stuck after leaving its usual order.
};

struct Headcount {
  std::size_t ranks = 0;
  std::size_t without_dump = 0;
};

/// "Ranks 0-1 waited 6.00 s in AllReduce (…), which rank 2 never entered."
std::string describe_stall(const Stall& stall);

/// The `hang` finding. One of `stalls` is overdue, and the more telling ones come first.
Finding explain_hang(const std::vector<Stall>& stalls, Headcount job,
                     const std::function<Absentee(Rank)>& absentee);

}  // namespace dprof::analysis
