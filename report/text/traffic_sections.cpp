// What was sent: as operations, and as the hardware counted it.
#include <fmt/format.h>

#include <algorithm>

#include "report/text/sections.h"
#include "report/text/table.h"
#include "report/text/wrap.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

constexpr std::size_t kOperationsShown = 3;
constexpr std::size_t kLinksShown = 2;
constexpr std::size_t kGpusShown = 1;
constexpr std::size_t kPeersShown = 2;
constexpr std::size_t kLabelColumns = 24;

/// The `room` items with the greatest weight, greatest first.
template <class Item, class Weight>
std::vector<const Item*> heaviest(const std::vector<Item>& items, std::size_t room, Weight weight) {
  std::vector<const Item*> chosen(items.size());
  std::transform(items.begin(), items.end(), chosen.begin(),
                 [](const Item& item) { return &item; });
  std::stable_sort(chosen.begin(), chosen.end(),
                   [&](const Item* a, const Item* b) { return weight(*a) > weight(*b); });
  chosen.resize(std::min(room, chosen.size()));
  return chosen;
}

std::string label_cell(const std::string& text) {
  return ellipsised(printable(text), kLabelColumns);
}

std::string bandwidth_cell(std::optional<double> gbps) {
  constexpr double kShownInMegabytes = 0.9995;
  if (!gbps) {
    return "-";
  }
  return *gbps < kShownInMegabytes ? fmt::format("{:.3g} MB/s", *gbps * 1e3)
                                   : fmt::format("{:.1f} GB/s", *gbps);
}

std::string count_cell(std::optional<std::int64_t> count) {
  return count ? format_count(*count) : "-";
}

std::string size_cell(const analysis::OperationSummary& operation) {
  return operation.least_bytes != operation.most_bytes ? "≤ " + bytes_cell(operation.most_bytes)
                                                       : bytes_cell(operation.most_bytes);
}

/// A hash says less than a role does.
std::string communicator_cell(const Page& page, const std::string& communicator) {
  const auto& groups = page.result.parallelism.groups;
  const auto group = std::ranges::find(groups, communicator, &analysis::GroupSummary::communicator);
  if (group == groups.end() || !group->role || !group->name.empty()) {
    return label_cell(communicator);
  }
  return label_cell(fmt::format("{} {}", name_of(*group->role),
                                communicator.substr(communicator.rfind(' ') + 1)));
}

std::string rendered(const Page& page, TextTable& table) {
  table.drop_empty_columns();
  return table.empty() ? "" : table.render(page.style, "  ");
}

std::string links_table(const Page& page) {
  TextTable table({{"link", Align::kLeft},
                   {"kind", Align::kLeft},
                   {"sent"},
                   {"received"},
                   {"peak"},
                   {"of line rate"},
                   {"packet"},
                   {"errors"}});
  const auto weight = [](const analysis::LinkSummary& link) {
    return std::pair(link.errors > 0, link.tx_bytes.value_or(0) + link.rx_bytes.value_or(0));
  };
  for (const auto* link : heaviest(page.result.fabric.links, page.room_for(kLinksShown), weight)) {
    if (page.detail != Detail::kAll && weight(*link) == std::pair(false, std::int64_t{0})) {
      continue;
    }
    const bool indirect = link->kind == PortKind::kNvSwitch && link->measured_at == "gpu";
    const auto peak = link->peak_bytes_per_s;
    const auto packet = link->mean_packet_bytes;
    table.add_row({label_cell(link->host) + " " + label_cell(link->port),
                   std::string(to_string(link->kind)) + (indirect ? " (at the GPU)" : ""),
                   bytes_cell(link->tx_bytes), bytes_cell(link->rx_bytes),
                   peak ? bandwidth_cell(*peak / 1e9) : "-", percent_cell(link->peak_line_rate_pct),
                   packet ? format_bytes(static_cast<std::int64_t>(*packet)) : "-",
                   count_cell(link->errors)});
  }
  return rendered(page, table);
}

std::string gpus_table(const Page& page) {
  TextTable table({{"gpu", Align::kLeft},
                   {"busy"},
                   {"SM"},
                   {"tensor"},
                   {"memory"},
                   {"clock"},
                   {"peak in use"},
                   {"throttled"}});
  const auto weight = [](const analysis::GpuSummary& gpu) {
    return std::pair(gpu.throttled_pct, gpu.busy_pct);
  };
  for (const auto* gpu : heaviest(page.result.fabric.gpus, page.room_for(kGpusShown), weight)) {
    table.add_row({label_cell(gpu->host) + " " + label_cell(gpu->port), percent_cell(gpu->busy_pct),
                   percent_cell(gpu->sm_active_pct), percent_cell(gpu->tensor_active_pct),
                   percent_cell(gpu->memory_active_pct),
                   gpu->sm_clock_mhz ? fmt::format("{:.0f} MHz", *gpu->sm_clock_mhz) : "-",
                   bytes_cell(gpu->peak_memory_bytes), percent_cell(gpu->throttled_pct)});
  }
  return rendered(page, table);
}

std::string peers_table(const Page& page) {
  TextTable table({{"NCCL network", Align::kLeft},
                   {"transfers"},
                   {"sent"},
                   {"rate"},
                   {"waiting for the receiver"}});
  const auto weight = [](const analysis::PeerTraffic& traffic) {
    return std::pair(traffic.peer_wait_ns, traffic.bytes);
  };
  for (const auto* pair :
       heaviest(page.result.fabric.traffic, page.room_for(kPeersShown), weight)) {
    const bool slow = pair->receiver == page.result.fabric.slow_peer;
    table.add_row({fmt::format("rank {} to {}{}", pair->sender.value, pair->receiver.value,
                               slow ? " (the slow peer)" : ""),
                   format_count(pair->transfers), bytes_cell(pair->bytes),
                   bandwidth_cell(pair->bandwidth_gbps), duration_cell(pair->peer_wait_ns)});
  }
  return rendered(page, table);
}

}  // namespace

std::string operations_section(const Page& page) {
  const analysis::MatchCounts& counts = page.result.collectives;
  if (counts.matched + counts.partial + counts.unmatched == 0) {
    return "";
  }
  TextTable table({{"function", Align::kLeft},
                   {"size"},
                   {"ranks"},
                   {"count"},
                   {"total"},
                   {"waiting"},
                   {"transfer"},
                   {"bus bandwidth"},
                   {"communicator", Align::kLeft}});
  const auto weight = [](const analysis::OperationSummary& operation) {
    return operation.total_ns;
  };
  for (const auto* kind :
       heaviest(page.result.operations, page.room_for(kOperationsShown), weight)) {
    table.add_row(
        {std::string(to_string(kind->function)), size_cell(*kind), count_cell(kind->ranks),
         format_count(kind->count), duration_cell(kind->total_ns), duration_cell(kind->wait_ns),
         duration_cell(kind->median_transfer_ns), bandwidth_cell(kind->bus_bandwidth_gbps),
         communicator_cell(page, kind->communicator)});
  }
  const std::string remark =
      fmt::format("{} matched across ranks, {} partly, {} not at all", format_count(counts.matched),
                  format_count(counts.partial), format_count(counts.unmatched));
  return heading(page, "Collectives", remark) + rendered(page, table);
}

std::string hardware_section(const Page& page) {
  const std::string tables = links_table(page) + gpus_table(page) + peers_table(page);
  const char* remark = page.detail == Detail::kAll ? "" : "the busiest; counters cover whole hosts";
  return tables.empty() ? "" : heading(page, "Hardware", remark) + tables;
}

}  // namespace dprof::report
