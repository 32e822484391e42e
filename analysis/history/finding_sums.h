// Adds up the findings of a run's parts, each of which was analysed alone.
//
// Gains are lengths of time, so they add, as do the times that they are shares of. A finding that
// appears by chance in a few parts thus becomes a small share, as it would in a single analysis.
#pragma once

#include "analysis/history/history.h"

namespace dprof::analysis {

/// The findings and losses of one analysis, with what they are measured against.
HistoryPart part_of(const Result& result, IterationRange iterations, AlignedInterval interval);

/// Makes one part of two that follow each other.
void append(HistoryPart& part, const HistoryPart& later);

/// What lies before an iteration, which begins at `time`. Within a part, gains are taken to be
/// even.
HistoryPart part_before(HistoryPart part, int iteration, AlignedTime time);

/// Those that matter in `whole`, priced over all of it. They list no iteration before
/// `first_listed`.
std::vector<Finding> findings_of(const HistoryPart& whole, int first_listed);

/// "iterations 900-999"
std::string name_iterations(IterationRange range);

}  // namespace dprof::analysis
