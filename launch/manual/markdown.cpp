#include <fmt/format.h>

#include "launch/cli/help.h"
#include "launch/manual/pages.h"
#include "report/text/wrap.h"

namespace dprof::launch {
namespace {

constexpr std::size_t kMarkdownColumns = 100;

std::string table_row(const std::string& term, const std::string& description) {
  const auto cell = [](const std::string& text) {
    std::string escaped;
    for (const char letter : text) {
      escaped += letter == '|' ? "\\" : "";
      escaped += letter == '\n' ? ' ' : letter;
    }
    return escaped;
  };
  return fmt::format("| {} | {} |\n", cell(term), cell(description));
}

std::string markdown_section(const NamedCommand& named) {
  const Command& command = named.command;
  std::string text = fmt::format("\n## {}\n\n`{}`\n\n{}\n| Argument | Meaning |\n|---|---|\n",
                                 named.program, command_synopsis(command, named.program),
                                 report::wrap(command.description, kMarkdownColumns));
  if (!command.operands.name.empty()) {
    text += table_row("`" + command.operands.name + "`", command.operands.help);
  }
  for (const Option& option : named.shown_options()) {
    text += table_row("`" + option_synopsis(option) + "`", option_description(option));
  }
  text += "\n```sh\n";
  for (const Example& example : command.examples) {
    text += fmt::format("# {}\n{}\n", example.purpose, example.command);
  }
  return text + "```\n";
}

}  // namespace

std::string markdown_reference(const std::vector<NamedCommand>& all) {
  std::string text =
      "<!-- Made from the commands' own descriptions by: cmake --build build -t update-docs -->\n"
      "# Commands\n\n"
      "`dprof` exits with 0 on success, 1 on input that it cannot use and 2 on a wrong command "
      "line.\n"
      "Input that is damaged but partly usable gives a result and a warning.\n\n"
      "| Command | What it does |\n|---|---|\n";
  for (const NamedCommand& named : all) {
    text += table_row(fmt::format("[{}](#{})", named.program, named.page_name()),
                      named.command.summary);
  }
  for (const NamedCommand& named : all) {
    text += markdown_section(named);
  }
  return text;
}

}  // namespace dprof::launch
