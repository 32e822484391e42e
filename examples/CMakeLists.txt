install(PROGRAMS finetune.py train.py DESTINATION share/dprof/examples)
install(DIRECTORY rules DESTINATION share/dprof/examples FILES_MATCHING PATTERN *.py
  PATTERN __pycache__ EXCLUDE)
if(NOT MPI_FOUND)
  return()
endif()

add_executable(train-mpi train_mpi.cpp)
target_link_libraries(train-mpi PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS}
  $<TARGET_NAME_IF_EXISTS:dprof::cuda_headers>)
# The examples stand for real jobs, so they are optimised in every kind of build.
target_compile_options(train-mpi PRIVATE -O2 -fno-omit-frame-pointer)
install(TARGETS train-mpi DESTINATION share/dprof/examples)

if(NOT DPROF_HAVE_CUDA)
  return()
endif()
find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${DPROF_CUDA_INCLUDE_DIR}/../bin)
find_path(DPROF_NCCL_INCLUDE_DIR nccl.h HINTS ${DPROF_CUDA_INCLUDE_DIR} ENV NCCL_HOME
  PATH_SUFFIXES include)
find_library(DPROF_NCCL_LIBRARY nccl HINTS ${DPROF_CUDA_INCLUDE_DIR}/.. ENV NCCL_HOME
  PATH_SUFFIXES lib64 lib)
if(NOT CMAKE_CUDA_COMPILER OR NOT DPROF_NCCL_INCLUDE_DIR OR NOT DPROF_NCCL_LIBRARY)
  message(STATUS "dprof: no nvcc or no NCCL, so examples/train is left out")
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES)
  # Machine code for the H100, and PTX that any GPU from Turing on compiles for itself.
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90-real)
endif()
enable_language(CUDA)
add_executable(train train.cu)
set_target_properties(train PROPERTIES CUDA_STANDARD 17)
target_compile_options(train PRIVATE -O2)
target_include_directories(train SYSTEM PRIVATE ${DPROF_NCCL_INCLUDE_DIR})
target_link_libraries(train PRIVATE MPI::MPI_CXX ${DPROF_NCCL_LIBRARY})
install(TARGETS train DESTINATION share/dprof/examples)
