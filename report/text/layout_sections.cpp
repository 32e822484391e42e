// How the job is divided among its ranks, and how it serves.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/text/sections.h"
#include "report/text/table.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

/// A wider matrix fits no screen. The JSON report has every pair.
constexpr std::size_t kWidestMatrix = 8;

std::string groups_table(const Page& page) {
  TextTable table(
      {{"communicator", Align::kLeft}, {"role", Align::kLeft}, {"ranks", Align::kLeft}});
  for (const analysis::GroupSummary& group : page.result.parallelism.groups) {
    std::vector<Rank> ranks = group.ranks;
    std::ranges::sort(ranks);
    table.add_row({ellipsised(printable(group.communicator), page.style.columns / 2),
                   group.role ? fmt::format("{}{}", name_of(*group.role),
                                            group.role_is_inferred ? " (inferred)" : "")
                              : "-",
                   ellipsised(format_ranks(ranks), page.style.columns / 4)});
  }
  return table.render(page.style, "  ");
}

/// "pipeline 0: ranks 0-3; pipeline 1: ranks 4-7", for each dimension.
std::string coordinates_lines(const Page& page) {
  std::string text;
  for (const analysis::Dimension& dimension : page.result.parallelism.layout) {
    std::map<int, std::vector<Rank>> by_coordinate;
    for (const auto& [rank, coordinate] : dimension.coordinates) {
      by_coordinate[coordinate].push_back(rank);
    }
    std::vector<std::string> parts;
    parts.reserve(by_coordinate.size());
    for (const auto& [coordinate, ranks] : by_coordinate) {
      parts.push_back(fmt::format("{} {}: rank{} {}", name_of(dimension.role), coordinate,
                                  ranks.size() == 1 ? "" : "s", format_ranks(ranks)));
    }
    if (!parts.empty() && page.result.parallelism.layout.size() > 1) {
      text += wrap(fmt::format("{}", fmt::join(parts, "; ")), page.style.columns, "  ");
    }
  }
  return text;
}

std::string all_to_all_tables(const Page& page) {
  std::map<std::string, std::map<Rank, std::map<Rank, std::int64_t>>> matrices;
  for (const analysis::PairBytes& pair : page.result.parallelism.all_to_all) {
    matrices[pair.communicator][pair.sender][pair.receiver] = pair.bytes;
  }
  std::string text;
  for (const auto& [communicator, matrix] : matrices) {
    const auto& receivers = matrix.begin()->second;
    if (receivers.size() > kWidestMatrix) {
      continue;
    }
    std::vector<TextColumn> columns{{"from"}};
    for (const auto& [receiver, bytes] : receivers) {
      columns.push_back({fmt::format("to {}", receiver.value)});
    }
    TextTable table(columns);
    for (const auto& [sender, sent] : matrix) {
      std::vector<std::string> cells{std::to_string(sender.value)};
      for (const auto& [receiver, bytes] : sent) {
        cells.push_back(bytes_cell(bytes));
      }
      cells.resize(columns.size(), "-");
      table.add_row(std::move(cells));
    }
    text += "\n" + heading(page, "Uneven all-to-alls", "on " + printable(communicator)) +
            table.render(page.style, "  ");
  }
  return text;
}

}  // namespace

std::string layout_phrase(const analysis::Parallelism& parallelism) {
  std::string text;
  for (const bool nested : {false, true}) {
    for (const analysis::Dimension& dimension : parallelism.layout) {
      if (dimension.is_nested == nested) {
        const char* const joint = nested ? ", with " : " × ";
        text += fmt::format("{}{} {}", text.empty() ? "" : joint, name_of(dimension.role),
                            dimension.size);
      }
    }
  }
  const bool is_inferred =
      std::ranges::any_of(parallelism.layout, &analysis::Dimension::is_inferred);
  return text.empty() ? "" : fmt::format(" ({}{})", text, is_inferred ? ", inferred" : "");
}

std::string groups_section(const Page& page) {
  if (page.detail != Detail::kAll || page.result.parallelism.groups.empty()) {
    return "";
  }
  return heading(page, "Groups") + groups_table(page) + coordinates_lines(page) +
         all_to_all_tables(page);
}

std::string serving_section(const Page& page) {
  std::string text;
  for (const analysis::ServingSteps& steps : page.result.serving) {
    std::string line =
        fmt::format("{}{}, p50 {}, p99 {}.", counted(steps.iterations.size(), "step"),
                    steps.is_inferred ? " (inferred)" : "", format_duration(steps.p50_ns),
                    format_duration(steps.p99_ns));
    if (!steps.slow_traits.empty()) {
      line += fmt::format(" In the {}, {}.", counted(steps.slow_steps, "slow step"),
                          fmt::join(steps.slow_traits, ", and "));
    }
    text += wrap(line, page.style.columns,
                 page.style.paint(Colour::kBold, steps.are_prefill ? "Prefill" : "Decode ") + "  ");
  }
  return text;
}

}  // namespace dprof::report
