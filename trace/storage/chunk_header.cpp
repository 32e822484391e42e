#include "trace/storage/chunk_header.h"

#include <xxhash.h>

#include <cstring>

namespace dprof {
namespace {

struct StoredHeader {
  char magic[4];
  std::uint16_t version;
  std::uint8_t kind;
  std::uint8_t reserved;
  std::uint32_t payload_bytes;
  std::int32_t rank;
  std::uint64_t process;
  std::uint64_t sequence;
  std::uint64_t events_before;
  std::int64_t first;
  std::int64_t last;
  std::uint32_t events;
  std::uint32_t reserved2;
  std::uint32_t payload_checksum;
  std::uint32_t header_checksum;  ///< Of all the bytes before it.
};
static_assert(sizeof(StoredHeader) == kChunkHeaderBytes);

std::uint32_t checksum(const void* bytes, std::size_t size) {
  return static_cast<std::uint32_t>(XXH3_64bits(bytes, size));
}

std::uint32_t header_checksum(const StoredHeader& stored) {
  return checksum(&stored, offsetof(StoredHeader, header_checksum));
}

StoredHeader copy_header(std::string_view bytes) {
  StoredHeader stored{};
  std::memcpy(&stored, bytes.data(), sizeof stored);
  return stored;
}

}  // namespace

std::string storage::seal_chunk(const ChunkHeader& header, std::string_view payload) {
  StoredHeader stored{};
  std::memcpy(stored.magic, kChunkMagic.data(), sizeof stored.magic);
  stored.version = kFormatVersion;
  stored.kind = static_cast<std::uint8_t>(header.kind);
  stored.payload_bytes = static_cast<std::uint32_t>(payload.size());
  stored.rank = header.rank;
  stored.process = header.process.value;
  stored.sequence = header.sequence;
  stored.events_before = header.events_before;
  stored.first = header.first.ns;
  stored.last = header.last.ns;
  stored.events = header.events;
  stored.payload_checksum = checksum(payload.data(), payload.size());
  stored.header_checksum = header_checksum(stored);

  std::string chunk(reinterpret_cast<const char*>(&stored), sizeof stored);
  chunk += payload;
  return chunk;
}

std::optional<ChunkHeader> read_chunk_header(std::string_view bytes) {
  if (bytes.size() < kChunkHeaderBytes || !bytes.starts_with(storage::kChunkMagic)) {
    return std::nullopt;
  }
  const StoredHeader stored = copy_header(bytes);
  const bool sound =
      stored.header_checksum == header_checksum(stored) && stored.version == kFormatVersion &&
      stored.kind <= static_cast<std::uint8_t>(ChunkKind::kProbes) &&
      stored.payload_bytes <= kMaxChunkBytes - kChunkHeaderBytes && stored.events <= kMaxChunkRows;
  if (!sound) {
    return std::nullopt;
  }
  return ChunkHeader{.kind = static_cast<ChunkKind>(stored.kind),
                     .process = {stored.process},
                     .rank = stored.rank,
                     .sequence = stored.sequence,
                     .events_before = stored.events_before,
                     .events = stored.events,
                     .first = {stored.first},
                     .last = {stored.last},
                     .payload_bytes = stored.payload_bytes};
}

std::optional<ChunkHeader> verify_chunk(std::string_view bytes) {
  const auto header = read_chunk_header(bytes);
  if (!header || header->chunk_bytes() != bytes.size()) {
    return std::nullopt;
  }
  const std::string_view payload = bytes.substr(kChunkHeaderBytes);
  if (copy_header(bytes).payload_checksum != checksum(payload.data(), payload.size())) {
    return std::nullopt;
  }
  return header;
}

}  // namespace dprof
