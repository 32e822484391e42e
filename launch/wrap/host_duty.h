// The duty of sampling a host's counters, which one of a job's wrappers on that host holds. When
// that wrapper ends, however it ends, another takes over.
#pragma once

#include <optional>
#include <string>

#include "launch/wrap/chunk_stream.h"
#include "launch/wrap/counter_process.h"
#include "transport/descriptor.h"

namespace dprof::launch {

class HostDuty {
 public:
  HostDuty(const std::string& job_id, collector::CounterOptions options, transport::Sender& sender);

  /// Takes the duty if it is free, and sends what was sampled. Samples are dropped unless
  /// `is_capturing`.
  void attend(LocalTime now, bool is_capturing);
  void finish(bool is_capturing);

 private:
  bool try_to_take();
  void send(bool is_capturing);

  std::string lock_name_;
  collector::CounterOptions options_;
  transport::Descriptor lock_;
  LocalTime next_attempt_;
  std::optional<CounterProcess> sampler_;
  ChunkStream stream_;
  Batch rows_;
};

}  // namespace dprof::launch
