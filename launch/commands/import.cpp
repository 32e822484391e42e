#include <fmt/format.h>

#include <filesystem>

#include "launch/cli/inputs.h"
#include "trace/errors.h"
#include "trace/run_directory.h"

namespace dprof::launch {
namespace {

/// "traces.dprof" for "traces/" or "traces.json.gz", or the next such name that is free.
std::filesystem::path free_run_name(const Run& run) {
  std::string stem = run.name.substr(0, run.name.find('.'));
  stem = stem.empty() ? "imported" : stem;
  std::filesystem::path path = stem + ".dprof";
  std::error_code ignored;
  for (int number = 1; std::filesystem::exists(path, ignored); ++number) {
    path = fmt::format("{}.{}.dprof", stem, number);
  }
  return path;
}

int run_import(const Arguments& arguments) {
  for (const std::string& input : arguments.operands) {
    if (is_run_directory(input)) {
      throw InputError(fmt::format("{} is a run directory already, and needs no import", input));
    }
  }
  const Run run = open_inputs(arguments.operands, arguments);
  const std::filesystem::path directory = arguments.has("output")
                                              ? std::filesystem::path(arguments.text("output"))
                                              : free_run_name(run);
  save_run(run, directory);
  fmt::print("Saved {} events of rank{} {} in {}\n",
             format_count(static_cast<std::int64_t>(run.event_count())),
             run.ranks().size() == 1 ? "" : "s", format_ranks(run.ranks()),
             printable(directory.string()));
  return 0;
}

}  // namespace

Command import_command() {
  return {
      .name = "import",
      .summary = "Save other profilers' traces as a run directory",
      .description =
          "Converts other profilers' traces to a run directory. This is optional, since every "
          "command reads them directly. But a run directory is far smaller, opens at once, and "
          "remembers --assign-ranks.",
      .operands =
          {"INPUT",
           "Files of PyTorch's, JAX's or TensorFlow's profiler or of Nsight Systems; PyTorch's "
           "flight-recorder dumps; or a folder of such files.",
           1, kAnyNumber},
      .options = with_input_options(
          {{"-o,--output", "DIR",
            "The run directory, which must be new or empty. By default it is named after the "
            "input."}}),
      .examples = {{"dprof import traces/ -o job.dprof", "One file for each rank."},
                   {"dprof import a.json b.json --assign-ranks a.json=0 --assign-ranks b.json=1",
                    "Files that do not state their ranks."}},
      .run = run_import};
}

}  // namespace dprof::launch
