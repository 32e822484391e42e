# `cmake --build build --target gpu-test` repeats the live checks. They skip without a GPU.
if(NOT TARGET train)
  return()
endif()
enable_language(CUDA)
get_target_property(architectures train CUDA_ARCHITECTURES)

add_executable(cuda_cases programs/cuda_cases.cu)
add_executable(nccl_cases programs/nccl_cases.cu)
target_include_directories(nccl_cases SYSTEM PRIVATE ${DPROF_NCCL_INCLUDE_DIR})
target_link_libraries(nccl_cases PRIVATE MPI::MPI_CXX ${DPROF_NCCL_LIBRARY})
add_executable(ipc_sum programs/ipc_sum.cu)
target_link_libraries(ipc_sum PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
set_target_properties(cuda_cases nccl_cases ipc_sum
  PROPERTIES CUDA_STANDARD 17 EXCLUDE_FROM_ALL ON
  CUDA_ARCHITECTURES "${architectures}" RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

add_custom_target(gpu-test
  COMMAND ${CMAKE_COMMAND} -E env DPROF_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest tests/gpu
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} USES_TERMINAL)
add_dependencies(gpu-test cuda_cases nccl_cases ipc_sum collect train dprof dprof-wrap run-rows)
