#include "analysis/progress/departure.h"

#include <map>
#include <set>

namespace dprof::analysis {
namespace {

/// An order that was kept once may have been chance, or start-up.
constexpr int kFewestRounds = 2;

/// What has followed the calls from one site.
struct Successors {
  std::set<CallSite> sites;
  std::size_t latest = 0;
  int rounds = 0;
};

}  // namespace

std::optional<Departure> find_departure(std::span<const CallSite> calls) {
  std::map<CallSite, Successors> successors;
  std::optional<Departure> departure;
  CallSite fork;
  for (std::size_t i = 1; i < calls.size(); ++i) {
    const CallSite& previous = calls[i - 1];
    Successors& known = successors[previous];
    if (known.sites.insert(calls[i]).second && known.rounds >= kFewestRounds) {
      departure = {i, known.latest};
      fork = previous;
    } else if (previous == fork) {
      // It went round its loop, so the job had survived that departure.
      departure.reset();
    }
    known.latest = i;
    ++known.rounds;
  }
  return departure;
}

}  // namespace dprof::analysis
