// The embedded aggregator as a process: started by the job's first wrapper, but in a session of its
// own, since a launcher's teardown must not take it along before the last chunks are written.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "aggregator/embedded.h"
#include "transport/descriptor.h"

namespace dprof::launch {

/// The wrapper's executable is the aggregator when it is started under this name.
constexpr std::string_view kAggregatorName = "dprof-aggregator";

/// `words` are those that AggregatorProcess passed. Returns the exit status.
int aggregator_main(const std::vector<std::string>& words);

class AggregatorProcess {
 public:
  explicit AggregatorProcess(const aggregator::EmbeddedOptions& options);

  /// Shows what it complained of, and starts it again if it is gone. Does not wait.
  void keep_alive();

 private:
  void start();

  std::vector<std::string> words_;
  transport::Descriptor output_;
  int starts_ = 0;
};

}  // namespace dprof::launch
