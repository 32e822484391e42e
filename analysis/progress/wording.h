// How findings about progress name ranks and operations.
#pragma once

#include <string>
#include <vector>

#include "analysis/job.h"

namespace dprof::analysis {

/// Ascending, each once.
std::vector<Rank> rank_numbers(const Job& job, const std::vector<RankIndex>& indices);
/// "rank 2" or "ranks 0-1,3".
std::string name_ranks(const std::vector<Rank>& ranks);
/// "AllReduce of 4.00 MiB"
std::string name_call(const Signature& signature);
std::string capitalised(std::string text);

}  // namespace dprof::analysis
