#include "transport/prober.h"

#include <sodium.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "transport/probe_filter.h"
#include "transport/probe_socket.h"
#include "transport/socket.h"
#include "transport/this_host.h"

namespace dprof::transport {
namespace {

// Probes go in bursts, because the first one warms the path for the others.
constexpr Nanos kProbeInterval = 40 * kMillisecond;
constexpr int kProbesPerBurst = 3;
// A clock needs no aligning with itself; these probes only measure the path.
constexpr Nanos kSameClockInterval = 5 * kSecond;
// Longer than a full send queue delays a datagram.
constexpr Nanos kExchangePatience = kSecond;

struct Exchange {
  std::uint64_t id = 0;
  ClockProbe probe;
  bool departed = false;
  bool replied = false;
  bool corrected = false;
};

/// One prober's sockets, and the exchanges that are under way on them.
class ProbeLine {
 public:
  ProbeLine(const Address& address, const Key& key)
      : endpoint_(resolve(address)), datagrams_(endpoint_, key), pings_(network_, address, key) {}

  const std::string& peer_clock() const { return peer_clock_; }

  /// Sends one probe, and waits a moment for it to come back.
  void probe_once(const Wakeup& interruption) {
    constexpr Nanos kUsualRoundTrip = 2 * kMillisecond;
    const LocalTime now = local_now();
    const bool datagrams_work = last_reply_ && now - *last_reply_ < kExchangePatience;
    if ((!datagrams_work || peer_clock_.empty()) &&
        (!ping_sent_ || now - *ping_sent_ > kExchangePatience)) {
      ping_sent_ = now;
      pings_.send(Ping{.sent_ns = local_now().ns});
      listen_until(now + kUsualRoundTrip, interruption, [&] { return !ping_sent_; });
    }
    Exchange& exchange = exchanges_.emplace_back();
    randombytes_buf(&exchange.id, sizeof exchange.id);
    exchange.probe.start = datagrams_.send({.exchange = exchange.id}, endpoint_);
    listen_until(exchange.probe.start + kUsualRoundTrip, interruption,
                 [&] { return exchanges_.back().corrected; });
  }

  template <class Condition>
  void listen_until(LocalTime deadline, const Wakeup& interruption, Condition is_done) {
    const std::array<Pollable, 3> sources{{pings_.pollable(),
                                           {.descriptor = datagrams_.descriptor()},
                                           {.descriptor = interruption.descriptor()}}};
    while (!is_done() && local_now() < deadline) {
      wait_for_any(sources, deadline - local_now());
      read_pings();
      read_datagrams();
    }
  }

  /// The round trips that have finished, or have stopped waiting for their correction.
  std::vector<ClockProbe> take_finished() {
    const LocalTime now = local_now();
    std::erase_if(exchanges_, [&](const Exchange& exchange) {
      const bool is_over = exchange.replied
                               ? exchange.corrected || now - exchange.probe.end > kProbeInterval
                               : now - exchange.probe.start > kExchangePatience;
      if (is_over && exchange.replied) {
        finished_.push_back(exchange.probe);
      }
      return is_over;
    });
    return std::exchange(finished_, {});
  }

 private:
  void read_pings() {
    while (const auto message = pings_.receive()) {
      const LocalTime now = local_now();
      if (const auto* ping = std::get_if<Ping>(&*message)) {
        peer_clock_ = ping->clock;
        ping_sent_.reset();
        finished_.push_back(
            {{ping->sent_ns}, now, string_id(ping->clock), ping->received_ns, ping->received_ns});
      }
    }
  }

  Exchange* find_exchange(const Datagram& datagram) {
    const auto found = std::find_if(exchanges_.begin(), exchanges_.end(),
                                    [&](const auto& open) { return open.id == datagram.exchange; });
    return found == exchanges_.end() ? nullptr : &*found;
  }

  void read_datagrams() {
    while (const auto left = datagrams_.next_departure()) {
      Exchange* exchange = find_exchange(left->datagram);
      if (exchange != nullptr && !std::exchange(exchange->departed, true)) {
        exchange->probe.start = std::max(exchange->probe.start, left->time);
      }
    }
    while (const auto arrived = datagrams_.next_arrival()) {
      const Datagram& datagram = arrived->datagram;
      Exchange* exchange = find_exchange(datagram);
      if (exchange == nullptr) {
        continue;
      }
      ClockProbe& probe = exchange->probe;
      if (datagram.kind == DatagramKind::kReply && !std::exchange(exchange->replied, true)) {
        probe = {probe.start,
                 arrived->time,
                 {datagram.clock},
                 datagram.received_ns,
                 datagram.replied_ns};
        // An aggregator that has come back on another clock must be asked its name again.
        last_reply_ = probe.peer_clock == string_id(peer_clock_) ? std::optional(arrived->time)
                                                                 : std::nullopt;
      } else if (datagram.kind == DatagramKind::kCorrection && exchange->replied &&
                 datagram.received_ns == probe.peer_received_ns) {
        probe.peer_replied_ns = std::max(probe.peer_replied_ns, datagram.replied_ns);
        exchange->corrected = true;
      }
    }
  }

  Network network_;
  Endpoint endpoint_;
  ProbeSocket datagrams_;
  Connection pings_;
  std::string peer_clock_;
  std::optional<LocalTime> ping_sent_;
  std::optional<LocalTime> last_reply_;
  std::deque<Exchange> exchanges_;
  std::vector<ClockProbe> finished_;
};

}  // namespace

struct Prober::State {
  std::mutex mutex;
  ProbeFilter filter;
  StringTable clocks;
  Wakeup wakeup;
  std::atomic<bool> stopping = false;
  std::thread thread;

  void probe(const Address& address, const Key& key) {
    ProbeLine line(address, key);
    const std::string own_clock = clock_name();
    while (!stopping) {
      const LocalTime start = local_now();
      for (int probe = 0; probe < kProbesPerBurst && !stopping; ++probe) {
        line.probe_once(wakeup);
      }
      collect(line);
      const Nanos interval = line.peer_clock() == own_clock ? kSameClockInterval : kProbeInterval;
      line.listen_until(start + interval, wakeup, [&] { return stopping.load(); });
    }
  }

  void collect(ProbeLine& line) {
    const std::lock_guard lock(mutex);
    clocks.intern(line.peer_clock());
    for (const ClockProbe& probe : line.take_finished()) {
      if (clocks.contains(probe.peer_clock)) {
        filter.add(probe);
      }
    }
  }
};

Prober::Prober(const Address& address, const Key& key) : state_(std::make_unique<State>()) {
  state_->thread = start_quiet_thread([state = state_.get(), address, key] {
    while (!state->stopping) {
      try {
        state->probe(address, key);
      } catch (const std::exception&) {
        // No name service or no descriptors, for now. The report shows the gap in its bound.
        wait_for_any(std::array{Pollable{.descriptor = state->wakeup.descriptor()}}, kSecond);
      }
    }
  });
}

Prober::~Prober() {
  state_->stopping = true;
  state_->wakeup.raise();
  state_->thread.join();
}

void Prober::take(Batch& batch, bool flush) {
  const std::lock_guard lock(state_->mutex);
  for (const ClockProbe& probe : state_->filter.take(flush)) {
    batch.strings.intern(state_->clocks[probe.peer_clock]);
    batch.probes.push_back(probe);
  }
}

}  // namespace dprof::transport
