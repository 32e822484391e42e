// Chunks that wait on disk for an aggregator. A spool is a run directory, or part of one, so what
// is left in it after a crash reads like any other run.
#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trace/run_directory.h"
#include "transport/job.h"

namespace dprof::transport {

/// Keeps chunks in parts of a few megabytes, each a folder that is removed once it is delivered.
class Spool {
 public:
  Spool(const std::filesystem::path& folder, const Job& job, std::uint64_t limit_bytes);

  /// From now on, parts go inside this run directory, where they need no merging.
  void move_into(const std::filesystem::path& run_directory);

  /// False if the disk or the limit refuses; `error` then says why.
  bool append(const ChunkHeader& header, std::string_view chunk);
  const std::string& error() const { return error_; }

  bool empty() const { return parts_.empty(); }
  std::uint64_t events() const;

  /// The sound chunks of the oldest part. Nothing more is added to it.
  std::vector<std::string> read_oldest();
  /// Returns how many events had been put in it.
  std::uint64_t remove_oldest();

  /// Gathers the parts in the run directory if it can. Returns where any others are left.
  std::filesystem::path close();

 private:
  struct Part {
    std::filesystem::path directory;
    std::uint64_t bytes = 0;
    std::uint64_t events = 0;
  };
  void start_part();
  void remove_own_directory_if_unused() const;

  Manifest manifest_;
  std::filesystem::path own_directory_;  ///< Shared with the job's other wrappers.
  std::filesystem::path run_directory_;
  std::uint64_t limit_bytes_;
  std::uint64_t bytes_ = 0;
  std::deque<Part> parts_;
  std::optional<SegmentWriter> writer_;  ///< Of the newest part.
  std::string error_;
};

}  // namespace dprof::transport
