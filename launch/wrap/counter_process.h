// A sampler of counters as a child of the wrapper. It loads drivers' libraries, and if one of those
// crashed or hung in the wrapper, the launcher would end the whole job.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "trace/chunk.h"
#include "transport/descriptor.h"

namespace dprof::launch {

/// The wrapper's end. The child dies with the thread that made this, or soon after this is gone.
class CounterProcess {
 public:
  /// Starts the wrapper's executable again. The first word is the name that says what it does.
  explicit CounterProcess(const std::vector<std::string>& words);

  /// None of these three waits.
  void request();
  void poll(Batch& batch);
  void hang_up();
  /// Hangs up, and waits for the last rows.
  void finish(Batch& batch);

 private:
  pid_t pid_ = -1;
  transport::Descriptor socket_;
  std::string received_;
};

/// The child's end: the socket that is its standard input.
class WrapperLink {
 public:
  /// Names the process, and blocks the signals that are meant for the job.
  explicit WrapperLink(std::string_view name);

  void send(const Batch& rows);
  /// Both return false, at once, when the wrapper hangs up. A pause forgets the requests so far.
  bool pause(Nanos length);
  bool await_request();

 private:
  /// Whether a request came in that time.
  bool receive(int timeout_ms);

  ChunkEncoder encoder_;
  bool has_hung_up_ = false;
};

}  // namespace dprof::launch
