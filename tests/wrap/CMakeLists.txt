dprof_test(wrap USES dprof_wrap)
target_sources(wrap_test PRIVATE ${PROJECT_SOURCE_DIR}/collector/inject/mpi/numbering.cpp)

dprof_tool(run-rows SOURCES programs/run_rows.cpp USES dprof_trace)

# These are loaded into, or run as, wrapped programs, so they are built like any user's.
set(tools ${PROJECT_BINARY_DIR}/tools)
add_library(nvtx_caller SHARED programs/nvtx_caller.cpp)
add_library(foreign_mpi SHARED programs/foreign_mpi.cpp)
add_library(serial_solver SHARED programs/serial_solver.cpp)
add_executable(busy-ranges programs/busy_ranges.cpp)
# These call MPI functions of their own, which Clang would inline past a preloaded library.
target_compile_options(foreign_mpi PRIVATE -fsemantic-interposition)
target_compile_options(serial_solver PRIVATE -fsemantic-interposition)
target_link_libraries(nvtx_caller PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(busy-ranges PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(nvtx_caller foreign_mpi serial_solver busy-ranges PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${tools} RUNTIME_OUTPUT_DIRECTORY ${tools})

if(MPI_FOUND)
  add_library(mpi_patterns SHARED programs/mpi_patterns.cpp)
  target_link_libraries(mpi_patterns PRIVATE MPI::MPI_CXX)
  add_executable(mpi-patterns programs/mpi_patterns.cpp)
  target_link_libraries(mpi-patterns PRIVATE MPI::MPI_CXX)
  add_executable(mpi-shapes programs/mpi_shapes.cpp)
  target_link_libraries(mpi-shapes PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
  set_target_properties(mpi_patterns mpi-patterns mpi-shapes PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${tools} RUNTIME_OUTPUT_DIRECTORY ${tools})
endif()
