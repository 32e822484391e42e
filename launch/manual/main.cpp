// Run during the build: writes the man pages, shell completion and command reference below a
// folder.
#include <algorithm>
#include <filesystem>
#include <ostream>

#include "launch/cli/inputs.h"
#include "launch/commands/table.h"
#include "launch/manual/pages.h"
#include "launch/wrap/wrap_command.h"

namespace dprof::launch {

std::vector<Option> NamedCommand::shown_options() const {
  std::vector<Option> shown = command.options;
  std::erase_if(shown, [](const Option& option) { return option.hidden; });
  return shown;
}

std::string NamedCommand::page_name() const {
  std::string name = program;
  std::replace(name.begin(), name.end(), ' ', '-');
  return name;
}

namespace {

int write_manual(const Arguments& arguments) {
  const auto write = [&](const std::string& name, const std::string& text) {
    const auto path = std::filesystem::path(arguments.operands[0]) / name;
    std::filesystem::create_directories(path.parent_path());
    write_output(path, [&](std::ostream& out) { out << text; });
  };
  std::vector<NamedCommand> all = {{"dprof-wrap", wrap_command()}};
  for (const Command& command : all_commands()) {
    all.push_back({"dprof " + command.name, command});
  }
  for (const NamedCommand& named : all) {
    write("share/man/man1/" + named.page_name() + ".1", man_page(named));
  }
  write("share/man/man1/dprof.1", man_index(all));
  write("share/bash-completion/completions/dprof", bash_completion(all));
  write("share/bash-completion/completions/dprof-wrap", bash_completion(all));
  write("commands.md", markdown_reference(all));
  return 0;
}

}  // namespace
}  // namespace dprof::launch

int main(int argc, char** argv) {
  return dprof::launch::run_command(
      {.operands = {"FOLDER", "Where to write.", 1, 1}, .run = dprof::launch::write_manual},
      "dprof-manual", {argv + 1, argv + argc});
}
