dprof_library(live USES dprof_aggregator dprof_analysis
  PRIVATE nlohmann_json::nlohmann_json dprof_http Threads::Threads)
