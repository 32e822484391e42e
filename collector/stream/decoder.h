// A decoder turns one family of a process's ring records into rows. `decoders.cpp` lists them.
#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "collector/ring/reader.h"
#include "trace/batch.h"

namespace dprof::collector {

/// A batch's texts may be cleared between drains, so a decoder keeps texts rather than their ids.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// One thread's records come in order; different threads' come in none.
  virtual void decode(const ring::Record& record, Batch& batch) = 0;

  /// Ends a drain. Every record that was published before `cut` has been decoded. `cut` is
  /// LocalTime::max() in the last drain.
  virtual void settle(LocalTime /*cut*/, Batch& /*batch*/) {}

  /// Adds an OpenRange for whatever is open. Called about once a second, and at the process's end.
  virtual void list_open(LocalTime /*now*/, Batch& /*batch*/) {}
};

/// One for each ring::Family, in that order.
std::vector<std::unique_ptr<Decoder>> make_decoders(pid_t pid);

}  // namespace dprof::collector
