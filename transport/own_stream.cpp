#include "transport/own_stream.h"

#include <unistd.h>

#include <utility>

#include "transport/this_host.h"

namespace dprof::transport {
namespace {

// A killed job keeps its probes to within this. Chunks have an overhead, so a run whose probes have
// thinned out writes them less often.
constexpr Nanos kEarlyChunkInterval = 400 * kMillisecond;
constexpr Nanos kLateChunkInterval = kSecond;
constexpr Nanos kEarlyPeriod = 120 * kSecond;

}  // namespace

OwnStream::OwnStream(ProcessRole role, std::string program)
    : role_(role),
      program_(std::move(program)),
      encoder_(new_process_id(), kUnknown),
      started_(local_now()) {}

void OwnStream::probe(const Address& address, const Key& key) {
  std::string target = address.text() + key.text();
  if (target != probed_) {
    stop_probing();
    prober_ = std::make_unique<Prober>(address, key);
    probed_ = std::move(target);
  }
}

void OwnStream::stop_probing() {
  if (prober_) {
    prober_->take(batch_, true);
    prober_.reset();
    probed_.clear();
  }
}

void OwnStream::count(std::string_view counter, std::int64_t count, std::string_view detail) {
  batch_.add_quality(counter, count, detail);
}

std::vector<std::string> OwnStream::take_chunks() {
  const LocalTime now = local_now();
  if (now < next_chunk_) {
    return {};
  }
  if (prober_) {
    prober_->take(batch_);
  }
  if (batch_.empty()) {
    return {};
  }
  next_chunk_ = now + (now - started_ < kEarlyPeriod ? kEarlyChunkInterval : kLateChunkInterval);
  return encode();
}

std::vector<std::string> OwnStream::finish() {
  stop_probing();
  if (batch_.empty() && !is_introduced_) {
    return {};
  }
  batch_.endings.push_back({.time = local_now()});
  return encode();
}

std::vector<std::string> OwnStream::encode() {
  if (!std::exchange(is_introduced_, true)) {
    StringTable& strings = batch_.strings;
    batch_.identities.push_back({.host = strings.intern(host_name()),
                                 .clock = strings.intern(clock_name()),
                                 .program = strings.intern(program_),
                                 .recorder = strings.intern("dprof"),
                                 .pid = getpid(),
                                 .role = role_});
  }
  std::vector<std::string> chunks = encoder_.encode(batch_);
  batch_.clear_rows();
  return chunks;
}

}  // namespace dprof::transport
