#include "report/web/roofline_view.h"

namespace dprof::report {

nlohmann::ordered_json roofline_json(const std::optional<analysis::Roofline>& roofline) {
  if (!roofline) {
    return nullptr;
  }
  nlohmann::ordered_json json{{"device", roofline->device},
                              {"device_share", roofline->device_share},
                              {"bytes_per_s", roofline->bytes_per_s}};
  for (const analysis::RooflineRoof& roof : roofline->roofs) {
    json["roofs"].push_back({{"arithmetic", roof.arithmetic}, {"flops_per_s", roof.flops_per_s}});
  }
  for (const analysis::RooflinePoint& point : roofline->points) {
    json["points"].push_back({{"name", point.operator_name},
                              {"shapes", point.shapes},
                              {"arithmetic", point.arithmetic},
                              {"is_product", point.is_product},
                              {"flops", point.flops},
                              {"bytes", point.bytes},
                              {"call_ns", point.ns},
                              {"time_pct", point.time_pct},
                              {"of_limit_pct", point.of_limit_pct},
                              {"limit", name_of(point.limit)}});
  }
  return json;
}

}  // namespace dprof::report
