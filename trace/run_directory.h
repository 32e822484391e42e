// The run directory: a manifest and append-only segment files of chunks.
//
// Each writer has files of its own, so aggregators and spooling wrappers share a directory without
// locks. A chunk that was stored twice counts once. A file cut at any byte opens up to the cut.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "trace/chunk.h"
#include "trace/run.h"

namespace dprof {

struct Manifest {
  int format_version = kFormatVersion;
  std::string name;    ///< Usually the program's.
  std::string job_id;  ///< Random, and the same in every directory that holds part of one job.
  /// For a wrapper that torchrun started: digests of that torchrun, and of the worker that last
  /// wrote here. By these the wrapper of a later attempt finds the run.
  std::string launcher{};
  std::string worker{};
  Settings settings{};  ///< Of a job's, only "iteration" and "hang-timeout" are stored.
};

/// Creates the directory if need be, and writes the manifest atomically. Throws InputError.
void write_manifest(const std::filesystem::path& directory, const Manifest& manifest);
/// Throws InputError if it is missing, damaged or of a later format.
Manifest read_manifest(const std::filesystem::path& directory);
/// False too if the manifest cannot be read.
bool holds_job(const std::filesystem::path& directory, const std::string& job_id);
/// Whether the directory has a manifest or a segment file.
bool is_run_directory(const std::filesystem::path& directory);
/// Whether it has the name of a manifest, a segment or a file of a history.
bool is_run_file(const std::filesystem::path& file);
/// Removes a run's manifest, segments and history, and the folders that this leaves empty inside
/// it.
void remove_run(const std::filesystem::path& directory);

/// Appends chunks to new segment files in a directory. Not thread-safe.
class SegmentWriter {
 public:
  /// Event segments are closed at `segment_bytes`; that is the unit of eviction.
  explicit SegmentWriter(std::filesystem::path directory,
                         std::size_t segment_bytes = std::size_t{64} << 20);
  SegmentWriter(SegmentWriter&& other) noexcept;
  ~SegmentWriter();

  /// Once this returns, the chunk survives the death of this process. Throws std::system_error,
  /// after taking back any partial write, when the disk refuses; it may be called again.
  void append(const ChunkHeader& header, std::string_view chunk);

  std::uint64_t bytes_written() const;
  /// Event segments closed since the last call, oldest first.
  std::vector<std::filesystem::path> take_closed_segments();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

bool is_event_segment(const std::filesystem::path& segment);

/// The segment files in and below a run directory, in the order written by each writer.
std::vector<std::filesystem::path> list_segments(const std::filesystem::path& directory);

/// Calls `visit` with each sound chunk of a segment file. Returns how many bytes were not sound.
std::uint64_t for_each_chunk(
    const std::filesystem::path& segment,
    const std::function<void(const ChunkHeader&, std::string_view)>& visit);

/// Which part of a run to read. Loss is counted only if the rest is accounted for.
struct RunPart {
  std::function<bool(const std::filesystem::path&)>
      has_segment{};  ///< Null for all. It is asked about the history's folder too.
  /// Older ones are forgotten, so that memory stays bounded however long the job runs.
  std::size_t newest_blocks = SIZE_MAX;  ///< Shared out among the processes.
  std::size_t newest_probes = SIZE_MAX;  ///< For each process.
  /// Of those that precede every followed event on their clock. For each process.
  std::size_t leading_probes = SIZE_MAX;
  std::optional<int> attempt{};  ///< Null for the last.
  /// Those in the segments that `has_segment` refuses, if that is known.
  std::optional<std::int64_t> unread_events{};
  /// Keeps the oldest segments open, so that their events can be read even once they are evicted.
  bool outlasts_eviction = false;
};

/// Opens one or more directories that hold parts of one job. They may still be growing. Damage and
/// gaps are counted in the run's `quality`. Of a job that was restarted, it gives the last attempt.
/// Throws InputError if nothing can be read.
Run open_run_directories(const std::vector<std::filesystem::path>& directories, RunPart part = {});

/// Follows growing directories, reading each chunk's header only once. Not thread-safe.
class RunFollower {
 public:
  explicit RunFollower(std::vector<std::filesystem::path> directories, RunPart part = {});
  ~RunFollower();
  /// The run as it stands now. It does not depend on the follower.
  Run snapshot();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes a whole run, such as an import, to a directory that is new or empty. Throws InputError.
void save_run(const Run& run, const std::filesystem::path& directory);

}  // namespace dprof
