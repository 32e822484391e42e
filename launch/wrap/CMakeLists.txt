dprof_library(wrap FOLDERS . capture
  USES dprof_cli dprof_aggregator dprof_live dprof_transport dprof_stream dprof_host
  PRIVATE Threads::Threads)
dprof_program(dprof-wrap SOURCES programs/wrap_main.cpp USES dprof_wrap)

add_executable(signal-witness programs/signal_witness.cpp)
set_target_properties(signal-witness PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_options(signal-witness PRIVATE LINKER:--as-needed)
install(TARGETS signal-witness RUNTIME DESTINATION ${DPROF_PRIVATE_LIBDIR})

add_dependencies(dprof-wrap signal-witness libdprof libdprof_mpi libdprof_osrt libdprof_python)
