// One process's numbered chunks, on their way to the sender.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "launch/wrap/roles.h"
#include "trace/chunk.h"
#include "transport/sender.h"

namespace dprof::launch {

class ChunkStream {
 public:
  explicit ChunkStream(transport::Sender& sender);

  /// Comes before any rows, and again whenever the role changes.
  void identify(pid_t pid, std::string_view program, const Role& role);
  /// Sends the rows, and removes them from `rows`.
  void send(Batch& rows);
  void end(const Ending& ending);

 private:
  transport::Sender& sender_;
  ChunkEncoder encoder_;
};

}  // namespace dprof::launch
