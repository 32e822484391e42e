// Turns Kineto's events into rows of the event model.
#pragma once

#include <set>
#include <string>

#include "trace/import/kineto/event.h"
#include "trace/import/kineto/process_groups.h"
#include "trace/import/kineto/scopes.h"
#include "trace/import/process_writer.h"

namespace dprof::import::kineto {

class EventConverter {
 public:
  EventConverter(ProcessWriter& writer, ProcessGroups& groups) : writer_(writer), groups_(groups) {}

  /// Returns whether the event's name needed repair.
  bool convert(const Event& event);
  /// Counts what was left out, naming `file`.
  void report_omissions(const std::string& file);

  std::int64_t pid() const { return host_pids_.empty() ? 0 : *host_pids_.begin(); }
  bool has_several_processes() const { return host_pids_.size() > 1; }
  bool has_gpu_work() const { return has_gpu_work_; }
  /// That of the first event that was left out for it.
  std::optional<std::string> unknown_category() const {
    return unknown_events_ > 0 ? std::optional(unknown_category_) : std::nullopt;
  }
  /// Whether the times count from 1970 rather than from a base.
  bool has_epoch_times() const { return epoch_times_ > 0; }

 private:
  ProcessWriter::Name name_of(const Event& event, ProcessWriter::NameUse use);
  ThreadId host_thread(const Event& event);
  void add_range(const Event& event, LocalInterval interval);
  void add_request(const Event& event, const Range& range);
  void add_call(const Event& event, LocalInterval interval);
  void add_kernel(const Event& event, LocalInterval interval);
  void add_memory_operation(const Event& event, LocalInterval interval);
  void add_memory_reading(const Event& event);
  void add_sync(const Event& event);
  void add_thread_name(const Event& event);

  ProcessWriter& writer_;
  ProcessGroups& groups_;
  ScopeReader scopes_;
  bool repaired_ = false;
  bool has_gpu_work_ = false;
  std::int64_t epoch_times_ = 0;  ///< Events that have one, less those that have not.

  std::string last_pid_;
  std::string last_tid_;
  ThreadId last_thread_ = 0;
  std::set<std::int64_t> host_pids_;
  std::int64_t unknown_events_ = 0;
  std::string unknown_category_;
};

}  // namespace dprof::import::kineto
