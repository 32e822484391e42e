#include <fmt/format.h>

#include "launch/cli/help.h"
#include "launch/manual/pages.h"

namespace dprof::launch {
namespace {

/// One line of roff that shows the text as it is.
std::string roff(const std::string& text) {
  std::string line = "\\&";
  for (const char letter : text) {
    if (letter == '\\' || letter == '-' || letter == '\'') {
      line += letter == '\\' ? "\\e" : (letter == '-' ? "\\-" : "\\(aq");
    } else {
      line += letter == '\n' ? std::string("\n\\&") : std::string(1, letter);
    }
  }
  return line + "\n";
}

std::string roff_entry(const std::string& term, const std::string& description) {
  return ".TP\n.B " + roff(term) + roff(description);
}

std::string roff_start(const std::string& name, const std::string& summary,
                       const std::string& synopsis) {
  return fmt::format(".TH {} 1 \"\" \"{}\"\n.SH NAME\n{} \\- {}\n.SH SYNOPSIS\n{}", name,
                     version_line(), name, summary, roff(synopsis));
}

}  // namespace

std::string man_page(const NamedCommand& named) {
  const Command& command = named.command;
  std::string page =
      roff_start(named.page_name(), command.summary, command_synopsis(command, named.program));
  page += ".SH DESCRIPTION\n" + roff(command.description) + ".SH OPTIONS\n";
  if (!command.operands.name.empty()) {
    page += roff_entry(command.operands.name, command.operands.help);
  }
  for (const Option& option : named.shown_options()) {
    page += roff_entry(option_synopsis(option), option_description(option));
  }
  page += ".SH EXAMPLES\n";
  for (const Example& example : command.examples) {
    page += roff_entry(example.command, example.purpose);
  }
  return page + ".SH SEE ALSO\n.BR dprof (1)\n";
}

std::string man_index(const std::vector<NamedCommand>& all) {
  std::string page =
      roff_start("dprof", "A profiler for distributed GPU jobs", "dprof COMMAND [options]");
  page += ".SH COMMANDS\n";
  for (const NamedCommand& named : all) {
    page +=
        roff_entry(named.program, named.command.summary + ". See " + named.page_name() + "(1).");
  }
  return page + ".SH EXIT STATUS\n" +
         roff("0 on success, 1 on input that cannot be used, 2 on a wrong command line.");
}

}  // namespace dprof::launch
