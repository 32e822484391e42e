// `mpirun -np N dprof-mpi report RUN`: `dprof report` with the ranks' events read by N processes.
// It is a program of its own so that `dprof` needs no MPI.
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "launch/commands/report.h"
#include "launch/mpi/spread.h"
#include "trace/errors.h"
#include "trace/run_directory.h"

namespace dprof::launch::mpi {
namespace {

void check_arguments(const Arguments& arguments) {
  for (const std::string& path : arguments.operands) {
    if (std::filesystem::exists(path) && !is_run_directory(path)) {
      throw InputError(fmt::format(
          "{} is not a run directory; turn it into one with `dprof import`, once for all hosts",
          path));
    }
  }
}

Command spread_report(Leader& leader) {
  Command command = report_command_with(nullptr);
  command.description =
      "Writes what `dprof report` does, byte for byte, with the ranks' events read by all of the "
      "MPI processes. Every host must see the run at the same path. An HTML page is written by "
      "the first process alone.";
  command.operands = {"RUN", "A run directory, or several that hold one job.", 1, kAnyNumber};
  std::erase_if(command.options,
                [](const Option& option) { return option.name() == "assign-ranks"; });
  command.examples = {{"mpirun -np 16 dprof-mpi report train.dprof -o report.json",
                       "Analyse a large run on several machines."}};
  command.run = [&leader](const Arguments& arguments) {
    check_arguments(arguments);
    const auto analyse = [&](const Run& run, const analysis::Options& options) {
      return leader.analyse(arguments.operands, run, options);
    };
    return report_command_with(analyse).run(arguments);
  };
  return command;
}

int lead(const World& world, std::vector<std::string> words) {
  Leader leader(world);
  if (!words.empty() && words.front() == "report") {
    words.erase(words.begin());
  } else if (words.empty() ||
             (words[0] != "--help" && words[0] != "-h" && words[0] != "--version")) {
    fmt::print(stderr,
               "dprof-mpi: its one command is `report`: mpirun -np N dprof-mpi report RUN\n");
    return 2;
  }
  // mpirun gives us a terminal even when its own output goes to a file.
  setenv("TERM", "dumb", 1);
  return run_command(spread_report(leader), "dprof-mpi report", words);
}

}  // namespace
}  // namespace dprof::launch::mpi

int main(int argc, char** argv) {
  namespace mpi = dprof::launch::mpi;
  const mpi::World world;
  if (world.own_number() == mpi::kLeader) {
    return mpi::lead(world, {argv + 1, argv + argc});
  }
  mpi::follow(world);
  return 0;
}
