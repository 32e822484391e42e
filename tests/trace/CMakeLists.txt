dprof_test(trace USES dprof_trace dprof_clocksync)
