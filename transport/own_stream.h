// The chunks that a wrapper or an aggregator writes about itself: its clock probes and counters.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trace/chunk.h"
#include "transport/prober.h"

namespace dprof::transport {

/// It has no chunks at all until it has something to say.
class OwnStream {
 public:
  OwnStream(ProcessRole role, std::string program);

  /// Starts to probe `address`, unless it does already.
  void probe(const Address& address, const Key& key);
  void stop_probing();
  void count(std::string_view counter, std::int64_t count, std::string_view detail);

  /// What is due. It can be called as often as is convenient.
  std::vector<std::string> take_chunks();
  /// Everything that is left, with an Ending. Nothing may follow.
  std::vector<std::string> finish();

 private:
  std::vector<std::string> encode();

  ProcessRole role_;
  std::string program_;
  ChunkEncoder encoder_;
  Batch batch_;
  std::unique_ptr<Prober> prober_;
  std::string probed_;
  LocalTime started_;
  LocalTime next_chunk_;
  bool is_introduced_ = false;
};

}  // namespace dprof::transport
