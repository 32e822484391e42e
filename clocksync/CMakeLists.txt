dprof_library(clocksync USES dprof_trace)
