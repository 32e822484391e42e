#include "trace/import/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "trace/errors.h"
#include "trace/import/candidates.h"
#include "trace/import/cycles.h"
#include "trace/import/flight_recorder/flight_recorder.h"
#include "trace/import/kineto/kineto.h"
#include "trace/import/nsys/nsys.h"
#include "trace/import/ranks.h"
#include "trace/import/side_files.h"
#include "trace/import/unread_formats.h"
#include "trace/import/xspace/xspace.h"
#include "trace/parallel.h"
#include "trace/storage/assemble.h"

namespace dprof::import {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kReadableFormats =
    "PyTorch profiler trace, flight-recorder dump, JAX or TensorFlow profile or Nsight Systems "
    "export";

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
  return is_json ? "it has no \"traceEvents\"" : "it starts as no format that dprof knows";
}

/// Empty if the file is no trace.
std::vector<Recording> read_by_format(TextWindow& window, const ImportedFile& file,
                                      RunBuilder& builder, Progress& progress) {
  const Format format = format_of(window);
  if (format == Format::kFlightRecorderDump) {
    return {flight_recorder::read_dump(window, file, builder)};
  }
  if (format == Format::kXSpace) {
    return {
        xspace::read_profile(file, builder, [&](std::uint64_t bytes) { progress.advance(bytes); })};
  }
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

/// What came of reading one file.
struct FileOutcome {
  std::vector<Recording> recordings;
  std::string problem;
  /// The problem is that another tool wrote it, which is no loss beside traces that can be read.
  bool is_other_format = false;
  bool is_stranger = false;  ///< The problem is that it has no known format, as a log has none.
};

FileOutcome read_file(const ImportedFile& file, RunBuilder& builder, Progress& progress) try {
  TextWindow window(file.path, [&](std::uint64_t bytes) { progress.advance(bytes); });
  if (window.text().empty() && !window.error().empty()) {
    return {.problem = fmt::format("{}: {}", file.path.string(), window.error())};
  }
  if (const UnreadFormat* format = find_unread_format(window.text())) {
    return {.problem =
                fmt::format("{}: it is {}; {}", file.path.string(), format->name, format->remedy),
            .is_other_format = true};
  }
  const std::string cause = describe_stranger(window);
  FileOutcome outcome{read_by_format(window, file, builder, progress)};
  if (outcome.recordings.empty()) {
    outcome.is_stranger = true;
    outcome.problem =
        fmt::format("{}: {}, so it is not a {}; give one of those, or a run directory",
                    file.path.string(), cause, kReadableFormats);
  }
  return outcome;
} catch (const InputError& error) {
  return {.problem = error.what()};
}

/// A folder may hold logs and the like. But a stranger that was asked for, or is named as a trace
/// is but for its digits, is a loss: a rank that is killed while it writes leaves an empty file.
void excuse_strays(const std::vector<Candidate>& candidates, std::vector<FileOutcome>& outcomes) {
  const auto name_without_digits = [&](std::size_t index) {
    std::string name = candidates[index].path.filename().string();
    std::erase_if(name, [](char each) { return each >= '0' && each <= '9'; });
    return name;
  };
  std::set<std::string> trace_names;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (!outcomes[index].recordings.empty()) {
      trace_names.insert(name_without_digits(index));
    }
  }
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (outcomes[index].is_stranger && !candidates[index].named &&
        !trace_names.contains(name_without_digits(index))) {
      outcomes[index].problem.clear();
    }
  }
}

/// What the files held, in the order of their names.
struct Contents {
  std::vector<ImportedProcess> processes;
  std::vector<std::string> problems;
  std::vector<std::string> other_formats;
  std::vector<std::string> passed_over;
};

Contents read_files(const std::vector<Candidate>& candidates, const Options& options) {
  RunBuilder builder;
  Progress progress(candidates, options);
  std::vector<FileOutcome> outcomes(candidates.size());
  parallel_for(candidates.size(), [&](std::size_t index) {
    outcomes[index] = read_file({candidates[index].path, index}, builder, progress);
  });
  progress.advance(UINT64_MAX);
  excuse_strays(candidates, outcomes);

  std::map<ProcessId, Process> built;
  for (Process& process : builder.finish("").processes) {
    built[process.id] = std::move(process);
  }
  Contents contents;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const auto& [recordings, problem, is_other_format, is_stranger] = outcomes[index];
    for (const Recording& recording : recordings) {
      contents.processes.push_back(
          {candidates[index].path, recording, std::move(built[recording.id])});
    }
    if (is_other_format && candidates[index].named) {
      contents.passed_over.push_back(problem);
    }
    if (candidates[index].is_older_than_report) {
      contents.passed_over.push_back(
          fmt::format("a newer .nsys-rep for its export, {}; if the job was recorded again, "
                      "export it again",
                      candidates[index].path.string()));
    }
    if (!problem.empty()) {
      (is_other_format ? contents.other_formats : contents.problems).push_back(problem);
    }
  }
  return contents;
}

void require_traces(const Contents& contents, const std::vector<fs::path>& paths) {
  if (!contents.processes.empty()) {
    return;
  }
  for (const std::vector<std::string>* causes : {&contents.problems, &contents.other_formats}) {
    if (!causes->empty()) {
      throw InputError(causes->front());
    }
  }
  throw InputError(fmt::format("{}: no dprof run, {} is in this folder",
                               paths.empty() ? "" : paths[0].string(), kReadableFormats));
}

Process identified(ImportedProcess imported) {
  const Recording& recording = imported.recording;
  // Every container calls itself localhost. The processes in one file do share a clock.
  const bool names_host = recording.on_host_clock && !recording.host.empty() &&
                          !recording.host.starts_with("localhost");
  const std::string clock =
      names_host ? "host " + recording.host : fmt::format("file {}", imported.file_number());
  Batch& facts = imported.process.facts;
  facts.identities.push_back({.host = facts.strings.intern(recording.host),
                              .clock = facts.strings.intern(clock),
                              .program = facts.strings.intern(imported.path.filename().string()),
                              .recorder = facts.strings.intern(recording.recorder),
                              .pid = recording.pid,
                              .rank = recording.rank.value_or(kUnknown),
                              .world_size = recording.world_size.value_or(kUnknown),
                              .role = recording.role});
  imported.process.id = recording.id;
  imported.process.ending.reset();
  return std::move(imported.process);
}

/// The one input's name, or that of the folder in which several lie.
std::string name_of_run(const std::vector<fs::path>& paths) {
  std::error_code ignored;
  const fs::path first = fs::weakly_canonical(fs::absolute(paths[0], ignored), ignored);
  return (paths.size() == 1 ? first : first.parent_path()).filename().string();
}

}  // namespace

Run import_traces(const std::vector<fs::path>& paths, const Options& options) {
  std::vector<Candidate> candidates = list_candidates(paths, Search::kNearestTraces);
  Contents contents = read_files(candidates, options);
  // A front end's file, or a merged one, may lie above the folders of the ranks.
  if (std::ranges::all_of(contents.processes, may_be_side_file, &ImportedProcess::recording)) {
    if (auto all = list_candidates(paths, Search::kEverywhere); all.size() > candidates.size()) {
      candidates = std::move(all);
      contents = {};
      contents = read_files(candidates, options);
    }
  }
  require_traces(contents, paths);

  std::vector<fs::path> files(candidates.size());
  std::ranges::transform(candidates, files.begin(), &Candidate::path);
  const RankAssignments assignments(options.rank_assignments, files);

  std::vector<ImportedProcess>& processes = contents.processes;
  const std::vector<std::string> notes = pass_over_side_files(processes, assignments);
  join_cycles(processes, assignments);
  settle_ranks(processes, assignments);

  Batch& facts = processes[0].process.facts;
  for (const std::string& problem : contents.problems) {
    facts.add_quality("skipped_files", 1, "skipped " + problem);
  }
  for (const std::string& file : contents.passed_over) {
    facts.add_quality("passed_over_files", 1, "passed over " + file);
  }
  for (const std::string& note : notes) {
    facts.add_quality("passed_over_files", 1, note);
  }
  Run run{.name = name_of_run(paths)};
  for (ImportedProcess& imported : processes) {
    run.processes.push_back(identified(std::move(imported)));
  }
  storage::assemble(run);
  complete_communicators(run);
  return run;
}

}  // namespace dprof::import
