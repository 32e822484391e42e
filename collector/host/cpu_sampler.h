// Samples the call stacks and thread states of one process from outside it, without root.
//
// The work is done on a thread of its own, with all signals blocked. The process is never stopped,
// signalled or traced.
#pragma once

#include <sys/types.h>

#include <memory>

#include "trace/batch.h"

namespace dprof::collector {

struct CpuOptions {
  bool stacks = false;         ///< --sample
  bool thread_states = false;  ///< --cpuctxsw
  int frequency_hz = 500;      ///< --sampling-frequency

  static constexpr int kLowestHz = 10;
  static constexpr int kHighestHz = 8000;

  bool any() const { return stacks || thread_states; }
};

class CpuSampler {
 public:
  /// Follows all threads of `pid`, but not its children. What the kernel refuses becomes a
  /// SourceStatus row.
  CpuSampler(pid_t pid, const CpuOptions& options);
  CpuSampler(const CpuSampler&) = delete;
  CpuSampler& operator=(const CpuSampler&) = delete;
  ~CpuSampler();

  /// Appends the samples, states, thread names, source statuses and quality counts gathered since
  /// the last call. Does not wait. The rows belong to the sampled process.
  void poll(Batch& batch);
  /// Pauses or resumes, for capture windows. It starts enabled.
  void enable(bool enabled);
  /// Stops, then polls. The process may already be gone.
  void finish(Batch& batch);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof::collector
