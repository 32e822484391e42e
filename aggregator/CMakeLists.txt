dprof_library(aggregator USES dprof_trace dprof_transport PRIVATE PkgConfig::zmq Threads::Threads)
dprof_add_folders()
