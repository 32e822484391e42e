// Figures for a server's prefill steps or its decode steps. The two differ too much to share a
// median.
#pragma once

#include <string>
#include <vector>

#include "trace/types.h"

namespace dprof::analysis {

struct ServingSteps {
  bool are_prefill = false;  ///< They take in a prompt, whether or not they decode as well.
  bool is_inferred = false;  ///< No name says of which kind they are.
  std::vector<int> iterations;
  Nanos p50_ns = 0;
  Nanos p99_ns = 0;
  std::int64_t slow_steps = 0;
  std::vector<std::string> slow_traits;  ///< What sets those apart: "they follow a prefill".
};

}  // namespace dprof::analysis
