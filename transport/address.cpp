#include "transport/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "trace/errors.h"
#include "trace/string_table.h"
#include "trace/units.h"

namespace dprof::transport {
namespace {

template <class Integer>
bool read_whole_number(std::string_view text, Integer& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size();
}

bool is_host_character(unsigned char character) {
  return std::isalnum(character) != 0 ||
         std::string_view(".-_:%").find(static_cast<char>(character)) != std::string_view::npos;
}

std::vector<std::string> outward_addresses(const ifaddrs* first, int family) {
  std::vector<std::string> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family ||
        (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) {
      continue;
    }
    const void* bytes = &reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
    if (family == AF_INET6) {
      const in6_addr* address = &reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr)->sin6_addr;
      if (IN6_IS_ADDR_LINKLOCAL(address)) {
        continue;
      }
      bytes = address;
    }
    std::array<char, INET6_ADDRSTRLEN> text{};
    addresses.emplace_back(inet_ntop(family, bytes, text.data(), text.size()));
  }
  return addresses;
}

}  // namespace

std::string Address::text() const {
  return is_ipv6() ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

Address parse_address(std::string_view text, std::string_view option) {
  const bool bracketed = text.starts_with('[') && text.find(']') != std::string_view::npos;
  const std::size_t host_end = std::min(text.find(bracketed ? ']' : ':'), text.size());
  const std::string_view rest = text.substr(bracketed ? host_end + 1 : host_end);
  Address address{std::string(bracketed ? text.substr(1, host_end - 1) : text.substr(0, host_end))};
  const bool has_sound_port =
      rest.empty() || (rest.starts_with(':') && read_whole_number(rest.substr(1), address.port));
  if (!has_sound_port || address.host.empty() ||
      !std::all_of(address.host.begin(), address.host.end(), is_host_character)) {
    throw UsageError(fmt::format("{}: '{}' is not an address; write HOST:PORT, such as node7:{}",
                                 option, printable(text), kDefaultPort));
  }
  return address;
}

std::vector<Address> parse_addresses(std::string_view text, std::string_view option) {
  std::vector<Address> addresses;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    addresses.push_back(parse_address(text.substr(start, end - start), option));
    start = end + 1;
  }
  return addresses;
}

std::size_t shard_of(std::string_view host, std::size_t shards) {
  const std::string_view label = host.substr(0, host.find('.'));
  std::uint64_t number = 0;
  if (!read_whole_number(label.substr(label.find_last_not_of("0123456789") + 1), number)) {
    number = string_id(host).value;
  }
  return number % shards;
}

std::vector<std::string> own_ip_addresses() {
  std::vector<std::string> addresses;
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) == 0) {
    addresses = outward_addresses(interfaces, AF_INET);
    if (addresses.empty()) {
      addresses = outward_addresses(interfaces, AF_INET6);
    }
    freeifaddrs(interfaces);
  }
  if (addresses.empty()) {
    addresses.emplace_back("127.0.0.1");
  }
  return addresses;
}

}  // namespace dprof::transport
