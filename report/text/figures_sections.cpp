// The two tables of figures: by iteration and by rank.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "report/text/sections.h"
#include "report/text/table.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

using analysis::Figures;

constexpr std::size_t kIterationsShown = 10;
constexpr std::size_t kRanksShown = 8;
constexpr std::size_t kNameColumns = 18;

struct FiguresLine {
  std::vector<std::string> labels;
  const Figures* figures;
};

/// Compute, exposed communication and the rest, to the scale of `longest`.
std::string breakdown_bar(const Style& style, const Figures& figures, Nanos longest,
                          std::size_t cells) {
  Nanos sum = 0;
  std::size_t drawn = 0;
  const auto part = [&](std::optional<Nanos> length, Colour colour, std::string_view cell) {
    sum += length.value_or(0);
    const double share =
        static_cast<double>(sum) / static_cast<double>(std::max<Nanos>(1, longest));
    std::string text;
    for (; drawn < std::min<std::size_t>(cells, std::lround(share * cells)); ++drawn) {
      text += cell;
    }
    return style.paint(colour, text);
  };
  std::string bar = part(figures.compute_ns, Colour::kBlue, "█");
  bar += part(figures.exposed_comm_ns, Colour::kYellow, "▒");
  return bar + part(figures.exposed_memory_ns.value_or(0) + figures.idle_ns.value_or(0),
                    Colour::kDim, "·");
}

TextTable figures_table(std::vector<TextColumn> columns, const std::vector<FiguresLine>& lines,
                        const std::vector<std::string>& bars) {
  columns.insert(columns.end(), {{"compute"},
                                 {"comm"},
                                 {"overlap"},
                                 {"exposed"},
                                 {"waiting"},
                                 {"transfer"},
                                 {"idle"},
                                 {"█ compute ▒ comm", Align::kLeft}});
  TextTable table(std::move(columns));
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Figures& figures = *lines[i].figures;
    std::vector<std::string> cells = lines[i].labels;
    cells.insert(cells.end(),
                 {duration_cell(figures.compute_ns), duration_cell(figures.comm_ns),
                  percent_cell(figures.overlap_pct), duration_cell(figures.exposed_comm_ns),
                  duration_cell(figures.wait_ns), duration_cell(figures.transfer_ns),
                  duration_cell(figures.idle_ns), bars.empty() ? "" : bars[i]});
    table.add_row(std::move(cells));
  }
  table.drop_empty_columns();
  return table;
}

/// On a terminal, bars take whatever width the figures leave.
std::string render_figures(const Style& style, const std::vector<TextColumn>& labels,
                           const std::vector<FiguresLine>& lines) {
  constexpr std::size_t kFewestCells = 16;
  std::string plain = figures_table(labels, lines, {}).render(style, "  ");
  const std::size_t used = display_width(plain.substr(0, plain.find('\n'))) + 2;
  if (!style.bars || used + kFewestCells > style.columns) {
    return plain;
  }
  Nanos longest = 0;
  for (const FiguresLine& line : lines) {
    longest = std::max(longest, line.figures->span_ns.value_or(0));
  }
  std::vector<std::string> bars;
  bars.reserve(lines.size());
  for (const FiguresLine& line : lines) {
    bars.push_back(breakdown_bar(style, *line.figures, longest, style.columns - used));
  }
  return figures_table(labels, lines, bars).render(style, "  ");
}

template <class Key>
std::vector<std::size_t> positions_by(std::size_t count, Key key) {
  std::vector<std::size_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(),
                   [&](std::size_t a, std::size_t b) { return key(a) < key(b); });
  return positions;
}

/// Fills `chosen` up to `room` with positions spread evenly over `order`, both ends included.
void spread_over(const std::vector<std::size_t>& order, std::size_t room,
                 std::set<std::size_t>& chosen) {
  const std::size_t picks = std::max<std::size_t>(2, room - std::min(room, chosen.size()));
  const auto others =
      std::ranges::count_if(order, [&](std::size_t i) { return !chosen.contains(i); });
  if (std::cmp_less_equal(others, picks)) {
    chosen.insert(order.begin(), order.end());
    return;
  }
  for (std::size_t pick = 0; pick < picks; ++pick) {
    chosen.insert(order[pick * (order.size() - 1) / (picks - 1)]);
  }
}

bool is_steady(const analysis::Iteration& iteration) {
  return iteration.iteration_class == analysis::IterationClass::kSteady;
}

/// The first, the last and the slowest after warm-up, and then steady ones of all lengths.
std::set<std::size_t> choose_iterations(const std::vector<analysis::Iteration>& iterations,
                                        std::size_t room) {
  std::vector<std::size_t> order = positions_by(
      iterations.size(), [&](std::size_t i) { return iterations[i].interval.length(); });
  std::set<std::size_t> chosen = {0, iterations.size() - 1};
  if (order.size() > room) {
    for (auto i = order.rbegin(); i != order.rend() && chosen.size() + 2 < room; ++i) {
      if (iterations[*i].iteration_class == analysis::IterationClass::kSlow) {
        chosen.insert(*i);
      }
    }
    std::erase_if(order, [&](std::size_t i) { return !is_steady(iterations[i]); });
  }
  spread_over(order, room, chosen);
  return chosen;
}

std::string overlap_remark(const analysis::Result& result, const std::vector<FiguresLine>& lines) {
  const auto has_no_comm = [](const FiguresLine& line) { return line.figures->comm_ns == 0; };
  if (std::all_of(lines.begin(), lines.end(), has_no_comm)) {
    return "; no communication found";
  }
  const auto is_bound = [](const analysis::Row& row) { return row.overlap_is_upper_bound; };
  return std::any_of(result.rows.begin(), result.rows.end(), is_bound)
             ? "; without a GPU, overlap is an upper bound"
             : "";
}

std::string rank_note(const analysis::Row& row) {
  if (!row.gpu_not_collected.empty()) {
    return "GPU not collected";
  }
  return row.complete ? "" : "cut off";
}

}  // namespace

std::string iterations_section(const Page& page) {
  if (page.result.is_from_dumps) {
    return "";
  }
  std::vector<analysis::Iteration> all;
  if (page.detail == Detail::kAll) {
    page.result.for_each_iteration([&](const analysis::Iteration& each) {
      all.push_back({.index = each.index,
                     .name = each.name,
                     .interval = each.interval,
                     .mean = each.mean,
                     .iteration_class = each.iteration_class});
    });
  }
  const auto& iterations = page.detail == Detail::kAll ? all : page.result.iterations;
  if (iterations.empty()) {
    return heading(page, "Iterations", "none; name the range that marks one with --iteration");
  }
  const std::set<std::size_t> chosen =
      choose_iterations(iterations, page.room_for(kIterationsShown));

  std::vector<FiguresLine> lines;
  for (const std::size_t position : chosen) {
    const analysis::Iteration& iteration = iterations[position];
    lines.push_back(
        {{std::to_string(iteration.index), ellipsised(printable(iteration.name), kNameColumns),
          is_steady(iteration) ? "" : std::string(name_of(iteration.iteration_class)),
          duration_cell(iteration.interval.length())},
         &iteration.mean});
  }
  if (const auto& steady = page.result.steady; steady && iterations.size() > 1) {
    lines.push_back({{"", "steady mean", "", duration_cell(steady->mean_step_ns)}, &steady->mean});
  }
  std::string remark = "from " + printable(page.result.iteration_source) + "; mean of the ranks";
  if (chosen.size() < iterations.size()) {
    remark += fmt::format("; {} of {} shown, with the slowest", chosen.size(),
                          format_count(static_cast<std::int64_t>(page.result.iteration_count())));
  }
  return heading(page, "Iterations", remark + overlap_remark(page.result, lines)) +
         render_figures(page.style, {{"#"}, {"name", Align::kLeft}, {"", Align::kLeft}, {"time"}},
                        lines);
}

std::string ranks_section(const Page& page) {
  if (page.result.is_from_dumps) {
    return "";
  }
  const auto& rows = page.result.rows;
  const auto& findings = page.result.findings;
  const std::size_t room = page.room_for(kRanksShown);
  std::set<std::size_t> chosen;
  for (std::size_t i = 0; i < rows.size() && !findings.empty() && chosen.size() < room / 2; ++i) {
    const auto& blamed = findings[0].ranks;
    if (blamed.size() < rows.size() &&
        std::count(blamed.begin(), blamed.end(), rows[i].rank) != 0) {
      chosen.insert(i);
    }
  }
  spread_over(positions_by(rows.size(), [&](std::size_t i) { return rows[i].totals.wait_ns; }),
              room, chosen);

  const bool several_hosts = std::any_of(
      rows.begin(), rows.end(), [&](const analysis::Row& row) { return row.host != rows[0].host; });
  std::vector<FiguresLine> lines;
  for (const std::size_t position : chosen) {
    const analysis::Row& row = rows[position];
    lines.push_back({{std::to_string(row.rank.value), row.device ? std::to_string(*row.device) : "",
                      several_hosts ? ellipsised(printable(row.host), kNameColumns) : "",
                      rank_note(row), duration_cell(row.totals.span_ns)},
                     &row.totals});
  }
  const std::optional<analysis::HistoryUse>& history = page.result.history;
  std::string remark = !history ? "whole run"
                       : history->first_read > 0
                           ? fmt::format("from iteration {} on", history->first_read)
                           : "of the events that were read";
  if (chosen.size() < rows.size()) {
    remark += fmt::format("; {} of {} shown, with those that wait least and most", chosen.size(),
                          format_count(static_cast<std::int64_t>(rows.size())));
  }
  remark += page.result.iterations.empty() ? overlap_remark(page.result, lines) : "";
  return heading(page, "Ranks", remark) +
         render_figures(page.style,
                        {{"rank"}, {"gpu"}, {"host", Align::kLeft}, {"", Align::kLeft}, {"span"}},
                        lines);
}

}  // namespace dprof::report
