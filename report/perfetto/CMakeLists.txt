dprof_library(perfetto USES dprof_timeline)
