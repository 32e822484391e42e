// Joins the parts of one job's run: spools that stayed on their hosts, or several aggregators'
// shards.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace dprof::aggregator {

struct MergeResult {
  std::uint64_t added_events = 0;
  std::uint64_t added_chunks = 0;
  std::uint64_t repeated_chunks = 0;
  std::vector<std::string> warnings;
};

/// Copies into `run` every sound chunk that it lacks, and changes no part. `run` may be new. So it
/// is safe to repeat after a failure. Throws InputError, also if they hold different jobs.
MergeResult merge_runs(const std::filesystem::path& run,
                       const std::vector<std::filesystem::path>& parts);

}  // namespace dprof::aggregator
