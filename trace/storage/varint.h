// Zigzag varints: seven bits a byte, with small magnitudes of either sign kept short. Values are
// unsigned so that differences wrap instead of overflowing.
#pragma once

#include <bit>
#include <cstdint>
#include <string>

namespace dprof::storage {

constexpr std::uint64_t zigzag(std::uint64_t value) {
  return (value << 1) ^ (0 - (value >> 63));
}

constexpr std::size_t varint_bytes(std::uint64_t value) {
  return (std::bit_width(zigzag(value) | 1) + 6) / 7;
}

inline void put_varint(std::string& out, std::uint64_t value) {
  std::uint64_t bits = zigzag(value);
  for (; bits >= 0x80; bits >>= 7) {
    out.push_back(static_cast<char>(bits | 0x80));
  }
  out.push_back(static_cast<char>(bits));
}

/// Advances `at`. False if the bytes before `end` hold no whole varint.
inline bool get_varint(const std::uint8_t*& at, const std::uint8_t* end, std::uint64_t& value) {
  std::uint64_t bits = 0;
  for (unsigned shift = 0; at != end && shift < 64; shift += 7) {
    const std::uint8_t byte = *at++;
    bits |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) {
      value = (bits >> 1) ^ (0 - (bits & 1));
      return true;
    }
  }
  return false;
}

}  // namespace dprof::storage
