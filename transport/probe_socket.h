// Clock probes as sealed UDP datagrams, timed by the kernel.
//
// The kernel stamps a datagram as the driver takes it and as it comes in, so the time that it spent
// in a send queue, or waiting for a thread to wake, is no part of the round trip. Where the kernel
// gives no stamp the program's own is used, which widens the bound but keeps it true.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>

#include "trace/types.h"
#include "transport/address.h"
#include "transport/descriptor.h"
#include "transport/key.h"

namespace dprof::transport {

enum class DatagramKind : std::uint8_t {
  kQuestion,
  kReply,
  kCorrection,  ///< Follows a reply, with the time at which that reply really left.
};

/// All kinds have one size, so both directions take equally long on the wire.
struct Datagram {
  DatagramKind kind = DatagramKind::kQuestion;
  std::uint64_t exchange = 0;  ///< Random, and the same in all three.
  std::uint64_t clock = 0;     ///< The `string_id` of the replier's clock.
  Nanos received_ns = 0;
  Nanos replied_ns = 0;
};

struct Endpoint {
  sockaddr_storage address{};
  socklen_t size = 0;
};

/// Throws InputError.
Endpoint resolve(const Address& address);
/// The address with its host as a number. Throws InputError.
Address numeric(const Address& address);

struct StampedDatagram {
  Datagram datagram;
  LocalTime time;
  Endpoint source;
};

class ProbeSocket {
 public:
  /// Throws InputError.
  ProbeSocket(const Endpoint& like, const Key& key);
  bool bind(const Endpoint& endpoint);
  int descriptor() const { return socket_.get(); }

  /// Returns a time no later than the departure.
  LocalTime send(const Datagram& datagram, const Endpoint& to);
  /// The next datagram sealed with the key, with a time no earlier than its arrival.
  std::optional<StampedDatagram> next_arrival();
  /// The next of this socket's own datagrams that has left, with a time no later than that.
  std::optional<StampedDatagram> next_departure();

 private:
  /// The kernel stamps by the wall clock, so only a stamp's age is used, and only if the wall clock
  /// has run steadily since before the stamp.
  struct Reading {
    LocalTime before;
    Nanos wall_ns = 0;
    LocalTime after;
  };
  Reading read_clocks();
  std::optional<StampedDatagram> next(bool departure);

  Descriptor socket_;
  Key key_;
  Reading last_reading_;
  LocalTime steady_since_;
};

}  // namespace dprof::transport
