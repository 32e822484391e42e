dprof_library(test_support USES dprof_trace)
