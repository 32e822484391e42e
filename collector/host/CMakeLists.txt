dprof_library(host USES dprof_trace dprof_transport PRIVATE dprof::dw Threads::Threads ${CMAKE_DL_LIBS})
