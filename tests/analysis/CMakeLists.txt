dprof_test(analysis USES dprof_analysis)
target_sources(analysis_test PRIVATE test_job.cpp)
