// What a rank's kernels took in one iteration, to compare it with a peer.
#pragma once

#include <map>
#include <string>

#include "analysis/graph/graph.h"

namespace dprof::analysis {

struct KernelUse {
  std::int64_t count = 0;
  Nanos ns = 0;
  double longest_mean_ns = 0;
  Kernel longest;         ///< Of the shape whose launches take longest.
  std::string full_name;  ///< Of the longest.
};

/// The compute kernels of one rank's iteration, by short name.
using KernelProfile = std::map<std::string, KernelUse>;

// Without an iteration, these are of all the graph's periods.
std::vector<KernelTime> kernel_times_of(const Graph& graph, RankIndex rank,
                                        std::optional<int> iteration);
KernelProfile kernel_profile(const Graph& graph, RankIndex rank, std::optional<int> iteration);
/// The same by operator and shapes, with a count of calls. A library picks other kernels for the
/// same work on a GPU with fewer multiprocessors.
KernelProfile operator_profile(const Graph& graph, RankIndex rank, std::optional<int> iteration);

/// What the launches that two profiles have in common take in each.
struct SameWork {
  double own_ns = 0;
  double peer_ns = 0;
};

SameWork same_work(const KernelProfile& own, const KernelProfile& peer);
/// Whether a profile is slower than a peer's mostly because the same launches take longer, and not
/// because it has more work to do.
bool same_work_is_slower(const KernelProfile& own, const KernelProfile& peer);
/// The time that a profile has over a peer's in launches of a name or shape that the peer lacks.
double foreign_kernel_ns(const KernelProfile& own, const KernelProfile& peer);
std::int64_t launches_in(const KernelProfile& profile);
double time_in(const KernelProfile& profile);

}  // namespace dprof::analysis
