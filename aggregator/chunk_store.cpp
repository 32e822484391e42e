#include "aggregator/chunk_store.h"

#include <fcntl.h>

#include <system_error>

namespace dprof::aggregator {
namespace {

// The endings of more than a thousand processes.
constexpr std::int64_t kReserveBytes = 256 << 10;
// Given up a little at a time, since others who write to the disk would take the rest.
constexpr std::int64_t kReserveStepBytes = 16 << 10;

}  // namespace

ChunkStore::ChunkStore(const std::filesystem::path& directory, std::size_t segment_bytes)
    : writer_(directory, segment_bytes),
      reserve_(open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)) {
  if (!refill_reserve()) {
    reserve_ = transport::Descriptor();
  }
}

bool ChunkStore::store(const ChunkHeader& header, std::string_view chunk) {
  if (header.kind != ChunkKind::kFacts) {
    return refill_reserve() && append(header, chunk);
  }
  while (!append(header, chunk)) {
    if (reserved_bytes_ == 0 ||
        ftruncate(reserve_.get(), reserved_bytes_ - kReserveStepBytes) != 0) {
      return false;
    }
    reserved_bytes_ -= kReserveStepBytes;
  }
  return true;
}

bool ChunkStore::append(const ChunkHeader& header, std::string_view chunk) {
  try {
    writer_.append(header, chunk);
    return true;
  } catch (const std::system_error& error) {
    error_ = error.what();
    return false;
  }
}

bool ChunkStore::refill_reserve() {
  if (!reserve_.is_open() || reserved_bytes_ == kReserveBytes) {
    return true;
  }
  if (fallocate(reserve_.get(), 0, 0, kReserveBytes) != 0) {
    return false;
  }
  reserved_bytes_ = kReserveBytes;
  return true;
}

}  // namespace dprof::aggregator
