#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "launch/cli/inputs.h"
#include "launch/cli/output_format.h"
#include "report/tables/stats_formats.h"
#include "trace/errors.h"

namespace dprof::launch {
namespace {

namespace stats = analysis::stats;

/// Keeps an overview of all reports to a few screens.
constexpr std::size_t kOverviewRows = 15;

std::string stats_report_list(bool with_titles) {
  std::string list;
  for (const stats::StatsReport& report : stats::stats_reports()) {
    list += with_titles ? fmt::format("\n  {:<28} {}", report.name, report.title)
                        : fmt::format("{}{}", list.empty() ? "" : ", ", report.name);
  }
  return list;
}

std::vector<const stats::StatsReport*> asked_reports(const Arguments& arguments) {
  const auto known = stats::stats_reports();
  std::vector<const stats::StatsReport*> asked;
  for (const std::string& value : arguments.all("report")) {
    std::istringstream names(value);
    for (std::string name; std::getline(names, name, ',');) {
      const auto report = std::find_if(known.begin(), known.end(),
                                       [&](const auto& each) { return each.name == name; });
      if (report == known.end()) {
        throw UsageError(fmt::format("--report {}: no such report; choose from {}", name,
                                     stats_report_list(false)));
      }
      if (report->is(stats::kOfWholeRun) && arguments.has("iterations")) {
        throw UsageError(
            fmt::format("--report {} covers the whole run; leave out --iterations", name));
      }
      if (std::count(asked.begin(), asked.end(), &*report) == 0) {
        asked.push_back(&*report);
      }
    }
  }
  return asked;
}

std::vector<report::ComputedReport> compute_reports(std::vector<const stats::StatsReport*> reports,
                                                    const stats::Selection& selection,
                                                    bool by_rank) {
  const bool is_overview = reports.empty();
  for (const stats::StatsReport& report : stats::stats_reports()) {
    if (is_overview && !report.is(stats::kOnRequest) &&
        !(report.is(stats::kOfWholeRun) && selection.analysis() != nullptr)) {
      reports.push_back(&report);
    }
  }
  std::vector<report::ComputedReport> computed;
  for (const stats::StatsReport* report : reports) {
    auto table = by_rank ? stats::compute_by_rank(*report, selection) : report->compute(selection);
    if (!is_overview || !table.rows.empty()) {
      computed.push_back({report, std::move(table)});
    }
  }
  return computed;
}

int run_stats(const Arguments& arguments) {
  const std::vector<const stats::StatsReport*> asked = asked_reports(arguments);
  analysis::Options options = analysis_options(arguments);
  const Run run = open_inputs(arguments.operands, arguments);
  stats::Selection selection(run, options.ranks, options.comm_pattern);
  if (selection.processes().empty()) {
    throw UsageError(fmt::format("--ranks {}: the run's ranks are {}", arguments.text("ranks"),
                                 format_ranks(run.ranks())));
  }
  std::optional<analysis::Analysis> analysis;
  if (arguments.has("iterations")) {
    options.diagnose = false;
    options.most_iteration_bytes = kMostIterationBytes;

    selection.limit_to_iterations(analysis.emplace(analysis::analyse(run, options)));
  }
  const auto reports = compute_reports(asked, selection, arguments.has("by-rank"));

  const std::string format = output_format(arguments, {"csv", "json"});
  const std::string path = arguments.text("output");
  write_output(path, [&](std::ostream& out) {
    if (format == "csv") {
      report::write_stats_csv(reports, asked.size() != 1, out);
    } else if (format == "json") {
      report::write_stats_json(reports, asked.size() != 1, out);
    } else if (reports.empty()) {
      out << "The run holds no range, call, kernel or counter; try --report operator_sum.\n";
    } else {
      report::write_stats_text(reports, asked.empty() ? kOverviewRows : SIZE_MAX,
                               output_style(path), out);
    }
  });
  return 0;
}

}  // namespace

Command stats_command() {
  return {
      .name = "stats",
      .summary = "Tabulate calls, kernels, copies and counters across ranks, as nsys stats does",
      .description =
          "Prints summary tables over all ranks. Without --report, it shows the usual ones that "
          "have rows. The reports are:" +
          stats_report_list(true),
      .operands = input_operands(),
      .options = with_analysis_options({
          {.flags = "-r,--report",
           .value_name = "NAME",
           .help = "A report, or several with commas between them.",
           .repeatable = true},
          {"-f,--format",
           "FORMAT",
           "What to write; an output file's extension also decides.",
           {"table", "column", "text", "csv", "json"},
           "table"},
          {"-o,--output", "FILE", "Write to this file instead of standard output."},
          {"--by-rank", "", "Give each rank rows of its own."},
      }),
      .examples = {{"dprof stats train.dprof", "The first rows of each usual report."},
                   {"dprof stats traces/ -r cuda_gpu_kern_sum --by-rank -f csv",
                    "Every kernel of every rank, for a spreadsheet."}},
      .run = run_stats};
}

}  // namespace dprof::launch
