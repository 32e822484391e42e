// Turns a replay's gain into the figures that a report gives.
#pragma once

#include "analysis/graph/periods.h"
#include "analysis/model/finding.h"

namespace dprof::analysis {

/// The step's figures are those of `basis`.
Price price(const Bases& run, const Gain& gain, Basis basis);

/// For a change to the usual step, which saved `gain_ns` in the usual periods. Any other iteration
/// is taken to hold one such step, so a compilation or an evaluation adds nothing of its own.
Price price_usual_step(const Periods& periods, const Bases& run, double gain_ns);

/// All of a result's iterations, with full detail or without.
Judged all_steps_of(const Result& result);
/// For a gain that is known from the iterations' lengths alone.
Price price_over_all_steps(const Result& result, Nanos gain_ns);

}  // namespace dprof::analysis
