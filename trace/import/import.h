// Reads other profilers' files into the event model. The format is told from the content.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "trace/run.h"

namespace dprof::import {

struct Options {
  /// The values of --assign-ranks, for files whose ranks are missing or clash.
  std::vector<std::string> rank_assignments;
  /// Called now and then, from one thread at a time, with the input bytes read and their total.
  std::function<void(std::uint64_t, std::uint64_t)> on_progress;
};

/// Each path is a file or a folder of files. Throws InputError if nothing usable is found.
Run import_traces(const std::vector<std::filesystem::path>& paths, const Options& options = {});

}  // namespace dprof::import
