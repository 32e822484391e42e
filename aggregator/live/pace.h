// Limits a recurring task to a share of one core, because the aggregator shares its host with
// ranks.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

#include "trace/types.h"

namespace dprof::aggregator {

/// Spaces out a piece of work so that it takes no more than one part in `parts` of a core.
class Pace {
 public:
  Pace(std::chrono::milliseconds shortest, int parts) : shortest_(shortest), parts_(parts) {}

  void postpone(Nanos length) { next_ = Clock::now() + std::chrono::nanoseconds(length); }
  bool is_due() const { return Clock::now() >= next_; }

  template <class Work>
  void run(Work work) {
    const auto start = Clock::now();
    const auto cpu_before = thread_cpu_time();
    next_ = start + shortest_;
    work();
    next_ = std::max(next_, start + parts_ * (thread_cpu_time() - cpu_before));
  }

 private:
  using Clock = std::chrono::steady_clock;

  static Clock::duration thread_cpu_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  Clock::duration shortest_;
  int parts_;
  Clock::time_point next_;
};

}  // namespace dprof::aggregator
