dprof_test(aggregator USES dprof_aggregator dprof_live PkgConfig::zmq)
