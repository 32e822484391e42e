// Where an aggregator listens.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dprof::transport {

constexpr std::uint16_t kDefaultPort = 7411;

/// One port number serves both ZeroMQ, over TCP, and clock probes, over UDP.
struct Address {
  std::string host;
  std::uint16_t port = kDefaultPort;

  bool is_ipv6() const { return host.find(':') != std::string::npos; }
  std::string text() const;
  friend bool operator==(const Address&, const Address&) = default;
};

/// "HOST", "HOST:PORT" or "[IPV6]:PORT". Throws UsageError, naming `option`.
Address parse_address(std::string_view text, std::string_view option);
/// The same, for a list with commas.
std::vector<Address> parse_addresses(std::string_view text, std::string_view option);

/// Which of `shards` aggregators takes the ranks of `host`. Numbered hosts are dealt out in turn.
std::size_t shard_of(std::string_view host, std::size_t shards);

/// The IP addresses by which other hosts may reach this one: IPv4 if it has any, else IPv6, else
/// loopback.
std::vector<std::string> own_ip_addresses();

}  // namespace dprof::transport
