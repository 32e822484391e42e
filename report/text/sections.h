// The parts of the text report. Each is some whole lines, or "" if it has nothing to say.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "analysis/model/result.h"
#include "report/formats.h"

namespace dprof::report {

struct Page {
  const analysis::Result& result;
  Style style;
  Detail detail = Detail::kOneScreen;
  std::span<const analysis::AttemptSummary> attempts{};

  /// How many of something to show: `on_one_screen`, unless everything was asked for.
  std::size_t room_for(std::size_t on_one_screen) const {
    return detail == Detail::kAll ? SIZE_MAX : on_one_screen;
  }
};

std::string headline_section(const Page& page);
/// What a quick report has left out.
std::string unread_section(const Page& page);
std::string budget_section(const Page& page);
std::string attempts_section(const Page& page);
/// When steps changed their length, and which iterations were not read from their events.
std::string history_section(const Page& page);
std::string findings_section(const Page& page);
/// What was not seen: the first in place of the findings, and the second after them.
std::string inconclusive_section(const Page& page);
std::string blind_spots_section(const Page& page);
std::string iterations_section(const Page& page);
std::string ranks_section(const Page& page);
std::string path_section(const Page& page);
std::string operations_section(const Page& page);
std::string groups_section(const Page& page);
std::string serving_section(const Page& page);
std::string memory_section(const Page& page);
std::string hardware_section(const Page& page);
std::string quality_section(const Page& page);

// Cells and phrases that the sections share. What was not measured is "-".
std::string duration_cell(std::optional<Nanos> ns);
std::string percent_cell(std::optional<double> percent);
std::string bytes_cell(std::optional<std::int64_t> bytes);
/// " (pipeline 2 × data 4)", or "".
std::string layout_phrase(const analysis::Parallelism& parallelism);
std::string inconclusive_line(const Style& style);
std::string not_seen_line(const std::string& message, const Style& style);
/// A bold title, a dim remark and a newline.
std::string heading(const Page& page, const std::string& title, const std::string& remark = "");

}  // namespace dprof::report
