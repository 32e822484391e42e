dprof_injected(dprof_osrt SOURCES os_calls.cpp USES libdprof)
target_link_options(libdprof_osrt PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
