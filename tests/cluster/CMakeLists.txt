# What the tests here, and the clock and soak benchmarks, run beside the real programs.
# Not sanitized, since dprof is preloaded into it.
add_executable(emit_ranges emit_ranges.cpp)
target_link_libraries(emit_ranges PRIVATE ${CMAKE_DL_LIBS} $<TARGET_NAME_IF_EXISTS:dprof::cuda_headers>)
set_target_properties(emit_ranges PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

dprof_tool(inspect_run SOURCES inspect_run.cpp USES dprof_clocksync)

add_library(drifting_clock MODULE drifting_clock.cpp)
target_link_libraries(drifting_clock PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(drifting_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
