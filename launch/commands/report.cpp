#include "launch/commands/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "launch/cli/inputs.h"
#include "launch/cli/output_format.h"
#include "launch/commands/user_rules.h"
#include "report/formats.h"
#include "report/web/html.h"
#include "trace/errors.h"

namespace dprof::launch {
namespace {

/// A full disk must not also cost the user the report on the screen.
void save_text(const analysis::Result& result,
               const std::vector<analysis::AttemptSummary>& attempts, const std::string& path) {
  try {
    write_output(path, [&](std::ostream& out) {
      report::write_text(result, out, {}, report::Detail::kOneScreen, attempts);
    });
  } catch (const InputError& error) {
    fmt::print(stderr, "dprof: warning: {}\n", printable(error.what()));
  }
}

int run_report(const Arguments& arguments, const Analyser& analyse) {
  const std::string format = output_format(arguments, {"json", "csv", "html"});
  const std::string path = arguments.text("output");
  if (format == "csv" && arguments.has("what-if")) {
    throw UsageError("CSV cannot hold the answer to --what-if; use text, JSON or HTML");
  }
  if (format == "csv" && arguments.has("rules")) {
    fmt::print(stderr, "dprof: warning: CSV has no findings, so those of --rules are left out\n");
  }
  analysis::Options options = analysis_options(arguments);
  Run run = open_inputs(arguments.operands, arguments);
  apply_user_rules(arguments, run, options);
  if (format == "html") {
    write_output(path, [&](std::ostream& out) {
      report::write_html(run, arguments.operands.front(), options, out);
    });
    return 0;
  }
  options.most_iteration_bytes = kMostIterationBytes;
  analysis::Result result = analyse(run, options).result;
  const auto attempts = analysis::summarise_attempts(run, options);
  if (arguments.has("save")) {
    save_text(result, attempts, arguments.text("save"));
  }
  write_output(path, [&](std::ostream& out) {
    if (format == "json") {
      report::write_json(result, out, attempts);
    } else if (format == "csv") {
      report::write_csv(result, out);
    } else {
      if (path.empty() || path == "-") {
        // Opening the run has just printed these on the same screen.
        std::erase_if(result.quality.warnings, [&](const std::string& warning) {
          return std::count(run.warnings.begin(), run.warnings.end(), warning) != 0;
        });
      }
      report::write_text(result, out, output_style(path),
                         arguments.has("all") ? report::Detail::kAll : report::Detail::kOneScreen,
                         attempts);
    }
  });
  return 0;
}

}  // namespace

Command report_command_with(const Analyser& analyse) {
  return {
      .name = "report",
      .summary = "Say why steps are slow, who is to blame and what a fix would gain",
      .description =
          "Analyses a run. The report opens with where a step's time goes and what to fix. Each "
          "finding has a gain, estimated by replaying the run without the fault. Tables of "
          "compute, communication and waiting follow, for each iteration and rank.",
      .operands = input_operands(),
      .options = with_analysis_options({
          {"--format",
           "FORMAT",
           "What to write; an output file's extension also decides.",
           {"text", "json", "csv", "html"},
           "text"},
          {"-o,--output", "FILE", "Write to this file instead of standard output."},
          {"--save", "FILE", "Also write the plain text report to this file."},
          {"--all", "", "In text, show every finding, iteration, rank and link, not one screen."},
          {"--quick", "",
           "Finish in seconds on a long run: read only the newest events, and take the rest from "
           "the history that was kept while the job ran. The report at a job's end does this."},
          {.flags = "--what-if",
           .value_name = "CHANGE",
           .help =
               "Estimate the gain of a change: rank=3 (as fast as its peers' median), balance (the "
               "same work spread evenly), microbatches=16 (an upper bound), comm=2x, host=2x, "
               "gpu=2x or kernel:TEXT=2x (that many times faster). Join changes with +.",
           .repeatable = true},
          rules_option(),
      }),
      .examples = {{"dprof report train.dprof", "The findings and figures of a recorded run."},
                   {"dprof report train.dprof --what-if rank=6 --what-if comm=2x",
                    "What fixing rank 6, or a network twice as fast, would gain."},
                   {"dprof report traces/ -o report.html",
                    "One offline page from a folder of PyTorch profiler files."},
                   {"dprof report train.dprof --format json --ranks 0-3 --iterations 5-9",
                    "Some of the figures, for a script."}},
      .run = [analyse](const Arguments& arguments) { return run_report(arguments, analyse); }};
}

Command report_command() {
  return report_command_with(analysis::analyse);
}

}  // namespace dprof::launch
