// The result of `dprof diff` as text and as JSON.
#pragma once

#include <iosfwd>

#include "analysis/stats/comparison.h"
#include "report/text/style.h"

namespace dprof::report {

/// One screen: the step, the figures, and the kernels and collectives that changed most.
void write_diff_text(const analysis::stats::Comparison& comparison, const Style& style,
                     std::ostream& out);
void write_diff_json(const analysis::stats::Comparison& comparison, std::ostream& out);

}  // namespace dprof::report
