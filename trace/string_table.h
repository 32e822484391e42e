// Texts by id. An id is a hash of its text, so tables merge without renumbering.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "trace/types.h"

namespace dprof {

StringId string_id(std::string_view text);

/// Not thread-safe. References that it returns stay valid until it is cleared or destroyed.
class StringTable {
 public:
  StringId intern(std::string_view text);
  /// The text, or "" for an id that the table does not hold.
  const std::string& operator[](StringId id) const;
  bool contains(StringId id) const { return id.value == 0 || texts_.contains(id); }
  void merge(const StringTable& other);
  std::size_t size() const { return texts_.size(); }
  void clear() { texts_.clear(); }

  auto begin() const { return texts_.begin(); }
  auto end() const { return texts_.end(); }

 private:
  std::unordered_map<StringId, std::string> texts_;
};

}  // namespace dprof
