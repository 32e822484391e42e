// The reference material that is made from the commands' descriptions, so that it cannot go stale.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/command.h"

namespace dprof::launch {

/// A command with the words that start it: "dprof report" or "dprof-wrap".
struct NamedCommand {
  std::string program;
  Command command;

  /// Its options, without the hidden ones.
  std::vector<Option> shown_options() const;
  /// "dprof-report"
  std::string page_name() const;
};

std::string man_page(const NamedCommand& named);
/// dprof(1), which lists the others.
std::string man_index(const std::vector<NamedCommand>& all);
std::string markdown_reference(const std::vector<NamedCommand>& all);
std::string bash_completion(const std::vector<NamedCommand>& all);

}  // namespace dprof::launch
