// The run directories of a standalone aggregator. A peer suggests a name, but never a path.
#pragma once

#include <filesystem>

#include "transport/wire.h"

namespace dprof::aggregator {

/// The directory in `output` that the wrapper wrote to before, if it still holds that job; else a
/// new one, with its manifest, under the next free name. Throws InputError.
std::filesystem::path run_directory_for(const transport::Hello& hello,
                                        const std::filesystem::path& output);

}  // namespace dprof::aggregator
