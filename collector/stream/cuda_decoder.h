// Decodes CUDA calls, GPU work and devices. Work whose times cannot be true is counted and left
// out.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "collector/host/symboliser.h"
#include "collector/ring/cuda_records.h"
#include "collector/stream/decoder.h"

namespace dprof::collector {

class CudaDecoder : public Decoder {
 public:
  explicit CudaDecoder(pid_t pid) : pid_(pid) {}

  void decode(const ring::Record& record, Batch& batch) override;
  void settle(LocalTime cut, Batch& batch) override;
  void list_open(LocalTime now, Batch& batch) override;

 private:
  /// A text that most rows repeat, hashed once.
  struct Text {
    Text() = default;
    explicit Text(std::string value) : text(std::move(value)), id(string_id(text)) {}
    StringId in(Batch& batch) const {
      return batch.strings.contains(id) ? id : batch.strings.intern(text);
    }
    std::string text;
    StringId id;
  };

  struct Function {
    Text name;
    CudaCallKind kind = CudaCallKind::kOther;
  };

  using Stream = std::pair<DeviceIndex, StreamId>;

  void add_call(const ring::Record& record, Batch& batch);
  void add_kernel(const ring::KernelRecord& record, Batch& batch);
  void add_memory_op(const ring::MemoryRecord& record, Batch& batch);
  void add_whole_graph(const ring::GpuSpan& span, Batch& batch);
  template <class Row>
  std::optional<Row> timed_row(const ring::GpuSpan& span);
  bool is_captured(const ring::StreamRecord& record);
  const Text& stack_of(std::string_view addresses);

  pid_t pid_;
  std::int64_t started_ns_ = 0;
  std::int64_t calls_off_ns_ = 0;
  std::int64_t clock_ns_ = 0;  ///< A recent reading.
  std::unordered_map<std::uint32_t, Function> functions_;
  std::unordered_map<std::uint32_t, Text> kernel_names_;
  std::unordered_map<ThreadId, ring::CallEnteredRecord> entered_;
  /// This drain's calls, by row and function: another thread's ring may hold the names.
  std::vector<std::pair<std::size_t, std::uint32_t>> unnamed_calls_;
  std::vector<ring::StreamRecord> stream_actions_;
  /// Streams and events in a capture, with the stream that began it.
  std::map<Stream, Stream> capturing_streams_;
  std::map<std::uint64_t, Stream> captured_events_;
  std::optional<Symboliser> symboliser_;
  std::unordered_map<std::string, Text> stacks_;
  std::int64_t untimed_ = 0;
  std::int64_t mistimed_ = 0;
  bool said_whole_graphs_ = false;
};

}  // namespace dprof::collector
