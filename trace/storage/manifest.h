// Reads a directory's manifest if it has one. `trace/run_directory.h` declares the rest.
#pragma once

#include "trace/run_directory.h"

namespace dprof::storage {

/// Null if it is absent, damaged or somebody else's. Its version is not checked.
std::optional<Manifest> find_manifest(const std::filesystem::path& directory);

}  // namespace dprof::storage
