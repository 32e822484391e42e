dprof_library(analysis FOLDERS . reduce matching results graph findings fabric host progress stats
  USES dprof_trace dprof_clocksync)
