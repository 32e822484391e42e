#include "trace/import/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "trace/errors.h"
#include "trace/import/candidates.h"
#include "trace/import/kineto/kineto.h"
#include "trace/import/nsys/nsys.h"
#include "trace/import/ranks.h"
#include "trace/parallel.h"

namespace dprof::import {
namespace {

namespace fs = std::filesystem;

class Progress {
 public:
  Progress(const std::vector<Candidate>& candidates, const Options& options) : options_(options) {
    for (const Candidate& candidate : candidates) {
      std::error_code is_pipe;
      const std::uint64_t bytes = fs::file_size(candidate.path, is_pipe);
      total_ += is_pipe ? 0 : bytes;
    }
  }

  void advance(std::uint64_t bytes) {
    if (options_.on_progress) {
      const std::lock_guard lock(mutex_);
      done_ += std::min(bytes, total_ - done_);
      options_.on_progress(done_, total_);
    }
  }

 private:
  const Options& options_;
  std::mutex mutex_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
};

/// Why a file that gave no recording is none of ours, judging by how it starts.
std::string describe_stranger(const TextWindow& window) {
  const std::size_t first = window.text().find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) {
    return "it is empty";
  }
  if (format_of(window) != Format::kText) {
    return "it is a database without Nsight Systems' tables";
  }
  const bool is_json = window.text()[first] == '{' || window.text()[first] == '[';
  return is_json ? "it has no \"traceEvents\"" : "it starts as neither JSON nor SQLite does";
}

/// Empty if the file is no trace.
std::vector<Recording> read_by_format(TextWindow& window, const ImportedFile& file,
                                      RunBuilder& builder, Progress& progress) {
  const Format format = format_of(window);
  if (format != Format::kText) {
    if (window.is_compressed()) {
      throw InputError(fmt::format(
          "{}: a database is read in place, so unpack it with gunzip first", file.path.string()));
    }
    auto recordings = format == Format::kSqlite ? nsys::read_export(file.path, file, builder)
                                                : nsys::read_report(file, builder);
    std::error_code is_pipe;
    progress.advance(fs::file_size(file.path, is_pipe));
    return recordings;
  }
  if (auto recording = kineto::read_trace(window, file, builder)) {
    return {*recording};
  }
  return {};
}

/// Empty for a stray file in a folder. Throws InputError for any other that cannot be used.
std::vector<Recording> read_file(const ImportedFile& file, bool named, RunBuilder& builder,
                                 Progress& progress) {
  TextWindow window(file.path, [&](std::uint64_t bytes) { progress.advance(bytes); });
  if (window.text().empty() && !window.error().empty()) {
    throw InputError(fmt::format("{}: {}", file.path.string(), window.error()));
  }
  const std::string cause = describe_stranger(window);
  std::vector<Recording> recordings = read_by_format(window, file, builder, progress);
  if (recordings.empty() && named) {
    throw InputError(fmt::format(
        "{}: {}, so it is not a PyTorch profiler trace or an Nsight Systems export; give one of "
        "those, or a run directory",
        file.path.string(), cause));
  }
  return recordings;
}

void add_identity(const Recording& recording, const fs::path& file, RunBuilder& builder) {
  // Every container calls itself localhost. The processes in one file do share a clock.
  const bool names_host = recording.on_host_clock && !recording.host.empty() &&
                          !recording.host.starts_with("localhost");
  const std::string clock =
      names_host ? "host " + recording.host : fmt::format("file {}", recording.id.value >> 32);
  Batch facts;
  facts.identities.push_back({.host = facts.strings.intern(recording.host),
                              .clock = facts.strings.intern(clock),
                              .program = facts.strings.intern(file.filename().string()),
                              .recorder = facts.strings.intern(recording.recorder),
                              .pid = recording.pid,
                              .rank = recording.rank.value_or(kUnknown),
                              .world_size = recording.world_size.value_or(kUnknown),
                              .role = recording.role});
  builder.add(recording.id, std::move(facts));
}

/// The one input's name, or that of the folder in which several lie.
std::string name_of_run(const std::vector<fs::path>& paths) {
  std::error_code ignored;
  const fs::path first = fs::weakly_canonical(fs::absolute(paths[0], ignored), ignored);
  return (paths.size() == 1 ? first : first.parent_path()).filename().string();
}

}  // namespace

Run import_traces(const std::vector<fs::path>& paths, const Options& options) {
  const std::vector<Candidate> candidates = list_candidates(paths);
  std::vector<FileRecordings> files;
  std::vector<fs::path> file_paths;
  for (const Candidate& candidate : candidates) {
    files.push_back({candidate.path});
    file_paths.push_back(candidate.path);
  }
  const RankAssignments assignments(options.rank_assignments, file_paths);

  RunBuilder builder;
  Progress progress(candidates, options);
  std::vector<std::string> problems(files.size());
  parallel_for(files.size(), [&](std::size_t index) {
    try {
      files[index].recordings =
          read_file({files[index].path, index}, candidates[index].named, builder, progress);
    } catch (const InputError& error) {
      problems[index] = error.what();
    }
  });
  progress.advance(UINT64_MAX);
  std::erase(problems, "");
  std::erase_if(files, [](const FileRecordings& file) { return file.recordings.empty(); });
  if (files.empty()) {
    throw InputError(!problems.empty()
                         ? problems[0]
                         : fmt::format("{}: no PyTorch profiler trace, Nsight Systems export or "
                                       "dprof run is in this folder",
                                       paths.empty() ? "" : paths[0].string()));
  }

  settle_ranks(files, assignments, builder);
  for (const FileRecordings& file : files) {
    for (const Recording& recording : file.recordings) {
      add_identity(recording, file.path, builder);
    }
  }
  Batch skipped;
  for (const std::string& problem : problems) {
    skipped.add_quality("skipped_files", 1, "skipped " + problem);
  }
  builder.add(files[0].recordings[0].id, std::move(skipped));
  Run run = builder.finish(name_of_run(paths));
  complete_communicators(run);
  return run;
}

}  // namespace dprof::import
