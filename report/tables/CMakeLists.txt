dprof_library(tables USES dprof_report dprof_graph_export
  PRIVATE dprof_import nlohmann_json::nlohmann_json)
