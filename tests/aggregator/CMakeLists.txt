dprof_test(aggregator USES dprof_aggregator dprof_live dprof_simulator PkgConfig::zmq)
