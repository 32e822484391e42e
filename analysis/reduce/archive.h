// Turns a rank's summary into bytes and back, to carry it between the processes of one build of
// dprof-mpi. This is not a file format.
//
// Plain structs, strings, optionals, vectors and maps need nothing. Any other struct lists its
// members:  template <class Archive> void serialise(Archive& archive) { archive(a, b, c); }
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace dprof::analysis {

/// One walk over the members serves both directions.
class Archive {
 public:
  /// An archive that writes.
  Archive() = default;
  /// An archive that reads `bytes`, which must outlive it.
  explicit Archive(std::string_view bytes) : unread_(bytes), reading_(true) {}

  template <class... Values>
  void operator()(Values&... values) {
    (carry(values), ...);
  }

  std::string take_bytes() { return std::move(written_); }

 private:
  void carry_bytes(void* data, std::size_t size) {
    if (!reading_) {
      written_.append(static_cast<const char*>(data), size);
    } else if (size > unread_.size()) {
      throw std::out_of_range("a rank's summary is cut short");
    } else if (size > 0) {
      std::memcpy(data, unread_.data(), size);
      unread_.remove_prefix(size);
    }
  }

  template <class Sequence>
  void carry_sequence(Sequence& items) {
    std::size_t size = items.size();
    carry(size);
    items.resize(size);
    if constexpr (std::is_trivially_copyable_v<typename Sequence::value_type>) {
      carry_bytes(items.data(), size * sizeof(typename Sequence::value_type));
    } else {
      for (auto& item : items) {
        carry(item);
      }
    }
  }

  template <class Value>
  void carry(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      carry_bytes(&value, sizeof value);
    } else {
      value.serialise(*this);
    }
  }

  void carry(std::string& text) { carry_sequence(text); }

  template <class Item>
  void carry(std::vector<Item>& items) {
    carry_sequence(items);
  }

  template <class First, class Second>
  void carry(std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }

  template <class Key, class Value>
  void carry(std::map<Key, Value>& map) {
    std::vector<std::pair<Key, Value>> items(map.begin(), map.end());
    carry(items);
    map = {items.begin(), items.end()};
  }

  template <class Value>
  void carry(std::optional<Value>& optional) {
    bool present = optional.has_value();
    carry(present);
    if (present) {
      carry(optional ? *optional : optional.emplace());
    }
  }

  std::string written_;
  std::string_view unread_;
  bool reading_ = false;
};

}  // namespace dprof::analysis
