#include <ostream>
#include <utility>

#include "report/compact_json.h"
#include "report/figure_names.h"
#include "report/formats.h"
#include "report/json_attempts.h"
#include "report/json_history.h"
#include "report/json_layout.h"
#include "report/json_memory.h"
#include "report/json_verdict.h"
#include "trace/names.h"
#include "trace/optional_json.h"

template <>
struct nlohmann::adl_serializer<dprof::Rank> {
  static void to_json(ordered_json& json, dprof::Rank rank) { json = rank.value; }
};

namespace dprof::report {
namespace {

using Json = nlohmann::ordered_json;
using namespace analysis;

constexpr int kReportSchema = 1;

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

template <class Item, class Convert>
Json array_of(const std::vector<Item>& items, Convert convert) {
  Json array = Json::array();
  for (const Item& item : items) {
    array.push_back(convert(item));
  }
  return array;
}

Json with_figures(Json object, const Figures& figures) {
  // Growing an ordered object copies its keys, and there is one for each rank and iteration.
  auto& entries = object.get_ref<Json::object_t&>();
  entries.reserve(entries.size() + kNamedFigures.size() + 1);
  for (const NamedFigure& figure : kNamedFigures) {
    entries.emplace_back(figure.name, figures.*figure.member);
  }
  entries.emplace_back("overlap_pct", figures.overlap_pct);
  return object;
}

Json row_json(const Row& row, const Result& result) {
  return {{"rank", row.rank},
          {"device", row.device},
          {"host", text_or_null(row.host)},
          {"coordinates", coordinates_json(result.parallelism, row.rank)},
          {"complete", row.complete},
          {"overlap_is_upper_bound", row.overlap_is_upper_bound},
          {"gpu_not_collected", text_or_null(row.gpu_not_collected)},
          {"totals", with_figures(Json::object(), row.totals)}};
}

Json iteration_json(const Iteration& iteration, const Result& result) {
  const AlignedTime origin = result.extent.start;
  Json json = {{"index", iteration.index},
               {"name", iteration.name},
               {"class", name_of(iteration.iteration_class)},
               {"duration_ns", iteration.interval.length()},
               {"start_ns", iteration.interval.start - origin},
               {"mean", with_figures(Json::object(), iteration.mean)}};
  json["ranks"] = array_of(iteration.rows, [&](const RowIteration& part) {
    const Row& row = result.rows[part.row];
    return with_figures({{"rank", row.rank},
                         {"device", row.device},
                         {"start_ns", part.interval.start - origin},
                         {"memory", memory_use_json(part.memory)}},
                        part.figures);
  });
  json["critical_path"] = array_of(iteration.critical_path, [&](const PathSegment& segment) {
    return Json{{"rank", segment.rank},
                {"device", segment.device},
                {"kind", path_kind_name(segment.kind)},
                {"name", segment.name},
                {"duration_ns", segment.interval.length()},
                {"start_ns", segment.interval.start - origin}};
  });
  json["phases"] = array_of(iteration.phases, [](const Phase& phase) {
    return Json{{"name", phase.name}, {"host_ns", phase.host_ns}, {"gpu_ns", phase.gpu_ns}};
  });
  return json;
}

Json steady_json(const Steady& steady) {
  const Budget& budget = steady.budget;
  return {{"iterations", steady.iterations},
          {"step_ns", steady.step_ns},
          {"mean_step_ns", steady.mean_step_ns},
          {"p95_step_ns", steady.p95_step_ns},
          {"budget",
           {{"compute_ns", budget.compute_ns},
            {"exposed_transfer_ns", budget.exposed_transfer_ns},
            {"exposed_memory_ns", budget.exposed_memory_ns},
            {"imbalance_ns", budget.imbalance_ns},
            {"bubble_ns", budget.bubble_ns},
            {"host_ns", budget.host_ns},
            {"unknown_ns", budget.unknown_ns}}},
          {"mfu_pct", steady.mfu_pct},
          {"flops", steady.flops},
          {"unmodelled_pct", steady.unmodelled_pct},
          {"mean", with_figures(Json::object(), steady.mean)}};
}

Json clock_json(const ClockSummary& clock) {
  return {{"host", text_or_null(clock.host)},    {"ranks", clock.ranks},
          {"offset_ns", clock.offset_ns},        {"drift_ppm", clock.drift_ppm},
          {"bound_ns", clock.bound_ns},          {"method", clocksync::to_string(clock.method)},
          {"round_trip_ns", clock.round_trip_ns}};
}

Json operation_json(const OperationSummary& operation) {
  return {{"communicator", text_or_null(operation.communicator)},
          {"function", to_string(operation.function)},
          {"bytes", operation.bytes},
          {"count", operation.count},
          {"bus_bandwidth_gbps", operation.bus_bandwidth_gbps},
          {"communicator_size", operation.ranks},
          {"median_transfer_ns", operation.median_transfer_ns},
          {"total_ns", operation.total_ns},
          {"wait_ns", operation.wait_ns},
          {"least_bytes", operation.least_bytes},
          {"most_bytes", operation.most_bytes}};
}

Json wait_json(const WaitEdge& edge, const Result& result) {
  return {{"rank", result.rows[edge.waiter].rank},
          {"device", result.rows[edge.waiter].device},
          {"for_rank", edge.awaited_rank},
          {"for_device", edge.awaited_device},
          {"wait_ns", edge.wait_ns}};
}

Json link_json(const LinkSummary& link) {
  return {{"host", link.host},
          {"port", link.port},
          {"kind", to_string(link.kind)},
          {"tx_bytes", link.tx_bytes},
          {"rx_bytes", link.rx_bytes},
          {"errors", link.errors},
          {"measured_at", link.measured_at},
          {"remote", text_or_null(link.remote)},
          {"up", link.up},
          {"tx_packets", link.tx_packets},
          {"rx_packets", link.rx_packets},
          {"mean_packet_bytes", link.mean_packet_bytes},
          {"drops", link.drops},
          {"retransmits", link.retransmits},
          {"congestion_events", link.congestion_events},
          {"line_bytes_per_s", link.line_bytes_per_s},
          {"peak_bytes_per_s", link.peak_bytes_per_s},
          {"peak_line_rate_pct", link.peak_line_rate_pct}};
}

Json gpu_json(const GpuSummary& gpu) {
  return {{"host", gpu.host},
          {"port", gpu.port},
          {"ranks", gpu.ranks},
          {"busy_pct", gpu.busy_pct},
          {"sm_active_pct", gpu.sm_active_pct},
          {"tensor_active_pct", gpu.tensor_active_pct},
          {"memory_active_pct", gpu.memory_active_pct},
          {"sm_clock_mhz", gpu.sm_clock_mhz},
          {"peak_memory_bytes", gpu.peak_memory_bytes},
          {"throttled_pct", gpu.throttled_pct},
          {"throttle_reasons", gpu.throttle_reasons}};
}

Json traffic_json(const PeerTraffic& traffic) {
  return {{"sender", traffic.sender},
          {"receiver", traffic.receiver},
          {"transfers", traffic.transfers},
          {"bytes", traffic.bytes},
          {"bandwidth_gbps", traffic.bandwidth_gbps},
          {"peer_wait_ns", traffic.peer_wait_ns}};
}

Json where_json(const analysis::Where& where) {
  return {{"file", text_or_null(where.file)},
          {"line", where.line},
          {"function", text_or_null(where.function)},
          {"module", text_or_null(where.module)},
          {"operator", text_or_null(where.operator_name)}};
}

Json finding_json(const Finding& finding, AlignedTime origin) {
  const auto& example = finding.example;
  return {{"kind", finding.kind},
          {"ranks", finding.ranks},
          {"cause", text_or_null(finding.cause)},
          {"reason", text_or_null(finding.reason)},
          {"iterations", finding.iterations},
          {"gain_ns", finding.gain_ns},
          {"gain_pct", finding.gain_pct},
          {"step_gain_ns", finding.step_gain_ns},
          {"step_gain_pct", finding.step_gain_pct},
          {"message", finding.message},
          {"advice", finding.advice},
          {"evidence", finding.evidence},
          {"where", where_json(finding.where)},
          {"example_start_ns", example ? Json(example->start - origin) : Json()},
          {"example_end_ns", example ? Json(example->end - origin) : Json()}};
}

Json quality_json(const Quality& quality) {
  Json json = {{"events", quality.events},
               {"lost_events", quality.lost_events},
               {"missing_ranks", quality.missing_ranks},
               {"replay_error_pct", quality.replay_error_pct},
               {"unexplained_pct", quality.unexplained_pct},
               {"warnings", quality.warnings}};
  json["unavailable"] = array_of(quality.unavailable, [](const UnavailableSource& source) {
    return Json{{"source", source.source}, {"reason", source.reason}};
  });
  for (const auto& [name, count] : quality.counters) {
    json.emplace(name, count);
  }
  return json;
}

/// Writes the top-level object a piece at a time, with an array's items on a line each, so that a
/// large report is never in memory whole and a small one is easy to read.
class ReportStream {
 public:
  explicit ReportStream(std::ostream& out) : out_(out) { out_ << "{\"schema\":" << kReportSchema; }

  void value(const char* key, const Json& json) {
    out_ << ",\n\"" << key << "\":" << compact_json(json);
  }

  template <class Item, class Convert>
  void array(const char* key, const std::vector<Item>& items, Convert convert) {
    begin_array(key);
    for (const Item& item : items) {
      add(convert(item));
    }
    end_array();
  }

  void begin_array(const char* key) {
    out_ << ",\n\"" << key << "\":[";
    is_first_ = true;
  }
  void add(const Json& item) {
    out_ << (std::exchange(is_first_, false) ? "\n " : ",\n ") << compact_json(item);
  }
  void end_array() { out_ << "]"; }

  void close() { out_ << "}\n"; }

 private:
  std::ostream& out_;
  bool is_first_ = true;
};

}  // namespace

void write_json(const Result& result, std::ostream& out,
                const std::vector<AttemptSummary>& attempts) {
  ReportStream report(out);
  report.value("name", result.name);
  report.value("verdict", name_of(result.verdict()));
  report.array("blind_spots", result.blind_spots, blind_spot_json);
  report.value("duration_ns", result.extent.length());
  report.value("iteration_source", text_or_null(result.iteration_source));
  report.value("median_iteration_ns", result.median_iteration_ns);
  report.value("typical", with_figures(Json::object(), result.typical));
  report.value("steady", result.steady ? steady_json(*result.steady) : Json());
  report.array("findings", result.findings,
               [&](const Finding& finding) { return finding_json(finding, result.extent.start); });
  report.array("what_ifs", result.what_ifs, [](const WhatIfAnswer& answer) {
    return Json{{"question", answer.question},           {"gain_ns", answer.gain_ns},
                {"gain_pct", answer.gain_pct},           {"step_gain_ns", answer.step_gain_ns},
                {"step_gain_pct", answer.step_gain_pct}, {"is_upper_bound", answer.is_upper_bound}};
  });
  report.array("serving", result.serving, serving_json);
  report.value("layout", layout_json(result.parallelism));
  report.array("groups", result.parallelism.groups, group_json);
  report.array("ranks", result.rows, [&](const Row& row) { return row_json(row, result); });
  report.begin_array("iterations");
  result.for_each_iteration(
      [&](const Iteration& iteration) { report.add(iteration_json(iteration, result)); });
  report.end_array();
  report.array("clocks", result.clocks, clock_json);
  report.value("collectives", {{"matched", result.collectives.matched},
                               {"partial", result.collectives.partial},
                               {"unmatched", result.collectives.unmatched}});
  report.array("operations", result.operations, operation_json);
  report.array("all_to_all", result.parallelism.all_to_all, pair_bytes_json);
  report.value("inferred_communication_kernels", result.parallelism.inferred_kernels);
  report.array("waits", result.waits,
               [&](const WaitEdge& edge) { return wait_json(edge, result); });
  report.array("links", result.fabric.links, link_json);
  report.array("gpus", result.fabric.gpus, gpu_json);
  report.value("memory", memory_json(result.memory, result.extent.start));
  report.array("traffic", result.fabric.traffic, traffic_json);
  report.array("transfer_sizes", result.fabric.transfer_sizes,
               [](const TransferSizeBucket& bucket) {
                 return Json{{"up_to_bytes", bucket.up_to_bytes}, {"transfers", bucket.transfers}};
               });
  report.value("slow_peer", result.fabric.slow_peer);
  report.array("changes", result.changes, change_json);
  report.value("history", result.history ? history_json(*result.history) : Json());
  report.array("attempts", attempts, attempt_json);
  report.value("quality", quality_json(result.quality));
  report.close();
}

}  // namespace dprof::report
