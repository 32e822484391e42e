dprof_tool(collect SOURCES programs/collect.cpp USES dprof_stream)
add_dependencies(collect libdprof)
