dprof_library(transport USES dprof_trace PRIVATE PkgConfig::zmq Threads::Threads)
