// Pairs the beginnings and ends of NVTX ranges.
#pragma once

#include <map>
#include <unordered_map>

#include "collector/ring/process_records.h"
#include "collector/stream/decoder.h"
#include "collector/stream/traced_process.h"

namespace dprof::collector {

class NvtxDecoder : public Decoder {
 public:
  void decode(const ring::Record& record, Batch& batch) override;
  void settle(LocalTime cut, Batch& batch) override;
  void list_open(LocalTime now, Batch& batch) override;

  std::vector<OpenNvtxRange> open_ranges() const;

 private:
  struct Pushed {
    OpenNvtxRange range;
    std::uint64_t id = 0;
    std::uint16_t depth = 0;
  };

  void begin(const ring::Record& record, Batch& batch);
  void pop(ThreadId thread, const ring::NvtxPopRecord& record, Batch& batch);

  std::unordered_map<ThreadId, std::vector<Pushed>> stacks_;
  std::map<std::uint64_t, OpenNvtxRange> started_;
  /// Another thread may end a started range, and its ring may be read first.
  std::vector<ring::NvtxEndRecord> ends_;
};

}  // namespace dprof::collector
