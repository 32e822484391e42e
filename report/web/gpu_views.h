// The overview's views of the inside of a GPU. `page/types.js` describes the JSON.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>

#include "analysis/model/gpu_memory.h"
#include "analysis/stats/selection.h"

namespace dprof::report {

/// For a few devices: those that grow, and then those with the highest peaks.
nlohmann::ordered_json memory_courses_json(const analysis::GpuMemory& memory);

/// A row for each kernel, operator and shapes, with the most samples first. Sets `left_out` to how
/// many there are beyond `most_rows`.
nlohmann::ordered_json kernel_counters_json(const analysis::stats::Selection& selection,
                                            std::size_t most_rows, std::size_t& left_out);

}  // namespace dprof::report
