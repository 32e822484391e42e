// What an importer reports of one process in one file, before ranks are settled across the files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "trace/run.h"

namespace dprof::import {

/// Its events are already in the RunBuilder.
struct Recording {
  ProcessId id;
  std::string recorder;
  std::string host;
  bool on_host_clock = true;  ///< False if its times count from a start that is not known.
  std::int64_t pid = 0;
  ProcessRole role = ProcessRole::kRank;
  std::optional<int> rank;
  std::optional<int> world_size;
  /// The launcher's rank for a whole file whose processes have none of their own.
  std::optional<int> file_rank;
};

/// One file being imported.
struct ImportedFile {
  std::filesystem::path path;
  std::size_t index = 0;

  ProcessId process_id(std::size_t nth) const { return {(index + 1) << 32 | nth}; }
};

}  // namespace dprof::import
