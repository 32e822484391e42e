#include "aggregator/merge.h"

#include <fmt/format.h>

#include "launch/cli/command.h"
#include "trace/errors.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

int run_merge(const Arguments& arguments) {
  std::vector<std::filesystem::path> parts(arguments.operands.begin(), arguments.operands.end());
  std::filesystem::path run = arguments.text("output");
  if (run.empty()) {
    if (parts.size() < 2) {
      throw UsageError("give the run and the parts to add to it, or name a new run with -o");
    }
    run = parts.front();
    parts.erase(parts.begin());
  }
  const aggregator::MergeResult result = aggregator::merge_runs(run, parts);
  for (const std::string& warning : result.warnings) {
    fmt::print(stderr, "dprof: warning: {}\n", printable(warning));
  }
  const auto count = [](std::uint64_t number) {
    return format_count(static_cast<std::int64_t>(number));
  };
  fmt::print("Added {} events in {} chunks to {}; {} chunks were there already.\n",
             count(result.added_events), count(result.added_chunks), printable(run.string()),
             count(result.repeated_chunks));
  return 0;
}

}  // namespace

Command merge_command() {
  return {
      .name = "merge",
      .summary = "Join the parts of one job into one run directory",
      .description =
          "Joins chunks that stayed on their hosts, or the shards of several aggregators. A chunk "
          "that is in several parts is kept once, and the parts are left as they are.",
      .operands = {"PART", "A run directory, a .spool directory, or a folder of them.", 1,
                   kAnyNumber},
      .options = {{"-o,--output", "DIR",
                   "The run directory to create or add to (default: the first PART)."}},
      .examples = {{"dprof merge train.dprof from-node7/train.3fa2c1d0.spool",
                    "Add what one host could not deliver"},
                   {"dprof merge -o train.dprof gathered/", "Make a run from every host's spool"}},
      .run = run_merge};
}

}  // namespace dprof::launch
