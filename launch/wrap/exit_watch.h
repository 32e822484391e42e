// Learns when and how a process ends that is not the wrapper's child.
//
// The order in which ranks die tells the first failure from those that it caused. And before Linux
// 6.15, an exit status can be read only until the parent reaps the process. So a thread blocks
// until the moment of the exit.
#pragma once

#include <sys/types.h>

#include <future>
#include <optional>

#include "trace/types.h"
#include "transport/descriptor.h"

namespace dprof::launch {

struct Exit {
  LocalTime time;
  std::optional<int> wait_status;
};

class ExitWatch {
 public:
  explicit ExitWatch(pid_t pid);
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch();

  /// Call it only once the process has ended.
  Exit await() const { return exit_.get(); }

 private:
  Exit watch(pid_t pid) const;

  transport::Descriptor process_;
  transport::Descriptor cancel_;
  std::shared_future<Exit> exit_;  ///< Last, since its destructor waits for the thread.
};

}  // namespace dprof::launch
