#include "aggregator/live/options.h"

#include <fmt/format.h>

#include <charconv>

#include "trace/errors.h"
#include "trace/units.h"

namespace dprof::aggregator {
namespace {

/// Less would not hold the chunks that are in flight at any moment.
constexpr std::int64_t kSmallestMaxBytes = 256 << 10;

ListenAddress parse_listen_address(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  ListenAddress address{colon == std::string::npos || colon == 0 ? "127.0.0.1"
                                                                 : text.substr(0, colon)};
  if (address.host.starts_with('[') && address.host.ends_with(']')) {
    address.host = address.host.substr(1, address.host.size() - 2);
  }
  const char* end = text.data() + text.size();
  const char* digits = text.data() + (colon == std::string::npos ? 0 : colon + 1);
  if (std::from_chars(digits, end, address.port).ptr != end || address.port < 1 ||
      address.port > UINT16_MAX) {
    throw UsageError(fmt::format("--prometheus: '{}' is not PORT or HOST:PORT", printable(text)));
  }
  return address;
}

}  // namespace

LiveOptions LiveOptions::parse(const LiveSettings& settings) {
  LiveOptions options;
  for (const auto& [name, value] : settings) {
    if (name == "max-size") {
      options.max_bytes = parse_bytes(value, "--max-size");
    } else if (name == "hang-timeout") {
      options.hang_timeout_ns = parse_duration(value, "--hang-timeout");
    } else if (name == "iteration") {
      options.iteration_range = value;
    } else if (name == "prometheus") {
      options.prometheus = parse_listen_address(value);
    }
  }
  if (options.max_bytes && *options.max_bytes < kSmallestMaxBytes) {
    throw UsageError("--max-size must be at least " + format_bytes(kSmallestMaxBytes));
  }
  return options;
}

}  // namespace dprof::aggregator
