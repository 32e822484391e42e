#include "launch/cli/help.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "report/text/wrap.h"
#include "trace/chunk.h"

namespace dprof::launch {
namespace {

constexpr std::size_t kHelpColumns = 100;
constexpr std::size_t kHelpIndent = 32;

std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string version_line() {
  return fmt::format("dprof {} (run format {})", DPROF_VERSION, kFormatVersion);
}

std::string comma_separated(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    text += (text.empty() ? "" : ", ") + word;
  }
  return text;
}

std::vector<std::string> spellings_of(const Option& option) {
  std::vector<std::string> spellings;
  for (std::size_t at = 0; at < option.flags.size(); at += spellings.back().size() + 1) {
    spellings.push_back(option.flags.substr(at, option.flags.find(',', at) - at));
  }
  return spellings;
}

std::string option_synopsis(const Option& option) {
  return comma_separated(spellings_of(option)) +
         (option.value_name.empty() ? "" : " " + option.value_name);
}

std::string option_description(const Option& option) {
  std::string text = option.help + (option.help.ends_with('.') ? "" : ".");
  if (!option.choices.empty()) {
    text += " One of: " + comma_separated(option.choices) + ".";
  }
  if (!option.default_value.empty()) {
    text += " Default: " + option.default_value + ".";
  }
  return option.repeatable ? text + " May be repeated." : text;
}

std::string command_synopsis(const Command& command, const std::string& program) {
  const Operands& operands = command.operands;
  std::string shown = operands.name;
  if (!shown.empty() && operands.at_most == kAnyNumber && !shown.ends_with("...")) {
    shown += "...";
  }
  for (int more = 1; more < operands.at_least; ++more) {
    shown = operands.name + (" " + shown);
  }
  if (!shown.empty()) {
    shown = operands.at_least == 0 ? " [" + shown + "]" : " " + shown;
  }
  return program + (command.options.empty() ? "" : " [options]") +
         (operands.is_command ? " [--]" : "") + shown;
}

std::string help_entry(const std::string& term, const std::string& description) {
  std::string first = "  " + term;
  if (first.size() + 2 > kHelpIndent) {
    return first + "\n" + report::wrap(description, kHelpColumns, std::string(kHelpIndent, ' '));
  }
  first.resize(kHelpIndent, ' ');
  return report::wrap(description, kHelpColumns, first);
}

std::string help_text(const Command& command, const std::string& program) {
  std::string text = fmt::format("Usage: {}\n\n", command_synopsis(command, program));
  text += report::wrap(command.description.empty() ? command.summary : command.description,
                       kHelpColumns);
  text += "\n";
  if (!command.operands.name.empty()) {
    text += help_entry(command.operands.name, command.operands.help);
  }
  for (const Option& option : command.options) {
    text += option.hidden ? "" : help_entry(option_synopsis(option), option_description(option));
  }
  text += help_entry("-h, --help", "Show this help.");
  text += command.examples.empty() ? "" : "\nExamples:\n";
  for (const Example& example : command.examples) {
    text += "  " + example.command + "\n" + report::wrap(example.purpose, kHelpColumns, "      ");
  }
  return text;
}

std::string suggestion(const std::string& word, const std::vector<std::string>& candidates) {
  // Two edits cover a swapped pair of letters; more would match unrelated short words.
  std::size_t least = std::min<std::size_t>(3, word.size() / 2 + 1);
  std::string best;
  for (const std::string& candidate : candidates) {
    if (const std::size_t distance = edit_distance(word, candidate); distance < least) {
      least = distance;
      best = " Did you mean " + candidate + "?";
    }
  }
  return best;
}

}  // namespace dprof::launch
