// The viewer as one file that needs no server and no network.
#pragma once

#include <filesystem>
#include <iosfwd>

#include "analysis/analyse.h"
#include "trace/run.h"

namespace dprof::report {

/// Analyses the run and writes the page, with the whole overview and as much of the timeline as
/// its size limit allows, starting from the iterations that matter most. `input` only names the
/// page.
void write_html(const Run& run, const std::filesystem::path& input,
                const analysis::Options& options, std::ostream& out);

}  // namespace dprof::report
