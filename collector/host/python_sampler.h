// Samples the Python stack of a rank from outside it, without root, whether it runs or blocks.
//
// The work is done on a thread of its own. The process is never stopped, signalled or traced, and
// its interpreter's lock is never taken.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "collector/ring/layout.h"
#include "trace/batch.h"

namespace dprof::collector {

class PythonSampler {
 public:
  PythonSampler(pid_t pid, int frequency_hz);
  PythonSampler(const PythonSampler&) = delete;
  PythonSampler& operator=(const PythonSampler&) = delete;
  ~PythonSampler();

  /// From now on, samples the last of these that lives. With none, it rests.
  void follow(const ring::PythonThreads& threads);
  /// Appends the samples since the last call, or a SourceStatus that says why there are none.
  void poll(Batch& batch);

 private:
  void sample(pid_t pid, Nanos period_ns);
  void give_up(std::string_view reason);

  std::mutex mutex_;
  std::condition_variable changed_;
  ring::PythonThreads threads_;
  Batch rows_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace dprof::collector
