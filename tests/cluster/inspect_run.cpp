// inspect_run DIRECTORY...: prints as JSON what a run holds for each rank, and the rank's clock
// fit, which the report gives at one moment only.
#include <fmt/format.h>

#include "clocksync/probe_fit.h"
#include "trace/run_directory.h"

namespace {

std::size_t stored_ranges(const dprof::Process& process) {
  std::size_t ranges = 0;
  for (const auto& block : process.blocks) {
    dprof::Batch batch;
    block->read(batch, {dprof::Table::kRanges});
    ranges += batch.ranges.size();
  }
  return ranges;
}

std::string fit_fields(const dprof::clocksync::ClockFit& fit) {
  std::string knots;
  for (const auto& knot : fit.knots()) {
    knots += fmt::format("{}[{},{}]", knots.empty() ? "" : ",", knot.at.ns, knot.offset_ns);
  }
  return fmt::format(R"(,"bound_ns":{},"knots":[{}])", fit.bound_ns().value_or(-1), knots);
}

}  // namespace

int main(int argc, char** argv) {
  const dprof::Run run = dprof::RunFollower({argv + 1, argv + argc}).snapshot();
  const auto fits = dprof::clocksync::fit_from_probes(
      run, run.processes.empty() ? "" : run.processes.front().clock);
  std::string ranks;
  for (const dprof::Process& process : run.processes) {
    if (process.role != dprof::ProcessRole::kRank || !process.rank) {
      continue;
    }
    const auto fit = fits.find(process.clock);
    ranks += fmt::format(R"({}{{"rank":{},"ranges":{},"ended":{}{}}})", ranks.empty() ? "" : ",",
                         process.rank->value, stored_ranges(process), process.ending.has_value(),
                         fit == fits.end() ? "" : fit_fields(fit->second));
  }
  const auto lost = run.quality.find("lost_events");
  fmt::print("{{\"ranks\":[{}],\"lost_events\":{}}}\n", ranks,
             lost == run.quality.end() ? 0 : lost->second);
}
