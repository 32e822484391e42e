#include "report/tables/diff_formats.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

#include "report/figure_names.h"
#include "report/text/table.h"
#include "report/text/wrap.h"
#include "trace/names.h"

namespace dprof::report {
namespace {

using analysis::Figures;
using analysis::stats::Change;
using analysis::stats::CollectiveChange;
using analysis::stats::ComparedRun;
using analysis::stats::Comparison;
using analysis::stats::KernelChange;
using DiffJson = nlohmann::ordered_json;

/// With the figures, these fill a screen. JSON has them all.
constexpr std::size_t kChangesShown = 8;
constexpr std::size_t kWidestKernelName = 50;

template <class Member>
Change change_in(const Comparison& comparison, Member member) {
  return {comparison.before.figures.*member, comparison.after.figures.*member};
}

std::string duration_text(std::optional<double> ns) {
  return ns ? format_duration(std::llround(*ns)) : "-";
}

std::string number_text(std::optional<double> value) {
  return value ? fmt::format("{:g}", std::round(*value * 10) / 10) : "-";
}

std::string numbers_text(const Change& change) {
  const std::string before = number_text(change.before);
  const std::string after = number_text(change.after);
  return before == after ? before : before + " → " + after;
}

/// A label, then before, after, the difference and its share.
std::vector<std::string> time_cells(std::string label, const Change& change, const Style& style) {
  std::string difference = "-";
  if (change.before && change.after) {
    const double ns = *change.after - *change.before;
    difference = ns == 0 ? "0"
                         : style.paint(ns > 0 ? Colour::kRed : Colour::kGreen,
                                       (ns > 0 ? "+" : "-") + duration_text(std::abs(ns)));
  }
  const auto pct = change.pct();
  return {std::move(label), duration_text(change.before), duration_text(change.after), difference,
          pct ? fmt::format("{:+.1f}%", *pct) : "-"};
}

TextTable time_columns(const std::string& label, const std::vector<std::string>& more = {}) {
  std::vector<TextColumn> columns{{label, Align::kLeft}, {"A"}, {"B"}, {"change"}, {""}};
  for (const std::string& title : more) {
    columns.push_back({title});
  }
  return TextTable(columns);
}

std::string headline(const Comparison& comparison) {
  const std::string subject = comparison.per_iteration ? "B's median step" : "B's whole span";
  const Change& step = comparison.step_ns;
  const auto pct = step.pct();
  if (!pct) {
    return "One of the runs has neither iterations nor GPU or MPI work, so they cannot be timed.";
  }
  if (*pct == 0) {
    return fmt::format("{} is the same as A's: {}.", subject, duration_text(step.after));
  }
  return fmt::format("{} is {:.1f}% {} than A's: {} against {}.", subject, std::abs(*pct),
                     *pct > 0 ? "longer" : "shorter", duration_text(step.after),
                     duration_text(step.before));
}

TextTable figure_changes(const Comparison& comparison, const Style& style) {
  static constexpr std::pair<const char*, std::optional<Nanos> Figures::*> kShown[] = {
      {"compute", &Figures::compute_ns},
      {"communication", &Figures::comm_ns},
      {"  waiting", &Figures::wait_ns},
      {"  transfer", &Figures::transfer_ns},
      {"  exposed", &Figures::exposed_comm_ns},
      {"exposed memory", &Figures::exposed_memory_ns},
      {"idle", &Figures::idle_ns},
  };
  TextTable table = time_columns(comparison.per_iteration ? "mean per step" : "longest rank");
  for (const auto& [label, member] : kShown) {
    table.add_row(time_cells(label, change_in(comparison, member), style));
  }
  const auto [before, after] = change_in(comparison, &Figures::overlap_pct);
  const auto percent = [](std::optional<double> pct) {
    return pct ? fmt::format("{:.1f}%", *pct) : "-";
  };
  table.add_row({"overlap", percent(before), percent(after),
                 before && after ? fmt::format("{:+.1f} pt", *after - *before) : "-"});
  return table;
}

TextTable kernel_changes(const Comparison& comparison, const Style& style) {
  TextTable table = time_columns("kernel", {"launches"});
  for (std::size_t i = 0; i < std::min(comparison.kernels.size(), kChangesShown); ++i) {
    const KernelChange& kernel = comparison.kernels[i];
    if (kernel.time_ns.before != kernel.time_ns.after) {
      auto cells =
          time_cells(ellipsised(printable(short_kernel_name(kernel.name)), kWidestKernelName),
                     kernel.time_ns, style);
      cells.push_back(numbers_text(kernel.count));
      table.add_row(std::move(cells));
    }
  }
  return table;
}

TextTable collective_changes(const Comparison& comparison, const Style& style) {
  TextTable table = time_columns("one transfer of", {"count", "bus GB/s"});
  for (std::size_t i = 0; i < std::min(comparison.collectives.size(), kChangesShown); ++i) {
    const CollectiveChange& each = comparison.collectives[i];
    auto cells = time_cells(
        fmt::format("{} {}", to_string(each.function), each.bytes ? format_bytes(*each.bytes) : ""),
        each.transfer_ns, style);
    cells.insert(cells.end(), {numbers_text(each.count), numbers_text(each.bus_bandwidth_gbps)});
    table.add_row(std::move(cells));
  }
  return table;
}

/// Whole numbers stay integers, so that times are exact.
DiffJson number_json(std::optional<double> value) {
  if (!value) {
    return nullptr;
  }
  return *value == std::trunc(*value) && std::abs(*value) < 1e18 ? DiffJson(std::llround(*value))
                                                                 : DiffJson(*value);
}

DiffJson change_json(const Change& change) {
  return {{"a", number_json(change.before)},
          {"b", number_json(change.after)},
          {"change_pct", number_json(change.pct())}};
}

DiffJson run_json(const ComparedRun& run) {
  return {{"name", run.name}, {"ranks", run.ranks}, {"iterations", run.iterations}};
}

}  // namespace

void write_diff_text(const Comparison& comparison, const Style& style, std::ostream& out) {
  out << style.paint(Colour::kBold, headline(comparison)) << '\n';
  for (const ComparedRun* run : {&comparison.before, &comparison.after}) {
    out << fmt::format("  {}: {} (ranks: {}, iterations: {})\n",
                       run == &comparison.before ? 'A' : 'B', printable(run->name), run->ranks,
                       run->iterations);
  }
  for (const TextTable& table :
       {figure_changes(comparison, style), kernel_changes(comparison, style),
        collective_changes(comparison, style)}) {
    out << (table.empty() ? "" : "\n" + table.render(style, "  "));
  }
}

void write_diff_json(const Comparison& comparison, std::ostream& out) {
  DiffJson json{{"schema", 1},
                {"a", run_json(comparison.before)},
                {"b", run_json(comparison.after)},
                {"per", comparison.per_iteration ? "iteration" : "run"},
                {"step_ns", change_json(comparison.step_ns)},
                {"figures", DiffJson::object()},
                {"kernels", DiffJson::array()},
                {"collectives", DiffJson::array()}};
  for (const NamedFigure& figure : kNamedFigures) {
    json["figures"][figure.name] = change_json(change_in(comparison, figure.member));
  }
  json["figures"]["overlap_pct"] = change_json(change_in(comparison, &Figures::overlap_pct));
  for (const KernelChange& kernel : comparison.kernels) {
    json["kernels"].push_back({{"name", kernel.name},
                               {"time_ns", change_json(kernel.time_ns)},
                               {"count", change_json(kernel.count)}});
  }
  for (const CollectiveChange& each : comparison.collectives) {
    json["collectives"].push_back({{"function", to_string(each.function)},
                                   {"bytes", number_json(each.bytes)},
                                   {"count", change_json(each.count)},
                                   {"transfer_ns", change_json(each.transfer_ns)},
                                   {"bus_bandwidth_gbps", change_json(each.bus_bandwidth_gbps)}});
  }
  out << json.dump(2, ' ', false, DiffJson::error_handler_t::replace) << '\n';
}

}  // namespace dprof::report
