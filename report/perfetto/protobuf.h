// Writes protobuf's wire format, as much of it as a Perfetto trace needs.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace dprof::report {

inline void append_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) {
    out += static_cast<char>(value | 0x80);
  }
  out += static_cast<char>(value);
}

/// Appends fields to a buffer. While a nested message lives, only it may be added to.
class ProtoMessage {
 public:
  explicit ProtoMessage(std::string& out) : out_(out) {}

  ProtoMessage(ProtoMessage& parent, int field) : out_(parent.out_) {
    tag(field, kLengthPrefixed);
    length_at_ = out_.size();
    out_ += '\0';
  }

  ProtoMessage(const ProtoMessage&) = delete;
  ProtoMessage& operator=(const ProtoMessage&) = delete;

  ~ProtoMessage() {
    if (length_at_ != std::string::npos) {
      std::string length;
      append_varint(length, out_.size() - length_at_ - 1);
      out_.replace(length_at_, 1, length);
    }
  }

  /// For every type that is a plain varint: int32, int64, uint32, uint64 and enums.
  void add_integer(int field, std::int64_t value) {
    tag(field, kVarint);
    append_varint(out_, value);
  }

  void add_fixed64(int field, std::uint64_t value) {
    tag(field, kFixed64);
    for (int shift = 0; shift < 64; shift += 8) {
      out_ += static_cast<char>(value >> shift);
    }
  }

  void add_double(int field, double value) {
    add_fixed64(field, std::bit_cast<std::uint64_t>(value));
  }

  /// A string, or a message that is already encoded.
  void add_bytes(int field, std::string_view bytes) {
    tag(field, kLengthPrefixed);
    append_varint(out_, bytes.size());
    out_ += bytes;
  }

 private:
  enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kLengthPrefixed = 2 };

  void tag(int field, WireType type) { append_varint(out_, field << 3 | type); }

  std::string& out_;
  std::size_t length_at_ = std::string::npos;
};

}  // namespace dprof::report
