// The state of simulated hardware: lines of "key value" in the file that FAKE_HARDWARE names. A
// test rewrites the file between readings. What has no line is not supported.
#pragma once

#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>

namespace dprof::test {

inline std::optional<unsigned long long> simulated(const std::string& wanted) {
  std::ifstream file(std::getenv("FAKE_HARDWARE"));
  std::string key;
  for (unsigned long long value = 0; file >> key >> value;) {
    if (key == wanted) {
      return value;
    }
  }
  return std::nullopt;
}

}  // namespace dprof::test
