// Describes a command line as data, from which come its parser, help, man page and completion.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dprof::launch {

struct Option {
  std::string flags;       ///< "-o,--output". The last one, without dashes, is its name.
  std::string value_name;  ///< "FILE"; "" for a switch.
  std::string help;
  std::vector<std::string> choices{};
  std::string default_value{};
  bool repeatable = false;
  bool hidden = false;  ///< Accepted, but not shown in the help or offered for completion.

  /// Lets the value be left out: the option then has this one, unless a choice follows it.
  std::string value_when_alone{};

  std::string name() const;
};

struct Operands {
  std::string name;  ///< "INPUT"; "" if the command takes none.
  std::string help;
  int at_least = 0;
  int at_most = 0;  ///< kAnyNumber for no limit.
  /// The first operand starts another program's command line, which is passed on untouched.
  bool is_command = false;
};

constexpr int kAnyNumber = -1;

struct Example {
  std::string command;
  std::string purpose;
};

/// A parsed command line. Options go by their name: "output".
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;
  std::map<std::string, std::string> defaults;
  std::vector<std::string> operands;

  bool has(const std::string& option) const { return given.contains(option); }
  /// The last value given, else the default, else "".
  std::string text(const std::string& option) const;
  std::vector<std::string> all(const std::string& option) const;
  /// Throws UsageError unless it is a whole number within the limits.
  std::int64_t integer(const std::string& option, std::int64_t lowest, std::int64_t highest) const;
  /// Throws UsageError unless it is a finite number.
  double number(const std::string& option) const;
};

struct Command {
  std::string name;
  std::string summary;  ///< One line.
  std::string description;
  Operands operands;
  std::vector<Option> options;
  std::vector<Example> examples;
  /// Returns the exit status. May throw InputError or UsageError.
  std::function<int(const Arguments&)> run;
};

/// Parses `words` (without the program's name) and runs the command, or prints its help or the
/// version. Turns errors into one line on standard error, starting with `program`, and a status.
int run_command(const Command& command, const std::string& program,
                const std::vector<std::string>& words);

}  // namespace dprof::launch
