#include "trace/string_table.h"

#include <xxhash.h>

namespace dprof {

StringId string_id(std::string_view text) {
  return {text.empty() ? 0 : XXH3_64bits(text.data(), text.size())};
}

StringId StringTable::intern(std::string_view text) {
  const StringId id = string_id(text);
  if (id.value != 0) {
    texts_.try_emplace(id, text);
  }
  return id;
}

const std::string& StringTable::operator[](StringId id) const {
  static const std::string empty;
  const auto found = texts_.find(id);
  return found == texts_.end() ? empty : found->second;
}

void StringTable::merge(const StringTable& other) {
  for (const auto& [id, text] : other.texts_) {
    texts_.try_emplace(id, text);
  }
}

}  // namespace dprof
