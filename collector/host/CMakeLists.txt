dprof_library(host FOLDERS . pm USES dprof_trace dprof_transport PRIVATE dprof::dw CapnProto::kj
  Threads::Threads ${CMAKE_DL_LIBS})
