// Where the CPUs' time went: the tables of stack samples and thread states behind `dprof stats`.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "trace/run.h"
#include "trace/units.h"

namespace dprof::analysis {

struct FunctionSamples {
  std::string function;
  std::int64_t self = 0;   ///< Samples in the function itself. These sum to all samples.
  std::int64_t total = 0;  ///< Samples in it or in anything that it called.
};

/// Over the chosen ranks and their helpers, by `self` and then `total`, descending.
std::vector<FunctionSamples> sum_cpu_samples(const Run& run, const NumberSet& ranks = {});

struct ThreadTimes {
  Rank rank;
  ThreadId thread = 0;
  std::string name;
  std::array<Nanos, 5> ns{};  ///< Indexed by ThreadActivity.
};

/// By rank and thread.
std::vector<ThreadTimes> sum_thread_states(const Run& run, const NumberSet& ranks = {});

}  // namespace dprof::analysis
