dprof_library(host USES dprof_trace PRIVATE dprof::dw Threads::Threads ${CMAKE_DL_LIBS})
