// Gives kernels and copies their origins, and writes the model's inputs and the memory readings.
//
// A launch that is made while scopes are recorded has its own origin. A node of a CUDA graph has
// that of the launch which was captured. The rest is left to `repeated_origins.h`.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "collector/stream/decoder.h"
#include "collector/stream/repeated_origins.h"
#include "trace/origin_tracker.h"

namespace dprof::collector {

class OriginDecoder : public Decoder {
 public:
  /// Call before a drain adds its rows.
  void mark(const Batch& batch);
  /// Sees the records of every family: scopes are also NVTX ranges, and launches are CUDA's.
  void observe(const ring::Record& record);
  void decode(const ring::Record& record, Batch& batch) override;
  void settle(LocalTime cut, Batch& batch) override;
  /// Fills in the rows that were added since `mark`, once their correlations are whole.
  void annotate(Batch& batch);

 private:
  enum class Action : std::uint8_t {
    kOpen,
    kClose,
    kLaunch,
    kCreateNode,
    kCloneNode,
    kReachPeak,
    kReadMemory
  };

  /// A backward pass refers to the forward one, which another thread's ring holds. So what a drain
  /// finds is put in time order first.
  struct Event {
    std::int64_t time = 0;
    Action action = Action::kOpen;
    ThreadId thread = 0;
    std::uint64_t id = 0;     ///< Of a scope, a launch, a node or a device; or a reading's index.
    std::uint64_t other = 0;  ///< A launch's driver function, a cloned node, or a peak's bytes.
    Scope scope;
  };

  void open(ThreadId thread, std::int64_t time, std::uint64_t id, Scope scope);
  void close(ThreadId thread, std::int64_t time, std::uint64_t id);
  bool is_in_scope(ThreadId thread) const { return !open_.empty() && open_.contains(thread); }
  void observe_graph(const ring::Record& record);
  void set_node(std::uint64_t node, StringId origin);
  void add_reading(const ring::Record& record, Batch& batch);
  void place_reading(ThreadId thread, MemoryReading& reading, StringTable& strings);
  void apply(Event& event, Batch& batch);
  const std::string* own_origin(Correlation correlation, std::uint64_t graph_node) const;
  template <class Row>
  void annotate_rows(std::span<Row> rows, StringTable& strings);

  std::unordered_map<ThreadId, std::vector<std::uint64_t>> open_;  ///< As far as a ring was read.
  std::vector<Event> events_;
  std::unordered_set<std::uint64_t> launching_functions_;
  OriginTracker tracker_;
  /// By correlation. Their kernels come soon after, so the older half is dropped now and then.
  std::array<std::unordered_map<std::uint32_t, std::string>, 2> launches_;
  LocalTime launches_turned_at_;
  std::unordered_map<std::uint64_t, StringId> nodes_;
  StringTable node_origins_;
  RepeatedOrigins repeated_;
  /// By device: the bytes and the origin of the highest point since its last reading.
  std::unordered_map<std::uint64_t, std::pair<std::uint64_t, std::string>> peaks_;

  std::size_t first_call_ = 0;
  std::size_t first_kernel_ = 0;
  std::size_t first_memory_op_ = 0;
};

}  // namespace dprof::collector
