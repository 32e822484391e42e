#include "trace/import/candidates.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "trace/errors.h"
#include "trace/import/flight_recorder/flight_recorder.h"
#include "trace/import/unread_formats.h"
#include "trace/import/xspace/xspace.h"
#include "trace/run_directory.h"

namespace dprof::import {
namespace {

namespace fs = std::filesystem;

/// As deep as "job/node3/rank25/trace.json" lies, with one to spare.
constexpr int kMaxFolderDepth = 3;
/// JAX and TensorFlow put a folder for each session here, below the one that they were given.
constexpr std::string_view kSessionsFolder = "plugins/profile";

/// Puts "rank2" before "rank10".
bool in_name_order(const fs::path& a, const fs::path& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

/// Whether a file in a folder is likely to be a trace, so that its subfolders need no search.
bool looks_like_trace(const fs::path& file) {
  const TextWindow window(file);
  const auto has = [&](std::string_view part) {
    return window.text().find(part) != window.text().npos;
  };
  return find_unread_format(window.text()) == nullptr &&
         (format_of(window) != Format::kText || has("\"traceEvents\"") || has("\"ph\""));
}

void list_folder(const fs::path& folder, int depth, Search search, std::vector<Candidate>& found) {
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
  if (folders.empty() ||
      (search == Search::kNearestTraces && std::ranges::any_of(files, is_trace))) {
    return;
  }
  if (depth < kMaxFolderDepth) {
    for (const fs::path& inner : folders) {
      list_folder(inner, depth + 1, search, found);
    }
  }
  // However deep they lie, and so also when the search above has listed them already.
  if (depth <= kMaxFolderDepth) {
    for (const auto& session : fs::directory_iterator(folder / kSessionsFolder, error)) {
      list_folder(session.path(), kMaxFolderDepth + 1, search, found);
    }
  }
}

}  // namespace

Format format_of(const TextWindow& window) {
  const std::string_view text = window.text();
  if (text.starts_with("SQLite format 3")) {
    return Format::kSqlite;
  }
  if (text.starts_with("NVIDIA Tegra Profiler Report")) {
    return Format::kNsysReport;
  }
  if (flight_recorder::starts_like_dump(text)) {
    return Format::kFlightRecorderDump;
  }
  return xspace::starts_like_xspace(text) ? Format::kXSpace : Format::kText;
}

std::vector<Candidate> list_candidates(const std::vector<fs::path>& paths, Search search) {
  std::vector<Candidate> found;
  for (const fs::path& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) {
      throw InputError(fmt::format("cannot read {}: {}", path.string(), error.message()));
    }
    if (fs::is_directory(status)) {
      list_folder(path, 0, search, found);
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
  for (Candidate& candidate : found) {
    const fs::path report = fs::path(candidate.path).replace_extension(".nsys-rep");
    std::error_code gone;
    candidate.is_older_than_report =
        candidate.path.extension() == ".sqlite" && listed.contains(report) &&
        fs::last_write_time(candidate.path, gone) < fs::last_write_time(report, gone);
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

}  // namespace dprof::import
