dprof_library(host USES dprof_trace PRIVATE dprof_transport dprof::dw Threads::Threads ${CMAKE_DL_LIBS})
