// The highest peak of GPU memory, the ranks that hold more than the others, and caught errors.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/findings/memory_findings.h"
#include "analysis/model/wording.h"
#include "report/text/sections.h"
#include "report/text/table.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

constexpr std::size_t kCaughtLinesShown = 2;

std::string peak_sentence(const analysis::DeviceMemory& device) {
  std::string text =
      fmt::format("peak {} on rank {}", format_bytes(device.peak_bytes), device.rank.value);
  if (const std::string place = analysis::findings::describe_place(device.peak); !place.empty()) {
    text += ", " + place;
  }
  text += fmt::format("; {} reserved", format_bytes(device.reserved_bytes));
  if (const auto room = device.capacity_bytes ? device.capacity_bytes : device.device_bytes) {
    text += fmt::format(" of {}", format_bytes(*room));
  }
  return text + ".";
}

std::string uneven_sentence(const analysis::GpuMemory& memory) {
  std::set<Rank> ranks;
  for (const analysis::DeviceMemory& device : memory.devices) {
    if (device.is_uneven) {
      ranks.insert(device.rank);
    }
  }
  return ranks.empty()
             ? ""
             : fmt::format(" Uneven: {} {} well above the median peak of {}.",
                           analysis::name_ranks({ranks.begin(), ranks.end()}),
                           ranks.size() == 1 ? "is" : "are", bytes_cell(memory.median_peak_bytes));
}

std::string caught_lines(const Page& page) {
  struct Caught {
    std::set<Rank> ranks;
    std::size_t count = 0;
    std::int64_t most_bytes = 0;
  };
  std::map<std::string, Caught> by_line;
  for (const analysis::MemoryError& error : page.result.memory.errors) {
    if (error.outcome == analysis::ErrorOutcome::kCaught) {
      Caught& caught = by_line[analysis::findings::describe_line(error)];
      caught.ranks.insert(error.rank);
      caught.count += error.count;
      caught.most_bytes = std::max(caught.most_bytes, error.requested_bytes);
    }
  }
  std::string text;
  std::size_t shown = 0;
  for (const auto& [line, caught] : by_line) {
    if (shown++ == page.room_for(kCaughtLinesShown)) {
      return text + fmt::format("  {}: --all\n",
                                counted(by_line.size() - kCaughtLinesShown, "more such line"));
    }
    text += wrap(
        fmt::format(
            "{} caught {}{}{}, asking for {}{}.",
            analysis::capitalised(analysis::name_ranks({caught.ranks.begin(), caught.ranks.end()})),
            counted(caught.count, "out-of-memory error"), line.empty() ? "" : " from ", line,
            caught.count > 1 ? "up to " : "", format_bytes(caught.most_bytes)),
        page.style.columns, "  ");
  }
  return text;
}

std::string memory_table(const Page& page) {
  TextTable table({{"rank"},
                   {"gpu"},
                   {"peak"},
                   {"reserved"},
                   {"capacity"},
                   {"forward"},
                   {"backward"},
                   {"optimizer"},
                   {"growth a step"}});
  for (const analysis::DeviceMemory& device : page.result.memory.devices) {
    const auto peak_in = [&](const char* phase) {
      const auto found = device.peak_by_phase.find(phase);
      return found != device.peak_by_phase.end() ? format_bytes(found->second) : "-";
    };
    table.add_row({std::to_string(device.rank.value), std::to_string(device.device),
                   format_bytes(device.peak_bytes), format_bytes(device.reserved_bytes),
                   bytes_cell(device.capacity_bytes), peak_in("forward"), peak_in("backward"),
                   peak_in("optimizer"),
                   device.growth ? format_bytes(device.growth->bytes_per_step) : "-"});
  }
  table.drop_empty_columns();
  return table.render(page.style, "  ");
}

}  // namespace

std::string memory_section(const Page& page) {
  const analysis::GpuMemory& memory = page.result.memory;
  if (memory.devices.empty()) {
    return "";
  }
  const auto& fullest =
      *std::ranges::max_element(memory.devices, {}, &analysis::DeviceMemory::peak_bytes);
  return wrap(peak_sentence(fullest) + uneven_sentence(memory), page.style.columns,
              page.style.paint(Colour::kBold, "GPU memory") + "  ") +
         caught_lines(page) + (page.detail == Detail::kAll ? memory_table(page) : "");
}

}  // namespace dprof::report
