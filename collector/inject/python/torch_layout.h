// Where PyTorch keeps an operator's inputs and a tensor's sizes.
//
// Its accessors for these are inline, and the fields move between releases. So they are found by
// watching operators whose inputs are known, and nothing is read that was not found that way.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace dprof::inject::torch {

/// A `c10::IValue`.
struct Value {
  const void* payload;
  std::uint32_t tag;
};

struct Shape {
  unsigned type = 0;  ///< A `c10::ScalarType`.
  std::span<const std::int64_t> sizes;
};

class Layout {
 public:
  /// `tensors` are the TensorImpls of a float32[3,5,7] and an int64[1,2,1,3,1,4].
  using Probes = std::array<const void*, 2>;

  /// Each takes the RecordFunction of an operator that is called with the probes: as two arguments
  /// with gradients on, and then as one list with gradients off.
  void learn_from_pair(const void* call, const Probes& tensors, std::int64_t next_sequence);
  void learn_from_list(const void* call, const Probes& tensors);
  /// This one is of `expand`, called on the first probe with its own sizes and with `implicit`.
  void learn_from_scalars(const void* call, const Probes& tensors);
  bool is_known() const { return is_known_; }

  // These need `is_known`.
  std::span<const Value> inputs(const void* call) const;
  std::int64_t sequence(const void* call) const;
  /// The elements of a list, or else the value alone.
  std::span<const Value> items(const Value& value) const;
  std::optional<Shape> shape(const Value& value) const;
  /// An integer, or a flag as 0 or 1. Null for anything else, and unless both were learned.
  std::optional<std::int64_t> integer(const Value& value) const;

 private:
  bool learn_sizes(const Probes& tensors);

  // Offsets count 8-byte words.
  std::size_t inputs_at_ = 0;
  std::size_t sizes_at_ = 0;
  std::size_t items_at_ = 0;
  std::uint32_t tensor_tag_ = 0;
  std::uint32_t list_tag_ = 0;
  std::uint32_t integer_tag_ = 0;
  std::uint32_t flag_tag_ = 0;
  bool knows_tensors_ = false;
  bool knows_scalars_ = false;
  bool is_known_ = false;
};

}  // namespace dprof::inject::torch
