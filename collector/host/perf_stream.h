// One thread's stack samples and context switches, from perf_event_open.
//
// The events are per thread and in software, which any user may open on their own processes at the
// kernel's default setting, and which work in virtual machines.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "collector/host/address_space.h"
#include "collector/host/cpu_sampler.h"
#include "collector/host/unavailable.h"
#include "transport/descriptor.h"

namespace dprof::collector {

struct PerfRecord {
  enum Kind : std::uint8_t {
    kSample,
    kSwitchedIn,
    kPreempted,
    kBlocked,
    kCodeMapped,
    kLost,
    kExited
  };

  Kind kind = kSample;
  LocalTime time;
  StackCopy stack;
  std::int64_t lost = 0;
};

/// The thread was already on its way out.
class ThreadEnded : public Unavailable {
 public:
  ThreadEnded() : Unavailable("the thread has ended") {}
};

class PerfStream {
 public:
  /// Takes a smaller buffer if the limit on locked memory demands it. Throws Unavailable.
  PerfStream(pid_t thread, const CpuOptions& options, std::size_t buffer_bytes);
  PerfStream(const PerfStream&) = delete;
  PerfStream& operator=(const PerfStream&) = delete;
  ~PerfStream();

  /// Readable when the buffer is half full, and hung up once the thread has ended.
  int descriptor() const { return event_.get(); }
  /// A record's stack is valid only during the call. A buffer that was full ends with a kLost
  /// record at once; the kernel's own, with the count, comes only before its next record.
  void drain(const std::function<void(const PerfRecord&)>& visit);

 private:
  transport::Descriptor event_;
  void* mapping_ = nullptr;
  std::size_t data_bytes_;
  Nanos clock_offset_ns_;
  std::string wrapped_record_;
};

}  // namespace dprof::collector
