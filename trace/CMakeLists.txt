dprof_library(trace FOLDERS . storage
  PRIVATE PkgConfig::zstd PkgConfig::xxhash nlohmann_json::nlohmann_json Threads::Threads)
dprof_schema(dprof_trace storage/chunk.capnp)

add_subdirectory(import)
