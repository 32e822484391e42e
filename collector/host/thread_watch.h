// Follows what one thread of another process is doing, as ThreadState rows.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "collector/host/perf_stream.h"
#include "trace/batch.h"

namespace dprof::collector {

/// From /proc/PID/task/TID/stat.
struct ThreadStatus {
  std::string name;
  char state = 'R';
  bool has_used_cpu = false;
};

/// Null once the thread has ended.
std::optional<ThreadStatus> read_thread_status(pid_t process, pid_t thread);

/// Whether a thread runs or why it blocks, but not whether it has a core. Null once it has ended.
std::optional<ThreadActivity> read_thread_activity(pid_t process, pid_t thread);

class ThreadWatch {
 public:
  ThreadWatch(pid_t process, pid_t thread, Batch& rows);

  /// With perf: a context switch, which is exact but does not say why a thread blocked.
  void take(const PerfRecord& record);
  /// With perf, every few milliseconds: asks /proc why.
  void explain_block(LocalTime now);
  /// Without perf, every few milliseconds: shares the time since the last call out by the
  /// scheduler's totals and the thread's present state.
  void poll(LocalTime now);
  /// Writes the current state up to `now`.
  void flush(LocalTime now);

 private:
  void change(LocalTime time, std::optional<ThreadActivity> activity);
  std::optional<ThreadActivity> ask_proc() const { return read_thread_activity(process_, thread_); }

  pid_t process_;
  pid_t thread_;
  Batch& rows_;
  std::optional<ThreadActivity> activity_;
  LocalTime since_;

  bool block_explained_ = true;
  ThreadActivity last_explanation_ = ThreadActivity::kSleeping;
  LocalTime explained_at_;

  std::optional<LocalTime> polled_at_;
  Nanos ran_ns_ = 0;
  Nanos queued_ns_ = 0;
};

}  // namespace dprof::collector
