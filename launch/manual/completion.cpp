#include <fmt/format.h>

#include "launch/cli/help.h"
#include "launch/manual/pages.h"

namespace dprof::launch {
namespace {

constexpr const char* kCompletionScript =
    R"sh(# Completion for dprof and dprof-wrap, in bash, or in zsh after `autoload bashcompinit; bashcompinit`.
_dprof() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} words=
  local command=${{COMP_WORDS[0]##*/}}
  [ "$command" = dprof ] && [ "$COMP_CWORD" -gt 1 ] && command="dprof ${{COMP_WORDS[1]}}"
  case "$command:$before:$word" in
    dprof:*) words='{}' ;;
{}  esac
  # With no word to offer, the shell completes file names.
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _dprof dprof dprof-wrap
)sh";

std::string completion_cases(const NamedCommand& named) {
  std::string cases;
  std::string flags = "--help";
  for (const Option& option : named.shown_options()) {
    std::string choices;
    for (const std::string& choice : option.choices) {
      choices += choice + " ";
    }
    for (const std::string& flag : spellings_of(option)) {
      flags += " " + flag;
      if (!choices.empty()) {
        cases += fmt::format("    '{}:{}':*) words='{}' ;;\n", named.program, flag, choices);
      }
    }
  }
  return cases + fmt::format("    '{}':*:-*) words='{}' ;;\n", named.program, flags);
}

}  // namespace

std::string bash_completion(const std::vector<NamedCommand>& all) {
  std::string subcommands = "--help --version";
  std::string cases;
  for (const NamedCommand& named : all) {
    subcommands += named.program.starts_with("dprof ") ? " " + named.command.name : "";
    cases += completion_cases(named);
  }
  return fmt::format(fmt::runtime(kCompletionScript), subcommands, cases);
}

}  // namespace dprof::launch
