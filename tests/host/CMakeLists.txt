dprof_test(host USES dprof_host dprof_analysis)
dprof_tool(read_source SOURCES read_source.cpp USES dprof_host)
dprof_tool(without_perf SOURCES without_perf.cpp)

# Stand-ins for the vendors' libraries, found through LD_LIBRARY_PATH.
function(dprof_fake_library target name version)
  add_library(${target} MODULE ${target}.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools/${target})
endfunction()
dprof_fake_library(fake_nvml nvidia-ml 1)
dprof_fake_library(fake_dcgm dcgm 4)
dprof_fake_library(refusing_driver cuda 1)
dprof_fake_library(fake_allocator c10_cuda 1)

if(MPI_FOUND)
  dprof_tool(late_rank SOURCES late_rank.cpp USES MPI::MPI_CXX)
  target_compile_options(late_rank PRIVATE -g)
endif()
dprof_tool(blocking_calls SOURCES blocking_calls.cpp)
dprof_tool(odd_frames SOURCES odd_frames.cpp)
target_compile_options(odd_frames PRIVATE -fno-builtin -fno-optimize-sibling-calls
  -fomit-frame-pointer)
