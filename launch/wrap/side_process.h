// Starts the wrapper's own helpers. They get none of the job's descriptors: a launcher waits for
// its pipes to close, and so would wait for them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace dprof::launch {

enum class Attachment : std::uint8_t {
  kChild,     ///< The caller waits for it. It is killed if the calling thread ends first.
  kOrphan,    ///< In the wrapper's process group, with the caller's signal mask, but not its child.
  kDetached,  ///< In a session of its own, so that it outlives the job's teardown.
};

struct SideProcess {
  std::filesystem::path program;
  std::vector<std::string> words;  ///< From the name that `ps` shows.
  Attachment attachment = Attachment::kChild;
  int input = -1;   ///< Its standard input; /dev/null if negative.
  int output = -1;  ///< Its standard output and error; likewise.
};

/// The pid of a kChild, 0 for the other kinds, or -1 if it could not be created.
pid_t start_side_process(const SideProcess& process);

/// The null-terminated array that exec takes. It points into `words`.
std::vector<char*> exec_array(const std::vector<std::string>& words);

/// The open descriptors other than standard input, output and error.
std::vector<int> extra_descriptors();

}  // namespace dprof::launch
