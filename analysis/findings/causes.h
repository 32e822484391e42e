// Why time is lost and where in the program, for every rule that finds a rank or a step to be late.
#pragma once

#include "analysis/findings/rule.h"
#include "analysis/host/gpu_work.h"
#include "analysis/host/places.h"

namespace dprof::analysis::findings {

/// For how long a GPU idles in all usual periods: the mean over the GPUs.
double total_idle_ns(const RunContext& context);

AlignedInterval interval_of(const Node& node);
/// A rank's host in these ascending periods, waits included. It may run ahead of the periods.
Stretches host_stretches(const Graph& graph, RankIndex rank, const std::vector<int>& periods);

CodeProfile code_profile(const RunContext& context, const Window& window, RankIndex rank,
                         const Stretches& within);
ModelCalls model_calls(const RunContext& context, const Window& window, RankIndex rank, int period);
GpuWorkload gpu_workload(const RunContext& context, const Window& window, RankIndex rank,
                         int period);

/// What is known of some time on a host.
struct HostEvidence {
  const Place* place = nullptr;
  std::string_view range;  ///< That holds most of it.
  bool evaluates = false;  ///< The model is evaluated there, and is usually not.
};

/// One of `model/reason.h`, or "".
std::string_view reason_for_host_time(const HostEvidence& evidence);

/// "data.py:88, in `decode`, takes 31 ms there and 2 ms on rank 0. It is computing, not waiting."
/// The times are divided by `steps`.
std::string describe_time(const Place& place, double steps, std::string_view other,
                          bool with_activity);
/// Adds all places but the first as evidence, and before any other.
void add_other_places(const std::vector<Place>& places, double steps, std::string_view other,
                      Finding& finding);

/// For a reason; "" if nothing fits. `place` may be null.
std::string advice_on(std::string_view why, const Place* place);

/// The moments at which a rule saw something on the hosts, kept to find its line at the end.
class Sightings {
 public:
  void add(const WindowContext& window, RankIndex rank, AlignedInterval interval);
  /// Null unless one line holds a good part of that time.
  std::optional<Place> busiest_place(const RunContext& context) const;

 private:
  clocksync::ClockModel clocks_;
  std::map<Rank, Stretches> by_rank_;
  Nanos kept_ns_ = 0;
  std::size_t kept_ = 0;
};

}  // namespace dprof::analysis::findings
