// Other programs that dprof runs, such as nsys, python3 and ssh, and command lines for a shell.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dprof {

/// For each of a child's standard streams that is not to be ours, the descriptor that it gets.
using Redirections = std::map<int, int>;
/// In place of a descriptor: /dev/null.
constexpr int kNowhere = -1;

/// Looks for the first word on the PATH. Throws std::system_error if it cannot be started.
pid_t start_child(std::vector<std::string> words, const Redirections& redirections);
/// Gives its status as `waitpid` does.
int wait_for_child(pid_t child);

/// The text as a shell reads it back in one word.
std::string quoted_for_shell(std::string_view text);
/// The same for a user to read and paste: in quotes only if it needs them.
std::string shell_word(std::string_view text);

}  // namespace dprof
