#include "aggregator/merge.h"

#include <fmt/format.h>

#include <optional>
#include <set>

#include "trace/errors.h"
#include "trace/history_files.h"
#include "trace/run_directory.h"

namespace dprof::aggregator {
namespace {

namespace fs = std::filesystem;

/// The manifest that `directories` share, and any run directories gathered below them.
Manifest common_manifest(const std::vector<fs::path>& directories) {
  std::set<fs::path> candidates;
  for (const fs::path& directory : directories) {
    candidates.insert(directory);
    for (const fs::path& segment : list_segments(directory)) {
      for (fs::path above = segment.parent_path();
           above.native().size() > directory.native().size(); above = above.parent_path()) {
        candidates.insert(above);
      }
    }
  }
  Manifest common;
  fs::path first;
  for (const fs::path& candidate : candidates) {
    Manifest manifest;
    try {
      manifest = read_manifest(candidate);
    } catch (const InputError&) {
      continue;  // Chunks are sound without one.
    }
    if (first.empty()) {
      common = manifest;
      first = candidate;
    } else if (manifest.job_id != common.job_id) {
      throw InputError(fmt::format("{} and {} hold different jobs; merge one job's parts at a time",
                                   first.string(), candidate.string()));
    }
  }
  return common;
}

void check_merge_paths(const fs::path& run, const std::vector<fs::path>& parts) {
  std::error_code error;
  for (const fs::path& part : parts) {
    if (!fs::is_directory(part, error)) {
      throw InputError(fmt::format("{}: no such directory", part.string()));
    }
    if (!is_run_directory(part) && list_segments(part).empty()) {
      throw InputError(fmt::format("{} holds no chunks; give a run directory or a .spool directory",
                                   part.string()));
    }
  }
  if (fs::exists(run, error) && !is_run_directory(run) &&
      !(fs::is_directory(run, error) && fs::is_empty(run, error))) {
    throw InputError(
        fmt::format("{} exists and is not a run directory; choose another with -o", run.string()));
  }
}

/// Each history has files of its own, so those of several shards can lie side by side.
void copy_history(const fs::path& part, const fs::path& run) {
  for (const fs::path& file : list_history_files(part)) {
    fs::create_directory(history_folder(run));
    if (!fs::equivalent(part, run)) {
      fs::copy_file(file, history_folder(run) / file.filename(), fs::copy_options::update_existing);
    }
  }
}

}  // namespace

MergeResult merge_runs(const fs::path& run, const std::vector<fs::path>& parts) try {
  check_merge_paths(run, parts);
  std::vector<fs::path> all = parts;
  all.push_back(run);
  const Manifest manifest = common_manifest(all);
  if (!is_run_directory(run)) {
    write_manifest(run, manifest);
  }

  std::set<std::pair<ProcessId, std::uint64_t>> present;
  for (const fs::path& segment : list_segments(run)) {
    for_each_chunk(segment, [&](const ChunkHeader& header, std::string_view /*chunk*/) {
      present.emplace(header.process, header.sequence);
    });
  }
  MergeResult result;
  SegmentWriter writer(run);
  const auto copy = [&](const ChunkHeader& header, std::string_view chunk) {
    if (present.emplace(header.process, header.sequence).second) {
      writer.append(header, chunk);
      result.added_chunks += 1;
      result.added_events += header.events;
    } else {
      result.repeated_chunks += 1;
    }
  };
  for (const fs::path& part : parts) {
    copy_history(part, run);
    for (const fs::path& segment : list_segments(part)) {
      if (is_history_file(segment)) {
        continue;
      }
      if (const std::uint64_t damaged = for_each_chunk(segment, copy); damaged != 0) {
        result.warnings.push_back(fmt::format("{}: skipped {} bytes that are damaged or cut off",
                                              segment.string(), damaged));
      }
    }
  }
  return result;
} catch (const std::system_error& error) {
  throw InputError(error.what());
}

}  // namespace dprof::aggregator
