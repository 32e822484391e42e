dprof_library(top USES dprof_live dprof_report)
