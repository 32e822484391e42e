// A command's help text, and the pieces of it that the man pages and completion share.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/command.h"

namespace dprof::launch {

/// "dprof 1.0.0 (run format 1)"
std::string version_line();

std::string comma_separated(const std::vector<std::string>& words);

/// "-o,--output" as {"-o", "--output"}.
std::vector<std::string> spellings_of(const Option& option);
/// "-o, --output FILE"
std::string option_synopsis(const Option& option);
/// Its help, with its choices and default.
std::string option_description(const Option& option);
/// "dprof report [options] INPUT..."
std::string command_synopsis(const Command& command, const std::string& program);

/// One line of a list in a help text, wrapped under a hanging indent.
std::string help_entry(const std::string& term, const std::string& description);
std::string help_text(const Command& command, const std::string& program);

/// " Did you mean X?" for the candidate nearest to a mistyped word, or "" if none is near.
std::string suggestion(const std::string& word, const std::vector<std::string>& candidates);

}  // namespace dprof::launch
