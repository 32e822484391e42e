#include "report/graph/writers.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <ostream>

#include "trace/units.h"

namespace dprof::report {
namespace {

/// For a quoted string, in which Graphviz also reads escapes and HTML entities.
std::string dot_text(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    escaped += letter == '"' || letter == '\\' ? "\\" : "";
    escaped += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return escaped;
}

std::string dot_node(std::size_t index, const analysis::GraphNode& node) {
  static const std::map<std::string, std::string_view> kColours{
      {"compute", "#cfe5f5"}, {"memory", "#f7efb8"}, {"transfer", "#fbdcb0"}, {"host", "#e6e6e6"}};
  const auto colour = kColours.find(node.kind);
  std::string label = node.kind;
  label += node.stream ? fmt::format(", stream {}", *node.stream) : "";
  label += node.name.empty() ? "" : "\\n" + dot_text(node.name);
  label += node.work_ns > 0 ? "\\n" + format_duration(node.work_ns) : "";
  return fmt::format("n{} [label=\"{}\", fillcolor=\"{}\"{}{}];\n", index, label,
                     colour == kColours.end() ? "white" : colour->second,
                     node.rank ? "" : ", shape=diamond",
                     node.critical ? ", color=\"#c0392b\", penwidth=3" : "");
}

template <class Value>
nlohmann::ordered_json or_null(const std::optional<Value>& value) {
  return value ? nlohmann::ordered_json(*value) : nullptr;
}

}  // namespace

void write_graph_dot(const analysis::IterationGraph& graph, std::ostream& out) {
  std::map<std::optional<Rank>, std::string> by_rank;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    by_rank[graph.nodes[index].rank] += "    " + dot_node(index, graph.nodes[index]);
  }
  out << fmt::format("digraph iteration {{\n  label=\"iteration {}: {}\";\n", graph.iteration,
                     dot_text(graph.name))
      << "  node [shape=box, style=filled, fontname=\"sans-serif\", fontsize=10];\n";
  for (const auto& [rank, nodes] : by_rank) {
    out << (rank ? fmt::format("  subgraph cluster_{0} {{\n    label=\"rank {0}\";\n", rank->value)
                 : "  {\n")
        << nodes << "  }\n";
  }
  for (const analysis::GraphEdge& edge : graph.edges) {
    out << fmt::format("  n{} -> n{} [tooltip=\"{}\"{}{}];\n", edge.from, edge.to, edge.kind,
                       edge.inferred ? ", style=dashed" : "",
                       edge.critical ? ", color=\"#c0392b\", penwidth=3" : "");
  }
  out << "}\n";
}

void write_graph_json(const analysis::IterationGraph& graph, std::ostream& out) {
  using Json = nlohmann::ordered_json;
  Json nodes = Json::array();
  for (const analysis::GraphNode& node : graph.nodes) {
    nodes.push_back({{"id", nodes.size()},
                     {"rank", node.rank ? Json(node.rank->value) : nullptr},
                     {"device", or_null(node.device)},
                     {"stream", or_null(node.stream)},
                     {"kind", node.kind},
                     {"name", valid_utf8(node.name)},
                     {"end_ns", node.end - graph.interval.start},
                     {"work_ns", node.work_ns},
                     {"critical", node.critical}});
  }
  Json edges = Json::array();
  for (const analysis::GraphEdge& edge : graph.edges) {
    edges.push_back({{"from", edge.from},
                     {"to", edge.to},
                     {"kind", edge.kind},
                     {"inferred", edge.inferred},
                     {"critical", edge.critical}});
  }
  out << Json{{"schema", 1},
              {"iteration", graph.iteration},
              {"name", valid_utf8(graph.name)},
              {"duration_ns", graph.interval.length()},
              {"nodes", std::move(nodes)},
              {"edges", std::move(edges)}}
             .dump()
      << '\n';
}

}  // namespace dprof::report
