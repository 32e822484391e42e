// Answers clock probes, on a socket and a thread that do nothing else.
#pragma once

#include <atomic>
#include <thread>

#include "transport/probe_socket.h"

namespace dprof::transport {

class ProbeResponder {
 public:
  /// If the UDP port is taken it answers nothing, and probers fall back to ZeroMQ.
  ProbeResponder(const Address& address, const Key& key);
  ~ProbeResponder();

 private:
  void respond();

  ProbeSocket socket_;
  Wakeup wakeup_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace dprof::transport
