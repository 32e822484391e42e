// `dprof`: picks the subcommand and runs it.
#include <fmt/format.h>

#include "launch/cli/help.h"
#include "launch/commands/table.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

constexpr int kExitWrongCommandLine = 2;

std::string overview(const std::vector<Command>& commands) {
  std::string text =
      "Usage: dprof COMMAND [options]\n\n"
      "Tells why a distributed GPU job's steps are slow, which rank or link is to blame, and what\n"
      "fixing it would gain. Record a job by putting dprof-wrap before its program:\n\n"
      "  mpirun -np 16 dprof-wrap ./train\n\nCommands:\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  }
  return text + "\n'dprof COMMAND --help' shows a command's options and examples.\n";
}

int run_dprof(std::vector<std::string> words) {
  const std::vector<Command> commands = all_commands();
  if (words.empty()) {
    fmt::print(stderr, "{}", overview(commands));
    return kExitWrongCommandLine;
  }
  if (words[0] == "help" && words.size() > 1) {
    words = {words[1], "--help"};
  }
  const std::string& name = words[0];
  if (name == "-h" || name == "--help" || name == "help" || name == "--version") {
    fmt::print("{}", name == "--version" ? version_line() + "\n" : overview(commands));
    return 0;
  }
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) {
      return run_command(command, "dprof " + name, {words.begin() + 1, words.end()});
    }
    names.push_back(command.name);
  }
  const std::string hint =
      name == "profile" ? " To record a job, run dprof-wrap COMMAND." : suggestion(name, names);
  fmt::print(stderr, "dprof: unknown command '{}'.{} 'dprof --help' lists the commands.\n",
             printable(name), hint);
  return kExitWrongCommandLine;
}

}  // namespace
}  // namespace dprof::launch

int main(int argc, char** argv) {
  return dprof::launch::run_dprof({argv + 1, argv + argc});
}
