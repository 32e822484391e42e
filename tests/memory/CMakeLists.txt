dprof_test(memory USES dprof_cli)
