dprof_test(report USES dprof_report nlohmann_json::nlohmann_json)
