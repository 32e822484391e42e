dprof_library(aggregator USES dprof_trace dprof_transport PRIVATE Threads::Threads)
dprof_add_folders()
