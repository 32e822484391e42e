dprof_test(aggregator USES dprof_aggregator PkgConfig::zmq)
