// Gathers what the processes of a run say about their communicators.
#pragma once

#include "analysis/model/job.h"
#include "trace/run.h"

namespace dprof::analysis {

/// What stands in for the name of a communicator that has none.
std::string short_id(CommunicatorId id);

/// The largest that any process claims, or that the ranks' numbers imply.
int world_size_of(const Run& run);

/// Has a group for every communicator that a call names. The unknown one stands for all rows.
std::map<CommunicatorId, Group> gather_groups(const Run& run,
                                              const std::vector<RankSummary>& ranks);

}  // namespace dprof::analysis
