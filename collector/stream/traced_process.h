// One process that has attached to the wrapper, as a source of rows.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collector/ring/layout.h"
#include "trace/batch.h"

namespace dprof::collector {

/// A source that dprof leaves to another tool, with the sentence that says so.
struct Conflict {
  std::string source;
  std::string reason;
};

/// An NVTX range that has begun and not ended.
struct OpenNvtxRange {
  LocalTime start;
  std::string name;
  std::string domain;
  ThreadId thread = 0;
};

/// Its memory outlives the process. Identity, Ending and CaptureChange rows are the caller's.
class TracedProcess {
 public:
  /// Maps `memory`, a descriptor that stays the caller's. Throws InputError if it cannot.
  TracedProcess(pid_t pid, int memory, std::string_view variables, std::vector<Conflict> conflicts);
  ~TracedProcess();

  pid_t pid() const;
  /// False once it has ended, reaped or not. After exec, its pid may attach a second time.
  bool alive() const;
  /// Whether it went through exit(), rather than a signal, _exit() or exec.
  bool exited() const;
  /// A launcher's variable (RANK, OMPI_COMM_WORLD_*, PMI_*, SLURM_*…) as the process saw it when it
  /// attached, or when it last created an NCCL communicator.
  std::optional<std::string> variable(std::string_view name) const;

  /// Ranges and operations follow at once, and GPU work when CUPTI is ready.
  void set_level(CaptureLevel level);
  /// Since when it has missed no GPU work. Null until CUPTI is ready, which for a first window has
  /// taken 0.3 s on a busy GPU.
  std::optional<LocalTime> gpu_recorded_since() const;

  /// Appends what was recorded since the last call, with a Heartbeat and OpenRanges about once a
  /// second. Call it every 100 ms or sooner. The batch's texts may be cleared between calls.
  void drain(Batch& batch);
  /// The last drain, after the process has ended or called exec: holds nothing back.
  void finish(Batch& batch);

  ring::PythonThreads python_threads() const;

  /// As of the last drain.
  std::vector<OpenNvtxRange> open_nvtx_ranges() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof::collector
