// The duty of sampling a host's counters, which one of a job's wrappers on that host holds. When
// that wrapper ends, however it ends, another takes over.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collector/host/counter_sampler.h"
#include "launch/wrap/chunk_stream.h"
#include "launch/wrap/counter_process.h"
#include "launch/wrap/host_lock.h"

namespace dprof::launch {

/// The wrapper's executable samples the host's counters when it is started under this name.
constexpr std::string_view kCounterProcessName = "dprof-counters";
[[noreturn]] void counter_main(const std::vector<std::string>& words);

class HostDuty {
 public:
  HostDuty(const std::string& job_id, collector::CounterOptions options, transport::Sender& sender);

  /// Takes the duty if it is free, and sends what was sampled. Samples are dropped unless
  /// `is_capturing`.
  void attend(LocalTime now, bool is_capturing);
  void finish(bool is_capturing);

 private:
  void send(bool is_capturing);

  HostLock lock_;
  collector::CounterOptions options_;
  std::optional<CounterProcess> sampler_;
  ChunkStream stream_;
  Batch rows_;
};

}  // namespace dprof::launch
