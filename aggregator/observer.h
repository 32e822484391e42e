// Watches one job while it runs. Each observer has a thread of its own, so it may take its time.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trace/types.h"
#include "transport/job.h"

namespace dprof::aggregator {

struct JobState {
  /// The processes whose wrapper is connected and has been heard from lately, ascending.
  std::vector<ProcessId> connected;
  /// Event segments closed since the last update, oldest first.
  std::vector<std::filesystem::path> closed_segments;
  std::uint64_t bytes_written = 0;  ///< By this aggregator, evicted or not.
  bool status_requested = false;    ///< Since the last update.
  bool is_shard = false;            ///< Other aggregators hold the job's other hosts.
  bool is_first_shard = false;
  /// What later shards have sent since the last update: see transport::Standstill.
  std::vector<std::vector<std::string>> standstills;
  bool has_ended = false;  ///< Every wrapper has delivered all that it will.
  bool is_last = false;    ///< No update follows.
};

struct JobActions {
  std::vector<std::string> notices;  ///< Lines for the standard error of the job's first wrapper.
  std::optional<transport::CaptureCommand> capture;
  std::optional<std::string> status;                 ///< Answers status requests from now on.
  std::vector<std::vector<std::string>> standstill;  ///< For the first shard, a message each.
  bool is_settled = false;  ///< It has seen the job's end, and so will remove nothing more.
};

class JobObserver {
 public:
  virtual ~JobObserver() = default;

  /// The size at which event segments are closed. Asked once, before any update.
  virtual std::size_t segment_bytes() const = 0;
  /// Called about twice a second. An exception is shown as a notice, once, and updates go on.
  virtual JobActions update(const JobState& state) = 0;
};

/// Called on the socket thread when a job arrives, so it must be quick. The directory has its
/// manifest, and may hold segments from an aggregator that was killed.
using ObserverFactory = std::function<std::unique_ptr<JobObserver>(
    const std::filesystem::path& run_directory, const transport::Job& job)>;

}  // namespace dprof::aggregator
