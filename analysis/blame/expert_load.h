// How many tokens a router sends to each rank's experts, from the bytes of the all-to-alls.
#pragma once

#include <map>

#include "analysis/model/job.h"

namespace dprof::analysis {

/// A rank with this many times the mean of its group's tokens has a skewed router. Chance alone
/// gives a few percent.
constexpr double kSkewedLoad = 1.15;

/// For each rank with experts, its tokens in one period over the mean of its group.
std::map<RankIndex, double> expert_loads(const Job& job, int period);

}  // namespace dprof::analysis
