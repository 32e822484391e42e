// The host's counter sampler as a child of the wrapper. It loads drivers' libraries, and if one of
// those crashed or hung in the wrapper, the launcher would end the whole job.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "collector/host/counter_sampler.h"
#include "transport/descriptor.h"

namespace dprof::launch {

/// The wrapper's executable is the sampler when it is started under this name.
constexpr std::string_view kCounterProcessName = "dprof-counters";

/// Writes chunks to the socket that is its standard input, until that is closed.
[[noreturn]] void counter_main(const std::vector<std::string>& words);

/// Used like a CounterSampler. The child dies with the thread that made this.
class CounterProcess {
 public:
  explicit CounterProcess(const collector::CounterOptions& options);

  void poll(Batch& batch);
  void finish(Batch& batch);

 private:
  pid_t pid_ = -1;
  transport::Descriptor socket_;
  std::string received_;
};

}  // namespace dprof::launch
