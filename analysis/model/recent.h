// A small cache of fixed size, keyed by a name's hash. A new name replaces the one in its slot, so
// a run with millions of distinct names needs no more memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace dprof::analysis {

template <class Value>
class Recent {
 public:
  /// Empty unless `hash` was the last to use its slot.
  std::optional<Value>& operator[](std::uint64_t hash) {
    auto& [owner, value] = slots_[hash % kSlots];
    if (owner != hash) {
      owner = hash;
      value.reset();
    }
    return value;
  }

 private:
  static constexpr std::size_t kSlots = 1024;

  std::vector<std::pair<std::uint64_t, std::optional<Value>>> slots_{kSlots};
};

}  // namespace dprof::analysis
