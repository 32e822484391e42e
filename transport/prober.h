// Probes an aggregator's clock for as long as it lives, on sockets and a thread of its own, so that
// no probe queues behind trace data. It uses datagrams, and ZeroMQ while those go unanswered.
#pragma once

#include <memory>

#include "trace/batch.h"
#include "transport/address.h"
#include "transport/key.h"

namespace dprof::transport {

class Prober {
 public:
  Prober(const Address& address, const Key& key);
  ~Prober();

  /// Appends the probes chosen since the last call. With `flush`, the newest is among them.
  void take(Batch& batch, bool flush = false);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof::transport
