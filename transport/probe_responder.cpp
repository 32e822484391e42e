#include "transport/probe_responder.h"

#include <vector>

#include "trace/string_table.h"
#include "transport/socket.h"
#include "transport/this_host.h"

namespace dprof::transport {

ProbeResponder::ProbeResponder(const Address& address, const Key& key)
    : socket_(resolve(address), key) {
  if (socket_.bind(resolve(address))) {
    thread_ = start_quiet_thread([this] { respond(); });
  }
}

ProbeResponder::~ProbeResponder() {
  stopping_ = true;
  wakeup_.raise();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void ProbeResponder::respond() {
  // Who awaits a correction, by a hash of the exchange. A collision only costs one correction.
  constexpr std::size_t kSlots = 1024;
  struct Asker {
    std::uint64_t exchange = 0;
    Endpoint endpoint;
  };
  std::vector<Asker> askers(kSlots);
  const std::uint64_t clock = string_id(clock_name()).value;
  const std::array<Pollable, 2> sources{
      {{.descriptor = socket_.descriptor()}, {.descriptor = wakeup_.descriptor()}}};

  while (!stopping_) {
    const auto question = socket_.next_arrival();
    if (question && question->datagram.kind == DatagramKind::kQuestion) {
      const std::uint64_t exchange = question->datagram.exchange;
      askers[exchange % kSlots] = {exchange, question->source};
      socket_.send({DatagramKind::kReply, exchange, clock, question->time.ns, local_now().ns},
                   question->source);
    }
    while (auto left = socket_.next_departure()) {
      // Each virtual device on the way stamps it again, and only the first is surely early enough.
      Asker& asker = askers[left->datagram.exchange % kSlots];
      if (left->datagram.kind == DatagramKind::kReply &&
          asker.exchange == left->datagram.exchange) {
        left->datagram.kind = DatagramKind::kCorrection;
        left->datagram.replied_ns = left->time.ns;
        socket_.send(left->datagram, asker.endpoint);
        asker.exchange = 0;
      }
    }
    if (!question) {
      wait_for_any(sources, kSecond);
    }
  }
}

}  // namespace dprof::transport
