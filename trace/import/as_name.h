// Makes any bytes of a foreign file a text that a run can store unchanged.
#pragma once

#include <string>
#include <string_view>

#include "trace/chunk.h"
#include "trace/units.h"

namespace dprof::import {

/// Valid UTF-8, of at most kMaxStringBytes.
inline std::string as_name(std::string_view bytes) {
  std::string valid = valid_utf8(bytes.substr(0, kMaxStringBytes));
  // Each bad byte has become the three of U+FFFD, the first of which is 0xEF.
  while (valid.size() > kMaxStringBytes) {
    valid.resize(valid.find_last_of('\xEF'));
  }
  return valid;
}

}  // namespace dprof::import
