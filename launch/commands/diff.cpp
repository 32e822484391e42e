#include <fmt/format.h>

#include <algorithm>

#include "launch/cli/inputs.h"
#include "launch/cli/output_format.h"
#include "report/tables/diff_formats.h"
#include "trace/errors.h"

namespace dprof::launch {
namespace {

using analysis::stats::ComparedRun;
using analysis::stats::Comparison;
using analysis::stats::kStepMetricNames;

/// Says what is wrong with the runs on standard error. Returns whether that fails the gate.
bool say_problems(const Comparison& comparison, bool is_gate) {
  bool has_failed = false;
  for (const ComparedRun* run : {&comparison.before, &comparison.after}) {
    for (const analysis::stats::RunProblem& problem : run->problems) {
      const bool fails = is_gate && problem.fails_gate;
      fmt::print(stderr, "dprof: {}{} {}{}. {}\n", fails ? "" : "warning: ", printable(run->name),
                 problem.summary, fails ? ", which fails --fail-above" : "",
                 problem.detail.empty() ? "`dprof report` says more." : printable(problem.detail));
      has_failed = has_failed || fails;
    }
  }
  if (comparison.steps && comparison.before.iteration_source != comparison.after.iteration_source) {
    fmt::print(stderr,
               "dprof: warning: A's iterations come from {} and B's from {}, so they may not be "
               "comparable; --iteration names one range for both\n",
               printable(comparison.before.iteration_source),
               printable(comparison.after.iteration_source));
  }
  return has_failed;
}

/// Says so on standard error if it is.
bool is_too_slow(const Comparison& comparison, double limit_pct) {
  const std::optional<double> change_pct = comparison.step_ns.pct();
  if (!change_pct) {
    throw InputError("--fail-above cannot be checked, since one of the runs has nothing to time");
  }
  if (*change_pct <= limit_pct) {
    return false;
  }
  // Noise is no excuse: a few uneven steps have so much of it that any slowdown would pass.
  fmt::print(
      stderr, "dprof: {} is {:.2f}% slower than {}, which is past --fail-above {}{}\n",
      printable(comparison.after.name), *change_pct, printable(comparison.before.name), limit_pct,
      comparison.is_within_noise()
          ? fmt::format("; that is within the noise of {:.2f}%, so record more steps to be sure",
                        comparison.noise_pct().value_or(0))
          : "");
  return true;
}

int run_diff(const Arguments& arguments) {
  const bool has_limit = arguments.has("fail-above");
  const double limit_pct = has_limit ? arguments.number("fail-above") : 0;
  if (limit_pct < 0) {
    throw UsageError("--fail-above takes a percentage of 0 or more");
  }
  const auto metric = static_cast<analysis::stats::StepMetric>(
      std::ranges::find(kStepMetricNames, arguments.text("metric")) - kStepMetricNames.begin());
  analysis::Options options = analysis_options(arguments);
  options.diagnose = false;
  options.most_iteration_bytes = kMostIterationBytes;

  Run before = open_inputs({arguments.operands[0]}, arguments);
  Run after = open_inputs({arguments.operands[1]}, arguments);
  // Two runs of one program have the same name, but never the same path.
  before.name = arguments.operands[0];
  after.name = arguments.operands[1];
  const Comparison comparison =
      analysis::stats::compare_runs(before, after, options, metric, analysis::analyse);

  const std::string path = arguments.text("output");
  write_output(path, [&](std::ostream& out) {
    if (output_format(arguments, {"json"}) == "json") {
      report::write_diff_json(comparison, out);
    } else {
      report::write_diff_text(comparison, output_style(path), out);
    }
  });

  const bool is_broken = say_problems(comparison, has_limit);
  return (has_limit && is_too_slow(comparison, limit_pct)) || is_broken ? 1 : 0;
}

}  // namespace

Command diff_command() {
  return {
      .name = "diff",
      .summary = "Say what changed between two runs: step time, overlap, kernels, collectives",
      .description =
          "Compares the steady step of run B with that of run A, and names any slow steps that are "
          "new in B. The runs may differ in length and warm-up. If either has no iterations, the "
          "whole runs are compared.",
      .operands = {"RUN", "A, then B: each a run directory, a trace file or a folder of traces.", 2,
                   2},
      .options = with_analysis_options({
          {"--fail-above", "PCT",
           "Exit with status 1 if B's step is more than this many percent longer than A's, or "
           "if B crashed, hung or lost its GPU records."},
          {"--metric",
           "METRIC",
           "The step time to compare. The mean and p95 also count slow steps, where the runs "
           "differ in them by more than chance.",
           {kStepMetricNames.begin(), kStepMetricNames.end()},
           "median"},
          {"--format",
           "FORMAT",
           "What to write; an output file's extension also decides.",
           {"text", "json"},
           "text"},
          {"-o,--output", "FILE", "Write to this file instead of standard output."},
      }),
      .examples = {{"dprof diff before.dprof after.dprof", "What a change did."},
                   {"dprof diff main.dprof branch.dprof --metric mean --fail-above 3",
                    "In CI: fail if steps, once warm, became over 3% longer."}},
      .run = run_diff};
}

}  // namespace dprof::launch
