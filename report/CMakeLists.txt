dprof_library(report FOLDERS . text USES dprof_analysis PRIVATE nlohmann_json::nlohmann_json)
dprof_add_folders()
