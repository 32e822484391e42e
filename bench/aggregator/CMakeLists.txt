dprof_tool(replay_chunks SOURCES replay_chunks.cpp USES dprof_transport)
dprof_tool(bare_sink SOURCES bare_sink.cpp USES dprof_transport PkgConfig::zmq)
