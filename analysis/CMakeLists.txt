dprof_library(analysis
  FOLDERS . model roofline iterations reduce match waits tables graph replay windows blame fabric host
    memory progress findings verdict history stats
  USES dprof_trace dprof_clocksync PRIVATE nlohmann_json::nlohmann_json)
# GCC joins the two times of an interval into one load, which then waits for both of their stores.
# That costs a tenth of a large report's time.
target_compile_options(dprof_analysis PRIVATE -fno-tree-slp-vectorize)
