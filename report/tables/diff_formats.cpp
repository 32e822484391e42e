#include "report/tables/diff_formats.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

#include "report/figure_names.h"
#include "report/text/table.h"
#include "report/text/wrap.h"
#include "trace/names.h"
#include "trace/origin.h"

namespace dprof::report {
namespace {

using analysis::Figures;
using analysis::IterationClass;
using analysis::stats::Change;
using analysis::stats::CollectiveChange;
using analysis::stats::ComparedRun;
using analysis::stats::Comparison;
using analysis::stats::KernelChange;
using DiffJson = nlohmann::ordered_json;

/// With the figures, these fill a screen. JSON has them all.
constexpr std::size_t kChangesShown = 8;
constexpr std::size_t kCodeChangesShown = 3;
constexpr std::size_t kWidestKernelName = 50;
constexpr std::array kClassesCompared{IterationClass::kSteady, IterationClass::kWarmup,
                                      IterationClass::kSlow, IterationClass::kPartial};

std::int64_t iterations_of(const ComparedRun& run, IterationClass iteration_class) {
  const auto total = run.classes.find(iteration_class);
  return total == run.classes.end() ? 0 : total->second.iterations;
}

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

std::vector<std::string> share_cells(std::string label, const Change& change) {
  const auto [before, after] = change;
  const auto percent = [](std::optional<double> pct) {
    return pct ? fmt::format("{:.1f}%", *pct) : "-";
  };
  return {std::move(label), percent(before), percent(after),
          before && after ? fmt::format("{:+.1f} pt", *after - *before) : "-"};
}

TextTable time_columns(const std::string& label, const std::vector<std::string>& more = {}) {
  std::vector<TextColumn> columns{{label, Align::kLeft}, {"A"}, {"B"}, {"change"}, {""}};
  for (const std::string& title : more) {
    columns.push_back({title});
  }
  return TextTable(columns);
}

std::string headline(const Comparison& comparison) {
  const std::string subject =
      comparison.steps ? fmt::format("B's {} step", name_of(comparison.metric)) : "B's whole span";
  const Change& step = comparison.step_ns;
  const auto pct = step.pct();
  if (!pct) {
    return "One of the runs has neither iterations nor GPU or MPI work, so they cannot be timed.";
  }
  if (*pct == 0) {
    return fmt::format("{} is the same as A's: {}.", subject, duration_text(step.after));
  }
  return fmt::format(
      "{} is {:.1f}% {} than A's: {} against {}.{}", subject, std::abs(*pct),
      *pct > 0 ? "longer" : "shorter", duration_text(step.after), duration_text(step.before),
      comparison.is_within_noise()
          ? fmt::format(" That is within the noise of {:.1f}%.", comparison.noise_pct().value_or(0))
          : "");
}

/// A run's first problem is often the cause of the others.
std::string problem_line(char letter, const ComparedRun& run, const Style& style) {
  const auto problem =
      std::ranges::find(run.problems, true, &analysis::stats::RunProblem::fails_gate);
  return problem == run.problems.end()
             ? ""
             : style.paint(Colour::kRed, fmt::format("{} {}.", letter, problem->summary)) +
                   " These figures are of what was recorded.\n";
}

std::string run_line(char letter, const ComparedRun& run) {
  std::string classes;
  for (const IterationClass iteration_class : kClassesCompared) {
    if (const std::int64_t count = iterations_of(run, iteration_class); count > 0) {
      classes += fmt::format(
          "{} {} {}", classes.empty() ? ";" : ",", count,
          iteration_class == IterationClass::kWarmup ? "warm-up" : name_of(iteration_class));
    }
  }
  return fmt::format("  {}: {} (ranks: {}, iterations: {}{})\n", letter, printable(run.name),
                     run.ranks, run.iterations, classes);
}

/// "2 of 601 ms", by their median.
std::string slow_steps_text(const analysis::stats::SlowSteps& slow) {
  return slow.median_ns
             ? fmt::format("{} of {}", slow.iterations.size(), format_duration(*slow.median_ns))
             : "none";
}

std::string slow_steps_lines(const Comparison& comparison, const Style& style) {
  if (!comparison.steps) {
    return "";
  }
  const analysis::stats::StepChange& steps = *comparison.steps;
  if (!steps.has_new_slow_steps) {
    return comparison.counts_slow_steps()
               ? "\nThe step time above counts slow steps, since A loses more time to them.\n"
               : "";
  }
  const std::vector<int>& iterations = steps.slow_after.iterations;
  const std::string text = fmt::format(
      "B has {}, in {} {}, where A has {}. That adds {} to B's mean step. {}",
      slow_steps_text(steps.slow_after), iterations.size() == 1 ? "iteration" : "iterations",
      format_numbers(iterations), slow_steps_text(steps.slow_before),
      duration_text(steps.slow_after.added_ns),
      comparison.counts_slow_steps() ? "The step time above counts it."
      : steps.slow_steps_differ      ? "The median leaves it out, and `--metric mean` counts it."
                                     : "The difference may be chance, so no metric counts it.");
  return "\n" + wrap(text, style.columns, style.paint(Colour::kYellow, "New slow steps") + "  ");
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
  TextTable table = time_columns(comparison.steps ? "mean per step" : "longest rank");
  for (const auto& [label, member] : kShown) {
    table.add_row(time_cells(label, change_in(comparison, member), style));
  }
  table.add_row(share_cells("overlap", change_in(comparison, &Figures::overlap_pct)));
  if (comparison.mfu_pct.before || comparison.mfu_pct.after) {
    table.add_row(share_cells("MFU", comparison.mfu_pct));
  }
  return table;
}

TextTable kernel_changes(const Comparison& comparison, const Style& style) {
  TextTable table = time_columns("kernel", {"launches"});
  for (std::size_t i = 0; i < std::min(comparison.kernels.size(), kChangesShown); ++i) {
    const KernelChange& kernel = comparison.kernels[i];
    if (kernel.time_ns.before != kernel.time_ns.after) {
      const std::string name = name_with_operator(
          ellipsised(printable(short_kernel_name(kernel.name)), kWidestKernelName),
          {.operator_name = ellipsised(printable(kernel.operator_name), kWidestKernelName)});
      auto cells = time_cells(name, kernel.time_ns, style);
      cells.push_back(numbers_text(kernel.count));
      table.add_row(std::move(cells));
    }
  }
  return table;
}

TextTable code_changes(const std::string& title, const std::vector<KernelChange>& changes,
                       const Style& style) {
  const bool has_rates = std::ranges::any_of(
      changes, [](const KernelChange& each) { return each.flops.before || each.flops.after; });
  TextTable table =
      has_rates ? time_columns(title, {"TFLOP/s", "% of limit"}) : time_columns(title);
  for (std::size_t i = 0; i < std::min(changes.size(), kCodeChangesShown); ++i) {
    const KernelChange& each = changes[i];
    if (each.time_ns.before != each.time_ns.after) {
      auto cells =
          time_cells(each.name.empty() ? "(none recorded)"
                                       : ellipsised(printable(each.name), 2 * kWidestKernelName),
                     each.time_ns, style);
      if (has_rates) {
        cells.insert(cells.end(),
                     {numbers_text(each.teraflops_per_s), numbers_text(each.of_limit_pct)});
      }
      table.add_row(std::move(cells));
    }
  }
  return table;
}

/// Buckets often differ by a few bytes, and those that would read alike get their exact size.
std::string size_text(const CollectiveChange& change, const std::vector<CollectiveChange>& all) {
  if (!change.bytes) {
    return "";
  }
  const std::string rounded = format_bytes(*change.bytes);
  const auto alike = std::ranges::count_if(all, [&](const CollectiveChange& other) {
    return other.function == change.function && other.bytes &&
           format_bytes(*other.bytes) == rounded;
  });
  return alike > 1 ? format_count(*change.bytes) + " B" : rounded;
}

TextTable collective_changes(const Comparison& comparison, const Style& style) {
  TextTable table = time_columns("one transfer of", {"count", "bus GB/s"});
  for (std::size_t i = 0; i < std::min(comparison.collectives.size(), kChangesShown); ++i) {
    const CollectiveChange& each = comparison.collectives[i];
    auto cells = time_cells(
        fmt::format("{} {}", to_string(each.function), size_text(each, comparison.collectives)),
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

DiffJson name_json(const std::string& name) {
  return name.empty() ? DiffJson() : DiffJson(name);
}

DiffJson code_json(const std::vector<KernelChange>& changes) {
  DiffJson json = DiffJson::array();
  for (const KernelChange& each : changes) {
    json.push_back({{"name", name_json(each.name)}, {"time_ns", change_json(each.time_ns)}});
  }
  return json;
}

DiffJson gpu_code_json(const std::vector<KernelChange>& changes) {
  DiffJson json = code_json(changes);
  for (std::size_t i = 0; i < changes.size(); ++i) {
    json[i]["flops"] = change_json(changes[i].flops);
    json[i]["tflops_per_s"] = change_json(changes[i].teraflops_per_s);
    json[i]["tb_per_s"] = change_json(changes[i].terabytes_per_s);
    json[i]["of_limit_pct"] = change_json(changes[i].of_limit_pct);
  }
  return json;
}

DiffJson run_json(const ComparedRun& run) {
  return {{"name", run.name}, {"ranks", run.ranks}, {"iterations", run.iterations}};
}

DiffJson classes_json(const Comparison& comparison) {
  DiffJson json;
  for (const IterationClass iteration_class : kClassesCompared) {
    json[std::string(name_of(iteration_class))] =
        change_json({iterations_of(comparison.before, iteration_class),
                     iterations_of(comparison.after, iteration_class)});
  }
  return json;
}

DiffJson slow_steps_json(const Comparison& comparison) {
  if (!comparison.steps) {
    return nullptr;
  }
  const analysis::stats::StepChange& steps = *comparison.steps;
  return {{"are_new", steps.has_new_slow_steps},
          {"are_counted", comparison.counts_slow_steps()},
          {"iterations", {{"a", steps.slow_before.iterations}, {"b", steps.slow_after.iterations}}},
          {"added_ns", change_json({std::round(steps.slow_before.added_ns),
                                    std::round(steps.slow_after.added_ns)})}};
}

DiffJson problems_json(const Comparison& comparison) {
  DiffJson json = DiffJson::array();
  for (const ComparedRun* run : {&comparison.before, &comparison.after}) {
    for (const analysis::stats::RunProblem& problem : run->problems) {
      json.push_back({{"run", run == &comparison.before ? "a" : "b"},
                      {"summary", problem.summary},
                      {"detail", problem.detail},
                      {"fails_gate", problem.fails_gate}});
    }
  }
  return json;
}

}  // namespace

void write_diff_text(const Comparison& comparison, const Style& style, std::ostream& out) {
  out << problem_line('A', comparison.before, style) << problem_line('B', comparison.after, style)
      << style.paint(Colour::kBold, headline(comparison)) << '\n'
      << run_line('A', comparison.before) << run_line('B', comparison.after)
      << slow_steps_lines(comparison, style);
  for (const TextTable& table :
       {figure_changes(comparison, style), code_changes("host, at line", comparison.lines, style),
        code_changes("GPU, in module", comparison.modules, style),
        code_changes("GPU, in operator", comparison.operators, style),
        kernel_changes(comparison, style), collective_changes(comparison, style)}) {
    out << (table.empty() ? "" : "\n" + table.render(style, "  "));
  }
}

void write_diff_json(const Comparison& comparison, std::ostream& out) {
  DiffJson json{{"schema", 1},
                {"a", run_json(comparison.before)},
                {"b", run_json(comparison.after)},
                {"per", comparison.steps ? "iteration" : "run"},
                {"metric", comparison.steps ? DiffJson(name_of(comparison.metric)) : DiffJson()},
                {"step_ns", change_json(comparison.step_ns)},
                {"mfu_pct", change_json(comparison.mfu_pct)},
                {"noise_pct", number_json(comparison.noise_pct())},
                {"classes", classes_json(comparison)},
                {"slow_steps", slow_steps_json(comparison)},
                {"problems", problems_json(comparison)},
                {"figures", DiffJson::object()},
                {"kernels", DiffJson::array()},
                {"collectives", DiffJson::array()},
                {"modules", gpu_code_json(comparison.modules)},
                {"operators", gpu_code_json(comparison.operators)},
                {"lines", code_json(comparison.lines)}};
  for (const NamedFigure& figure : kNamedFigures) {
    json["figures"][figure.name] = change_json(change_in(comparison, figure.member));
  }
  json["figures"]["overlap_pct"] = change_json(change_in(comparison, &Figures::overlap_pct));
  for (const KernelChange& kernel : comparison.kernels) {
    json["kernels"].push_back({{"name", kernel.name},
                               {"time_ns", change_json(kernel.time_ns)},
                               {"count", change_json(kernel.count)},
                               {"operator", name_json(kernel.operator_name)}});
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
