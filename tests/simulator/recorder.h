// Writes down what one simulated rank does, as a tracer would: on its own clock, and with losses.
#pragma once

#include <array>
#include <random>
#include <unordered_map>

#include "tests/simulator/program.h"

namespace dprof::simulator {

constexpr StreamId kComputeStream = 7;

constexpr StreamId stream_of(Axis axis) {
  return 16 + static_cast<StreamId>(axis);
}

/// In true time.
struct Span {
  Nanos start = 0;
  Nanos end = 0;
};

class Recorder {
 public:
  Recorder(const JobPlan& plan, int rank);

  void range(std::string_view name, Span span);
  void call(std::string_view name, CudaCallKind kind, Span span);
  // These four belong to the last call.
  void sync(SyncKind kind, StreamId stream, Nanos time);
  void kernel(const Instruction& instruction, Span span);
  void copy(const Instruction& instruction, Span span);
  void exchange(const Instruction& instruction, std::int64_t sequence, Nanos called, Span span);

  /// Gives what was recorded to `store`, if there is enough for a chunk or the rank has `ended`.
  void flush(Nanos time, bool ended, const std::function<void(Rank, const Batch&)>& store);

 private:
  void describe();
  void probe(Nanos time);
  bool kept();
  StringId intern(std::string_view literal);
  LocalTime local(Nanos time) const { return {time + offset_ns_}; }

  const JobPlan& plan_;
  int rank_;
  Nanos offset_ns_;
  std::minstd_rand chance_;
  Batch batch_;
  std::unordered_map<const char*, StringId> literals_;
  Correlation correlation_ = 0;
  std::int64_t lost_ = 0;
  std::array<std::int64_t, 3> ordinals_{};
};

}  // namespace dprof::simulator
