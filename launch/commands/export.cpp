#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "launch/cli/inputs.h"
#include "launch/cli/output_format.h"
#include "launch/commands/user_rules.h"
#include "report/graph/writers.h"
#include "report/tables/sqlite_export.h"
#include "trace/errors.h"

namespace dprof::launch {
namespace {

namespace fs = std::filesystem;

/// The file appears whole or not at all.
void export_database(const Run& run, const analysis::Options& options, const std::string& path) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    throw InputError(fmt::format("cannot write {}: a database must be a plain file", path));
  }
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  try {
    report::export_sqlite(run, options, draft);
    fs::rename(draft, path);
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

void export_graph(const Run& run, analysis::Options options, const std::string& format,
                  const Arguments& arguments) {
  constexpr int kTypicalIteration = -1;
  options.graph_iteration = kTypicalIteration;
  if (arguments.has("graph-iteration")) {
    options.graph_iteration = arguments.integer("graph-iteration", 0, INT32_MAX);
  }
  const auto graph = analysis::analyse(run, options).result.graph;
  if (!graph) {
    throw InputError(fmt::format(
        "{} has no such iteration to draw; name the range that marks one with --iteration",
        run.name));
  }
  write_output(arguments.text("output"), [&](std::ostream& out) {
    (format == "dot" ? report::write_graph_dot : report::write_graph_json)(*graph, out);
  });
}

int run_export(const Arguments& arguments) {
  const std::string format = output_format(arguments, {"dot", "json"});
  const std::string path = arguments.text("output");
  if (format == "sqlite" && (path.empty() || path == "-")) {
    throw UsageError("a database cannot go to standard output; name a file with -o");
  }
  if (format != "sqlite" && arguments.has("rules")) {
    throw UsageError("a graph cannot hold the findings of --rules; export to SQLite");
  }
  analysis::Options options = analysis_options(arguments);
  options.most_iteration_bytes = kMostIterationBytes;

  Run run = open_inputs(arguments.operands, arguments);
  if (format == "sqlite") {
    apply_user_rules(arguments, run, options);
    export_database(run, options, path);
  } else {
    export_graph(run, options, format, arguments);
  }
  return 0;
}

}  // namespace

Command export_command() {
  return {.name = "export",
          .summary = "Write a run to SQLite, or an iteration's graph as DOT or JSON",
          .description =
              "The SQLite database holds every event on one aligned clock, with the iterations, "
              "matched collectives, critical path and findings, for queries and rules of your own. "
              "The graph is that of one iteration across all ranks, with its critical path marked.",
          .operands = input_operands(),
          .options = with_analysis_options({
              {"-t,--type,--format",
               "FORMAT",
               "What to write; an output file's extension also decides.",
               {"sqlite", "dot", "json"},
               "sqlite"},
              {"-o,--output", "FILE", "The file to write. A graph may go to standard output."},
              {"--graph-iteration", "N", "The iteration to draw, instead of one of median length."},
              rules_option(),
          }),
          .examples = {{"dprof export train.dprof -o train.sqlite", "Everything, for SQL."},
                       {"dprof export train.dprof --graph-iteration 5 -o step.dot",
                        "The dependencies of one step, for Graphviz."}},
          .run = run_export};
}

}  // namespace dprof::launch
