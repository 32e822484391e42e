#include "collector/inject/python/torch_layout.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace dprof::inject::torch {
namespace {

// The searches stay within the smallest that these objects have been.
constexpr std::size_t kCallWords = 40;
constexpr std::size_t kTensorWords = 10;
constexpr std::size_t kListWords = 4;

// A tensor has its number of dimensions, then that many sizes or else a pointer to them. After room
// for the strides come the storage offset, the number of elements and the type.
constexpr std::int64_t kInlineDimensions = 5;
constexpr std::size_t kWordsToElements = 12;
constexpr std::size_t kWordsToType = 13;
constexpr unsigned kInt64 = 4;
constexpr unsigned kFloat32 = 6;
constexpr std::int64_t kPageBytes = 4096;
constexpr std::array<std::int64_t, 3> kFirstProbeSizes{3, 5, 7};

template <class Word = std::int64_t>
[[gnu::no_sanitize_address]] Word word_at(const void* object, std::size_t index) {
  Word word;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some words are pointers.
  __builtin_memcpy(&word, static_cast<const char*>(object) + 8 * index, sizeof(Word));
  return word;
}

bool holds(const Value* values, const Layout::Probes& tensors) {
  return values[0].payload == tensors[0] && values[1].payload == tensors[1];
}

}  // namespace

bool Layout::learn_sizes(const Probes& tensors) {
  constexpr std::array<std::int64_t, 6> kSecond{1, 2, 1, 3, 1, 4};
  const auto fits = [&](std::size_t at) {
    return word_at(tensors[0], at) == std::ssize(kFirstProbeSizes) &&
           word_at(tensors[1], at) == std::ssize(kSecond) &&
           word_at(tensors[1], at + 1) > kPageBytes &&
           word_at(tensors[0], at + kWordsToElements) == 105 &&
           word_at(tensors[1], at + kWordsToElements) == 24;
  };
  const auto reads_as = [&](const void* tensor, unsigned type, const auto& sizes) {
    const Shape found = shape({tensor, tensor_tag_}).value_or(Shape{});
    return found.type == type && std::ranges::equal(found.sizes, sizes);
  };
  for (sizes_at_ = 0; sizes_at_ < kTensorWords; ++sizes_at_) {
    if (fits(sizes_at_)) {
      return reads_as(tensors[0], kFloat32, kFirstProbeSizes) &&
             reads_as(tensors[1], kInt64, kSecond);
    }
  }
  return false;
}

void Layout::learn_from_pair(const void* call, const Probes& tensors, std::int64_t next_sequence) {
  for (std::size_t at = 1; !knows_tensors_ && at < kCallWords; ++at) {
    // The dispatcher keeps the inputs in the stack frame that holds the call.
    const auto distance =
        word_at<std::uintptr_t>(call, at) - reinterpret_cast<std::uintptr_t>(call);
    const bool is_beside = distance + kPageBytes / 2 < kPageBytes && distance % 8 == 0;
    const auto* values = word_at<const Value*>(call, at);
    if (is_beside && word_at(call, at + 1) == 2 && word_at(call, at - 1) == next_sequence &&
        holds(values, tensors)) {
      inputs_at_ = at;
      tensor_tag_ = values[0].tag;
      knows_tensors_ = values[1].tag == tensor_tag_ && learn_sizes(tensors);
    }
  }
}

void Layout::learn_from_list(const void* call, const Probes& tensors) {
  if (is_known_ || !knows_tensors_ || inputs(call).size() != 1 || sequence(call) != -1) {
    return;
  }
  const Value& list = inputs(call).front();
  for (std::size_t at = 1; list.tag != tensor_tag_ && at < kListWords; ++at) {
    const auto bytes =
        word_at<std::uintptr_t>(list.payload, at + 1) - word_at<std::uintptr_t>(list.payload, at);
    if (bytes == 2 * sizeof(Value) && holds(word_at<const Value*>(list.payload, at), tensors)) {
      items_at_ = at;
      list_tag_ = list.tag;
      is_known_ = true;
    }
  }
}

void Layout::learn_from_scalars(const void* call, const Probes& tensors) {
  if (!is_known_ || knows_scalars_ || inputs(call).size() != 3 ||
      inputs(call)[0].payload != tensors[0] || items(inputs(call)[1]).empty()) {
    return;
  }
  const std::span<const Value> sizes = items(inputs(call)[1]);
  const Value& flag = inputs(call)[2];
  integer_tag_ = sizes.front().tag;
  flag_tag_ = flag.tag;
  knows_scalars_ = integer_tag_ != flag_tag_ && word_at<std::uint8_t>(&flag, 0) == 1 &&
                   std::ranges::equal(sizes, kFirstProbeSizes, {},
                                      [](const Value& size) { return word_at(&size, 0); });
}

std::span<const Value> Layout::inputs(const void* call) const {
  return {word_at<const Value*>(call, inputs_at_), word_at<std::size_t>(call, inputs_at_ + 1)};
}

std::int64_t Layout::sequence(const void* call) const {
  return word_at(call, inputs_at_ - 1);
}

std::span<const Value> Layout::items(const Value& value) const {
  if (value.tag != list_tag_) {
    return {&value, 1};
  }
  return {word_at<const Value*>(value.payload, items_at_),
          word_at<const Value*>(value.payload, items_at_ + 1)};
}

std::optional<Shape> Layout::shape(const Value& value) const {
  if (value.tag != tensor_tag_) {
    return std::nullopt;
  }
  const std::int64_t dimensions = word_at(value.payload, sizes_at_);
  const auto* sizes = dimensions <= kInlineDimensions
                          ? static_cast<const std::int64_t*>(value.payload) + sizes_at_ + 1
                          : word_at<const std::int64_t*>(value.payload, sizes_at_ + 1);
  return Shape{word_at<std::uint16_t>(value.payload, sizes_at_ + kWordsToType),
               {sizes, static_cast<std::size_t>(dimensions)}};
}

std::optional<std::int64_t> Layout::integer(const Value& value) const {
  if (!knows_scalars_ || (value.tag != integer_tag_ && value.tag != flag_tag_)) {
    return std::nullopt;
  }
  return value.tag == flag_tag_ ? word_at<std::uint8_t>(&value, 0) : word_at(&value, 0);
}

}  // namespace dprof::inject::torch
