#include "trace/import/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>

#include "trace/errors.h"
#include "trace/import/kineto/kineto.h"
#include "trace/import/nsys/nsys.h"
#include "trace/import/ranks.h"
#include "trace/parallel.h"
#include "trace/run_directory.h"

namespace dprof::import {
namespace {

namespace fs = std::filesystem;

/// As deep as "job/node3/rank25/trace.json" lies, with one to spare.
constexpr int kMaxFolderDepth = 3;

struct Candidate {
  fs::path path;
  bool named = false;  ///< On the command line, rather than found in a folder.
};

/// Puts "rank2" before "rank10".
bool in_name_order(const fs::path& a, const fs::path& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

/// What the start of a file says that it is.
enum class Format : std::uint8_t { kText, kSqlite, kNsysReport };

Format format_of(const TextWindow& window) {
  const std::string_view text = window.text();
  if (text.starts_with("SQLite format 3")) {
    return Format::kSqlite;
  }
  if (text.starts_with("NVIDIA Tegra Profiler Report")) {
    return Format::kNsysReport;
  }
  return Format::kText;
}

/// Whether a file in a folder is likely to be a trace, so that its subfolders need no search.
bool looks_like_trace(const fs::path& file) {
  const TextWindow window(file);
  const auto has = [&](std::string_view part) {
    return window.text().find(part) != window.text().npos;
  };
  return format_of(window) != Format::kText || has("\"traceEvents\"") || has("\"ph\"");
}

void list_folder(const fs::path& folder, int depth, std::vector<Candidate>& found) {
  std::vector<fs::path> files;
  std::vector<fs::path> folders;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::error_code dangling;
    if (entry.path().filename().string().starts_with('.')) {
      continue;
    }
    if (entry.is_regular_file(dangling)) {
      files.push_back(entry.path());
    } else if (entry.is_directory(dangling) && !is_run_directory(entry.path())) {
      folders.push_back(entry.path());
    }
  }
  if (error && depth == 0) {
    throw InputError(fmt::format("cannot read {}: {}", folder.string(), error.message()));
  }
  for (const fs::path& file : files) {
    found.push_back({file});
  }
  const auto is_trace = [](const fs::path& file) {
    try {
      return looks_like_trace(file);
    } catch (const InputError&) {
      return false;
    }
  };
  if (!folders.empty() && depth < kMaxFolderDepth &&
      std::none_of(files.begin(), files.end(), is_trace)) {
    for (const fs::path& inner : folders) {
      list_folder(inner, depth + 1, found);
    }
  }
}

std::vector<Candidate> list_candidates(const std::vector<fs::path>& paths) {
  std::vector<Candidate> found;
  for (const fs::path& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) {
      throw InputError(fmt::format("cannot read {}: {}", path.string(), error.message()));
    }
    if (fs::is_directory(status)) {
      list_folder(path, 0, found);
    } else {
      found.push_back({path, true});
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const auto& a, const auto& b) { return in_name_order(a.path, b.path); });
  std::set<fs::path> listed;
  for (const Candidate& candidate : found) {
    listed.insert(candidate.path);
  }
  std::set<fs::path> seen;
  std::erase_if(found, [&](const Candidate& candidate) {
    std::error_code is_pipe;
    const fs::path real = fs::canonical(candidate.path, is_pipe);
    // nsys writes an export beside its report.
    if (candidate.path.extension() == ".nsys-rep" &&
        listed.contains(fs::path(candidate.path).replace_extension(".sqlite"))) {
      return true;
    }
    return !seen.insert(is_pipe ? candidate.path : real).second;
  });
  return found;
}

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

/// Empty if the file is no trace. Throws InputError if it is one that cannot be used.
std::vector<Recording> read_file(const ImportedFile& file, RunBuilder& builder,
                                 Progress& progress) {
  TextWindow window(file.path, [&](std::uint64_t bytes) { progress.advance(bytes); });
  if (window.text().empty() && !window.error().empty()) {
    throw InputError(fmt::format("{}: {}", file.path.string(), window.error()));
  }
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
      files[index].recordings = read_file({files[index].path, index}, builder, progress);
      if (files[index].recordings.empty() && candidates[index].named) {
        problems[index] = fmt::format(
            "{}: not a PyTorch profiler trace (JSON), an Nsight Systems export (SQLite) or a dprof "
            "run directory",
            files[index].path.string());
      }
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
