dprof_test(timeline USES dprof_timeline)
