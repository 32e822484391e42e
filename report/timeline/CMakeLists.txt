dprof_library(timeline USES dprof_analysis)
