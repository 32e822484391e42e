dprof_tool(callbacks SOURCES callbacks.cpp USES libdprof ${CMAKE_DL_LIBS})
set_target_properties(callbacks PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

find_library(DPROF_CUPTI_LIBRARY cupti HINTS ${DPROF_CUPTI_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
if(TARGET train AND DPROF_CUPTI_LIBRARY)
  enable_language(CUDA)
  get_target_property(architectures train CUDA_ARCHITECTURES)
  add_executable(launches launches.cu)
  add_library(bare_cupti MODULE bare_cupti.cpp)
  target_link_libraries(bare_cupti PRIVATE dprof::cuda_headers ${DPROF_CUPTI_LIBRARY})
  set_target_properties(launches bare_cupti PROPERTIES CUDA_STANDARD 17
    CUDA_ARCHITECTURES "${architectures}" RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
endif()
