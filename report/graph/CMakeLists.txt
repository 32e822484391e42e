dprof_library(graph_export USES dprof_analysis PRIVATE nlohmann_json::nlohmann_json)
