dprof_test(transport USES dprof_transport dprof_clocksync)
dprof_fuzzer(fuzz_wire SOURCES fuzz_wire.cpp USES dprof_transport)
dprof_fuzzer(fuzz_chunk SOURCES fuzz_chunk.cpp USES dprof_trace PkgConfig::zstd)
