// One process below the wrapper, from its rings and CPU samples to its stream of chunks.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/host/cpu_sampler.h"
#include "collector/host/python_sampler.h"
#include "collector/stream/traced_process.h"
#include "launch/wrap/capture/trigger.h"
#include "launch/wrap/capture/window_filter.h"
#include "launch/wrap/chunk_stream.h"
#include "launch/wrap/exit_watch.h"
#include "launch/wrap/gpu_counters.h"
#include "launch/wrap/hook_notes.h"
#include "launch/wrap/options.h"
#include "launch/wrap/roles.h"

namespace dprof::launch {

class RecordedProcess {
 public:
  /// It is at the level of `options.tracing` from `since`, until it is told another.
  RecordedProcess(pid_t pid, std::vector<pid_t> ancestors, const WrapOptions& options,
                  LocalTime since, transport::Sender& sender);

  /// The command itself is known before it has rings, and may never have any.
  void attach(std::unique_ptr<collector::TracedProcess> rings);
  bool is_attached() const { return rings_ != nullptr; }
  pid_t pid() const { return traits_.pid; }

  void set_level(CaptureLevel level, LocalTime now);
  /// `may_stand_in` is for the command, while it may yet have to stand in for a rank.
  void drain(bool may_stand_in);
  /// Drains for the last time. `ending` is null if the process outlives the recording.
  void finish(std::optional<Ending> ending);
  /// How a process that is not the wrapper's child ended; null while it lives.
  std::optional<Ending> find_ending(LocalTime now) const;
  bool is_finished() const { return is_finished_; }

  /// The rows that wait to be sent.
  const Batch& rows() const { return rows_; }
  /// Learns from them what the process does. Returns whether its role may have changed.
  bool study();
  const ProcessTraits& traits() const { return traits_; }
  /// For a process of Ray's, whose variables give neither its rank nor its attempt.
  void place(const std::optional<Placement>& placement, int attempt);
  /// Nothing is sent until the process has a role, and nothing at all if it never gets one.
  void assume(const Role& role);
  const std::optional<Role>& role() const { return role_; }
  bool is_rank() const { return role_ && role_->role == ProcessRole::kRank; }

  /// Looks in the waiting rows for what opens a capture, and returns the steps that have ended.
  std::vector<LocalInterval> watch(LocalTime now);
  const CaptureTrigger& trigger() const { return trigger_; }
  /// With -c or --iterations, only what lies in the windows of `governing` is sent.
  void send(const CaptureTrigger& governing, LocalTime now);

 private:
  bool is_capturing_detail() const;
  void note_opening();
  void sample_python(bool may_stand_in);
  void note_worker(int restarts);
  Variables variables() const;

  const WrapOptions& options_;
  std::string program_;
  ProcessTraits traits_;
  LocalTime first_seen_;
  std::optional<pid_t> worker_;  ///< The one of torchrun's that it is, or is below.
  std::optional<int> restarts_;
  std::optional<ExitWatch> exit_;
  std::optional<Role> role_;
  std::unique_ptr<collector::TracedProcess> rings_;
  std::optional<collector::CpuSampler> cpu_;
  std::optional<collector::PythonSampler> python_;
  std::optional<GpuCounters> gpu_counters_;
  CaptureLevel level_;
  std::optional<LocalTime> opening_since_;  ///< Of a window that the GPU has yet to follow.
  CaptureTrigger trigger_;
  WindowFilter filter_;
  StepFinder steps_;
  HookNotes notes_;
  Batch rows_;
  ChunkStream stream_;
  bool is_finished_ = false;
  std::optional<Ending> ending_;
};

/// The Ending for a status from waitpid.
Ending ending_of(int wait_status, LocalTime time);

}  // namespace dprof::launch
