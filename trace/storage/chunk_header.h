// Writes a chunk's header. `trace/chunk.h` declares the functions that read it.
#pragma once

#include <string>
#include <string_view>

#include "trace/chunk.h"

namespace dprof::storage {

constexpr std::string_view kChunkMagic = "DPCK";

/// The whole chunk: the header, with its size and checksums filled in, and the payload.
std::string seal_chunk(const ChunkHeader& header, std::string_view payload);

}  // namespace dprof::storage
