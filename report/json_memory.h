// The `memory` of the JSON report, which the viewer shows too.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/model/gpu_memory.h"

namespace dprof::report {

/// Null for a run without memory readings. Times count from `origin`.
nlohmann::ordered_json memory_json(const analysis::GpuMemory& memory, AlignedTime origin);
/// Null for an iteration without one.
nlohmann::ordered_json memory_use_json(const analysis::MemoryUse& use);

}  // namespace dprof::report
