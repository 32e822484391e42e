// Ends in the way that its argument names, while two threads are recording ranges.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <string>
#include <thread>

#include "examples/nvtx_client.h"

namespace {

std::atomic<int> recorded{0};
std::atomic<bool> stopping{false};

void mark(const std::string& name) {
  example::nvtxRangePushA(name.c_str());
  example::nvtxRangePop();
}

void record_ranges() {
  while (!stopping) {
    mark("range " + std::to_string(recorded++));
    usleep(200);
  }
}

/// Children leave by exit, _exit and exec in turn, and half of them record first.
int fork_children(int count) {
  for (int child = 0; child < count; ++child) {
    const pid_t pid = fork();
    if (pid == 0) {
      if (child % 2 == 0) {
        mark("child");
      }
      if (child % 3 == 0) {
        std::exit(0);
      }
      if (child % 3 == 1) {
        execlp("true", "true", nullptr);
      }
      _exit(0);
    }
    int status = 1;
    if (waitpid(pid, &status, 0) != pid || status != 0) {
      return 1;
    }
  }
  return 0;
}

}  // namespace

int main(int count, char** words) {
  const std::string ending = count > 1 ? words[1] : "";
  mark("first");
  std::thread first(record_ranges);
  std::thread second(record_ranges);
  while (recorded < 10) {
    usleep(100);
  }
  if (ending == "fork") {
    const int status = fork_children(200);
    stopping = true;
    first.join();
    second.join();
    std::printf("%d\n", recorded.load());
    return status;
  }
  first.detach();
  second.detach();
  if (ending == "abort") {
    std::abort();
  } else if (ending == "sigterm" || ending == "sigkill") {
    kill(getpid(), ending == "sigterm" ? SIGTERM : SIGKILL);
    pause();
  } else if (ending == "thread-exit") {
    std::thread([] { std::exit(3); }).join();
  }
  return ending == "seven" ? 7 : 0;
}
