// The only file that includes CLI11, which is slow to compile.
#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "launch/cli/command.h"
#include "launch/cli/help.h"
#include "trace/errors.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

constexpr int kExitBadInput = 1;
constexpr int kExitBadUsage = 2;

void declare_options(const Command& command, CLI::App& app) {
  app.allow_extras();
  app.prefix_command(command.operands.is_command);
  app.set_version_flag("--version", version_line());
  for (const Option& option : command.options) {
    if (option.value_name.empty()) {
      app.add_flag(option.flags)->disable_flag_override();
    } else {
      app.add_option(option.flags)->type_name(option.value_name)->expected(1)->take_all();
    }
  }
}

/// Nsight Systems also accepts "-t=cuda", whose value CLI11 reads as "=cuda".
std::string value_of(const Option& option, const std::string& parsed,
                     const std::vector<std::string>& words) {
  const std::string first = spellings_of(option).front();
  const bool joined = parsed.starts_with('=') &&
                      std::find(words.begin(), words.end(), first + parsed) != words.end();
  std::string value = parsed.substr(joined ? 1 : 0);
  const auto& choices = option.choices;
  if (!choices.empty() && std::find(choices.begin(), choices.end(), value) == choices.end()) {
    throw UsageError(
        fmt::format("--{}: '{}' is not one of {}", option.name(), value, comma_separated(choices)));
  }
  return value;
}

[[noreturn]] void reject_option(const Command& command, const std::string& program,
                                const std::string& word) {
  std::vector<std::string> known;
  for (const Option& option : command.options) {
    if (!option.hidden) {
      known.push_back("--" + option.name());
    }
  }
  const std::string flag = word.substr(0, word.find('='));
  throw UsageError(fmt::format("unknown option {}.{} '{} --help' lists the options.", flag,
                               suggestion(flag, known), program));
}

std::vector<std::string> operands_of(const Command& command, const std::string& program,
                                     const std::vector<std::string>& unparsed) {
  const Operands& wanted = command.operands;
  std::vector<std::string> operands;
  bool options_ended = false;
  for (const std::string& word : unparsed) {
    if (options_ended || word.size() < 2 || word[0] != '-') {
      operands.push_back(word);
      options_ended = options_ended || wanted.is_command;
    } else if (word == "--") {
      options_ended = true;
    } else {
      reject_option(command, program, word);
    }
  }
  const auto count = static_cast<int>(operands.size());
  if (count < wanted.at_least) {
    throw UsageError(fmt::format("{}{} is missing. Usage: {}", count > 0 ? "another " : "",
                                 wanted.name, command_synopsis(command, program)));
  }
  if (wanted.at_most != kAnyNumber && count > wanted.at_most) {
    throw UsageError(fmt::format("'{}' is one argument too many. Usage: {}",
                                 operands[wanted.at_most], command_synopsis(command, program)));
  }
  return operands;
}

/// Gives their values to the options that stand alone, up to the first operand.
std::vector<std::string> with_implied_values(const Command& command,
                                             std::vector<std::string> words) {
  for (auto word = words.begin(); word != words.end() && word->starts_with('-') && *word != "--";
       ++word) {
    const auto option = std::ranges::find_if(command.options, [&](const Option& each) {
      return std::ranges::count(spellings_of(each), *word) > 0;
    });
    if (option == command.options.end() || option->value_name.empty()) {
      continue;
    }
    const bool is_last = word + 1 == words.end();
    if (!option->value_when_alone.empty() &&
        (is_last || std::ranges::count(option->choices, word[1]) == 0)) {
      word = words.insert(word + 1, option->value_when_alone);
    } else if (!is_last) {
      ++word;
    }
  }
  return words;
}

Arguments parse_arguments(const Command& command, const std::string& program,
                          const std::vector<std::string>& given) {
  const std::vector<std::string> words = with_implied_values(command, given);
  CLI::App app;
  declare_options(command, app);
  app.parse(std::vector<std::string>(words.rbegin(), words.rend()));

  Arguments arguments;
  arguments.operands = operands_of(command, program, app.remaining());
  for (const Option& option : command.options) {
    arguments.defaults[option.name()] = option.default_value;
    for (const std::string& parsed : app.get_option(spellings_of(option).back())->results()) {
      arguments.given[option.name()].push_back(value_of(option, parsed, words));
    }
  }
  return arguments;
}

int fail(const std::string& program, const char* message, int status) {
  std::fputs(fmt::format("{}: {}\n", program, printable(message)).c_str(), stderr);
  return status;
}

}  // namespace

int run_command(const Command& command, const std::string& program,
                const std::vector<std::string>& words) {
  try {
    return command.run(parse_arguments(command, program, words));
  } catch (const CLI::CallForHelp&) {
    std::fputs(help_text(command, program).c_str(), stdout);
    return 0;
  } catch (const CLI::CallForVersion& version) {
    std::puts(version.what());
    return 0;
  } catch (const CLI::ParseError& error) {
    return fail(program, error.what(), kExitBadUsage);
  } catch (const UsageError& error) {
    return fail(program, error.what(), kExitBadUsage);
  } catch (const std::bad_alloc&) {
    return fail(program, "out of memory; use a machine with more memory", kExitBadInput);
  } catch (const std::exception& error) {
    return fail(program, error.what(), kExitBadInput);
  }
}

}  // namespace dprof::launch
