// Lets one of a host's wrappers take a duty. The lock is an abstract socket name: like the NICs it
// belongs to a network namespace, and the kernel frees it when its holder dies.
#pragma once

#include <string>
#include <utility>

#include "trace/types.h"
#include "transport/descriptor.h"

namespace dprof::launch {

class HostLock {
 public:
  explicit HostLock(std::string name) : name_(std::move(name)) {}

  /// Whether this holds the lock. It tries at most twice a second, so it may be called often.
  bool try_to_hold(LocalTime now);

 private:
  std::string name_;
  transport::Descriptor socket_;
  LocalTime next_attempt_;
};

}  // namespace dprof::launch
