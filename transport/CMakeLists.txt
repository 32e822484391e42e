pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)

dprof_library(transport USES dprof_trace PRIVATE PkgConfig::zmq PkgConfig::sodium Threads::Threads)
dprof_schema(dprof_transport wire.capnp)

add_subdirectory(http)
