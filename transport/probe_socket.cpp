#include "transport/probe_socket.h"

#include <endian.h>
#include <fmt/format.h>
#include <linux/net_tstamp.h>
#include <netdb.h>
#include <sodium.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>

#include "trace/errors.h"
#include "transport/this_host.h"

namespace dprof::transport {
namespace {

// Time services slew the wall clock by at most 500 ppm, on top of a correction as large.
constexpr Nanos kSlewDivisor = 1000;

using PlainDatagram = std::array<std::uint64_t, 5>;
constexpr std::size_t kNonceBytes = crypto_secretbox_NONCEBYTES;
using SealedDatagram =
    std::array<unsigned char, kNonceBytes + crypto_secretbox_MACBYTES + sizeof(PlainDatagram)>;

SealedDatagram seal(const Datagram& datagram, const Key& key) {
  const PlainDatagram plain{htole64(static_cast<std::uint64_t>(datagram.kind)),
                            htole64(datagram.exchange), htole64(datagram.clock),
                            htole64(datagram.received_ns), htole64(datagram.replied_ns)};
  SealedDatagram sealed{};
  randombytes_buf(sealed.data(), kNonceBytes);
  crypto_secretbox_easy(sealed.data() + kNonceBytes,
                        reinterpret_cast<const unsigned char*>(plain.data()), sizeof plain,
                        sealed.data(), key.bytes.data());
  return sealed;
}

std::optional<Datagram> unseal(const unsigned char* sealed, const Key& key) {
  PlainDatagram plain{};
  if (crypto_secretbox_open_easy(reinterpret_cast<unsigned char*>(plain.data()),
                                 sealed + kNonceBytes, sizeof(SealedDatagram) - kNonceBytes, sealed,
                                 key.bytes.data()) != 0) {
    return std::nullopt;
  }
  return Datagram{static_cast<DatagramKind>(le64toh(plain[0])), le64toh(plain[1]),
                  le64toh(plain[2]), static_cast<Nanos>(le64toh(plain[3])),
                  static_cast<Nanos>(le64toh(plain[4]))};
}

/// 0 if the kernel gave none.
Nanos kernel_stamp(msghdr& header) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SO_TIMESTAMPING) {
      timespec stamp{};
      std::memcpy(&stamp, CMSG_DATA(part), sizeof stamp);
      return stamp.tv_sec * kSecond + stamp.tv_nsec;
    }
  }
  return 0;
}

/// From the kernel itself: a preloaded library may shift the C library's, but not the stamps.
Nanos kernel_wall_clock() {
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace

Endpoint resolve(const Address& address) {
  const addrinfo hints{.ai_family = address.is_ipv6() ? AF_INET6 : AF_INET,
                       .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (error != 0) {
    throw InputError(fmt::format("cannot find the host {}: {}", address.host, gai_strerror(error)));
  }
  Endpoint endpoint{.size = found->ai_addrlen};
  std::memcpy(&endpoint.address, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return endpoint;
}

Address numeric(const Address& address) {
  const Endpoint endpoint = resolve(address);
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&endpoint.address), endpoint.size, host.data(),
              host.size(), nullptr, 0, NI_NUMERICHOST);
  return {host.data(), address.port};
}

ProbeSocket::ProbeSocket(const Endpoint& like, const Key& key)
    : socket_(socket(like.address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      key_(key.derive("probe")) {
  if (!socket_.is_open()) {
    throw InputError(fmt::format("cannot open a socket for probes: {}", std::strerror(errno)));
  }
  const int stamps =
      SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_RX_SOFTWARE;
  setsockopt(socket_.get(), SOL_SOCKET, SO_TIMESTAMPING, &stamps, sizeof stamps);
  steady_since_ = read_clocks().after;
}

bool ProbeSocket::bind(const Endpoint& endpoint) {
  // The kernel grants what it may of this, which holds a burst from a few thousand hosts.
  constexpr int kBufferBytes = 4 << 20;
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &kBufferBytes, sizeof kBufferBytes);
  return ::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&endpoint.address),
                endpoint.size) == 0;
}

LocalTime ProbeSocket::send(const Datagram& datagram, const Endpoint& to) {
  const SealedDatagram sealed = seal(datagram, key_);
  const LocalTime before = read_clocks().after;
  sendto(socket_.get(), sealed.data(), sealed.size(), 0,
         reinterpret_cast<const sockaddr*>(&to.address), to.size);
  return before;
}

std::optional<StampedDatagram> ProbeSocket::next_arrival() {
  return next(false);
}

std::optional<StampedDatagram> ProbeSocket::next_departure() {
  return next(true);
}

ProbeSocket::Reading ProbeSocket::read_clocks() {
  // The first reading after a sleep misses the caches, so take the tightest of a few.
  constexpr int kReadings = 3;
  Reading best;
  for (int attempt = 0; attempt < kReadings; ++attempt) {
    const Reading reading{local_now(), kernel_wall_clock(), local_now()};
    if (attempt == 0 || reading.after - reading.before < best.after - best.before) {
      best = reading;
    }
  }
  const Nanos wall_elapsed = best.wall_ns - last_reading_.wall_ns;
  const Nanos shortest = best.before - last_reading_.after;
  const Nanos longest = best.after - last_reading_.before;
  if (wall_elapsed < shortest - longest / kSlewDivisor ||
      wall_elapsed > longest + longest / kSlewDivisor) {
    steady_since_ = best.after;
  }
  last_reading_ = best;
  return best;
}

std::optional<StampedDatagram> ProbeSocket::next(bool departure) {
  while (true) {
    // A departure comes back with the headers of every layer in front of it.
    std::array<unsigned char, 512> packet{};
    alignas(cmsghdr) std::array<char, 256> control{};
    Endpoint source;
    iovec buffer{packet.data(), packet.size()};
    msghdr header{.msg_name = &source.address,
                  .msg_namelen = sizeof source.address,
                  .msg_iov = &buffer,
                  .msg_iovlen = 1,
                  .msg_control = control.data(),
                  .msg_controllen = control.size()};
    const ssize_t size = recvmsg(socket_.get(), &header, departure ? MSG_ERRQUEUE : 0);
    if (size < 0) {
      return std::nullopt;
    }
    source.size = header.msg_namelen;
    const ssize_t headers = size - static_cast<ssize_t>(sizeof(SealedDatagram));
    const auto datagram = headers < 0 ? std::nullopt : unseal(packet.data() + headers, key_);
    if (!datagram) {
      continue;
    }
    const Reading now = read_clocks();
    const Nanos age = now.wall_ns - kernel_stamp(header);
    const bool is_stamped = age >= 0 && now.before - age > steady_since_;
    if (!departure) {
      const Nanos least_age = is_stamped ? age - age / kSlewDivisor : 0;
      return StampedDatagram{*datagram, now.after - least_age, source};
    }
    if (is_stamped) {
      return StampedDatagram{*datagram, now.before - (age + age / kSlewDivisor), source};
    }
  }
}

}  // namespace dprof::transport
