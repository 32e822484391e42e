// Finds the files that may be traces among a command's inputs, and tells their formats apart.
#pragma once

#include <filesystem>
#include <vector>

#include "trace/import/text_window.h"

namespace dprof::import {

struct Candidate {
  std::filesystem::path path;
  bool named = false;  ///< On the command line, rather than found in a folder.
  /// It is an export that stands for the .nsys-rep beside it, which was written later.
  bool is_older_than_report = false;
};

enum class Search : std::uint8_t {
  kNearestTraces,  ///< The subfolders of a folder that holds a trace are left alone.
  kEverywhere,
};

/// Each file once, in name order. Throws InputError for a path that cannot be read.
std::vector<Candidate> list_candidates(const std::vector<std::filesystem::path>& paths,
                                       Search search);

/// What the start of a file says that it is.
enum class Format : std::uint8_t { kText, kSqlite, kNsysReport, kXSpace, kFlightRecorderDump };

/// Nothing of the window may have been consumed.
Format format_of(const TextWindow& window);

}  // namespace dprof::import
