dprof_library(stream USES dprof_trace PRIVATE dprof_host)
