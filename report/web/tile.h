// The timeline's detail as the page takes it. `page/types.js` describes the JSON.
#pragma once

#include <string>

#include "report/timeline/timeline.h"

namespace dprof::report {

/// One group's tracks over a stretch of time. Neighbours that together are shorter than
/// `resolution_ns` become one slice, so the size follows the screen and not the run. If
/// `operations` is given, the numbers of the operations in the tile are appended to it.
std::string tile_json(const Timeline& timeline, std::size_t group, AlignedInterval within,
                      Nanos resolution_ns, std::vector<std::uint32_t>* operations = nullptr);

/// The ranks of a matched operation, each as [row, start, waiting, length].
std::string operation_json(const Timeline& timeline, std::uint32_t number);

}  // namespace dprof::report
