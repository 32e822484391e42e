add_library(dprof_simulator STATIC program.cpp recorder.cpp simulator.cpp)
target_link_libraries(dprof_simulator PUBLIC dprof_trace PRIVATE fmt::fmt)
dprof_sanitize(dprof_simulator)

dprof_tool(simulate SOURCES simulate_main.cpp USES dprof_simulator dprof_cli)
