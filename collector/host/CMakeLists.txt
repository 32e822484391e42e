dprof_library(host USES dprof_trace dprof_transport PRIVATE dprof::dw CapnProto::kj
  Threads::Threads ${CMAKE_DL_LIBS})
