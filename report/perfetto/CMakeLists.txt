dprof_library(perfetto USES dprof_timeline)
target_include_directories(dprof_perfetto SYSTEM PRIVATE ${DPROF_PROTOZERO_INCLUDE_DIR})
