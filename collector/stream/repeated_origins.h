// Infers the origins of launches in the steps whose operators are not recorded.
//
// A launch repeats a recorded one if, since the start of the same phase, its stream has run the
// same kernels in the same order. It then has that one's module and operator. It has its shapes too
// only if the model's inputs and every grid on the way were the same.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "trace/batch.h"

namespace dprof::collector {

class RepeatedOrigins {
 public:
  /// Without `inputs`, those of the latest phase that had some still hold.
  void begin_phase(LocalTime time, std::string_view name, std::optional<std::string_view> inputs);
  /// Ends a drain: learns from its calls at which correlation each phase begins.
  void place_calls(std::span<const CudaCall> calls);
  bool has_phases() const { return !phases_.empty(); }

  /// Takes each stream's work in the order of its launches. With `recorded`, the text of the work's
  /// own origin, it learns that. Otherwise it gives the inferred one, which it adds to `strings`.
  StringId follow(const Kernel& kernel, const std::string* recorded, StringTable& strings);
  StringId follow(const MemoryOp& operation, const std::string* recorded, StringTable& strings);

 private:
  /// Hashes of what a stream has run in a phase.
  struct Trail {
    std::uint64_t names = 0;
    std::uint64_t sizes = 0;  ///< Of the names as well.
  };

  struct Phase {
    LocalTime start;
    std::uint64_t name = 0;
    std::optional<std::uint64_t> inputs;
    Correlation first = 0;  ///< 0 until it has made a call.
    std::vector<std::pair<std::uint64_t, Trail>> streams;
  };

  StringId follow(Correlation correlation, std::uint64_t stream, Trail launch,
                  const std::string* recorded, StringTable& strings);
  void learn(Trail trail, std::string_view recorded);

  std::vector<Phase> new_phases_;
  std::optional<Phase> waiting_;  ///< The newest, if it has made no call yet.
  std::deque<Phase> phases_;      ///< Those that have, in order.
  std::uint64_t inputs_ = 0;
  std::unordered_map<std::uint64_t, StringId> by_names_;
  std::unordered_map<std::uint64_t, StringId> by_sizes_;
  StringTable origins_;
};

}  // namespace dprof::collector
