#include "analysis/stats/origin_reports.h"

#include <atomic>
#include <cmath>
#include <set>

#include "analysis/host/places.h"
#include "analysis/stats/reports.h"
#include "trace/names.h"

namespace dprof::analysis::stats {
namespace {

/// A call's FLOPs cannot be divided among its kernels, so a table of kernels has none.
enum class RooflineColumns : std::uint8_t { kNone, kOfOperators, kOfModules };

Cells roofline_cells(const OriginSum& sum, RooflineColumns columns) {
  const RooflineSum& roofline = sum.roofline;
  const std::optional<double> flops = roofline.known_flops();
  const std::optional<Limit> limit = roofline.limit();
  // Ten seconds of a thousand GPUs no longer fit an integer.
  constexpr double kLargestInteger = 9e18;
  Cells cells{flops && *flops < kLargestInteger ? cell(std::llround(*flops)) : decimal(flops, 0),
              decimal(roofline.teraflops_per_s(), 2), decimal(roofline.terabytes_per_s(), 3),
              decimal(roofline.of_limit_pct()),
              text_cell(std::string(limit ? name_of(*limit) : ""))};
  if (columns == RooflineColumns::kOfModules) {
    cells.push_back(percent(roofline.modelled_ns, sum.ns));
  }
  return cells;
}

StatsTable origin_table(const Selection& selection, RooflineColumns roofline, const Labels& columns,
                        const OriginKey& key) {
  StatsTable table{
      .columns = {"Time (%)", "GPU Time (ns)", "Backward (ns)", "Instances", "Launches"}};
  if (roofline != RooflineColumns::kNone) {
    table.columns.insert(table.columns.end(),
                         {"FLOPs", "TFLOP/s", "TB/s", "Of Limit (%)", "Limit"});
  }
  if (roofline == RooflineColumns::kOfModules) {
    table.columns.emplace_back("Modelled (%)");
  }
  table.columns.insert(table.columns.end(), columns.begin(), columns.end());
  const std::map<Labels, OriginSum> sums = sum_by_origin(selection, key);
  std::int64_t whole_ns = 0;
  for (const auto& [labels, sum] : sums) {
    whole_ns += sum.ns;
  }
  for (const auto& [labels, sum] : sums) {
    Cells& row = table.rows.emplace_back(
        Cells{percent(sum.ns, whole_ns), sum.ns, sum.backward_ns, sum.calls, sum.launches});
    if (roofline != RooflineColumns::kNone) {
      std::ranges::move(roofline_cells(sum, roofline), std::back_inserter(row));
    }
    std::ranges::transform(labels, std::back_inserter(row), text_cell);
  }
  sort_descending(table, 1);
  return table;
}

/// The launches of a process that add up before their texts are read.
struct LaunchKind {
  StringId name;
  StringId origin;
  DeviceIndex device = 0;
  bool stays_on_device = true;

  friend auto operator<=>(const LaunchKind&, const LaunchKind&) = default;
};

void add_rooflines(const Process& process, const StringTable& strings,
                   std::map<LaunchKind, OriginSum>& sums) {
  std::map<DeviceIndex, std::optional<roofline::Peaks>> peaks;
  for (const Device& device : process.facts.devices) {
    peaks[device.index] = roofline::peaks_of(device, process.facts.strings[device.name]);
  }
  std::set<StringId> with_tf32;
  for (const auto& [kind, sum] : sums) {
    if (roofline::is_tf32_kernel(strings[kind.name])) {
      with_tf32.insert(roofline::operator_key(Origin::read(strings[kind.origin])));
    }
  }
  for (auto& [kind, sum] : sums) {
    const Origin origin = Origin::read(strings[kind.origin]);
    if (const auto work = kind.stays_on_device ? roofline::work_of(origin) : std::nullopt) {
      const bool uses_tf32 = with_tf32.contains(roofline::operator_key(origin));
      sum.roofline.add(*work, roofline::bound_of(*work, uses_tf32, peaks[kind.device]),
                       origin.continues_call ? 0 : sum.launches, sum.ns);
    }
  }
}

struct MergedStack {
  StackTime time;
  void merge(const MergedStack& other) { time.add(other.time); }
};

}  // namespace

void OriginSum::merge(const OriginSum& other) {
  ns += other.ns;
  backward_ns += other.backward_ns;
  calls += other.calls;
  launches += other.launches;
  roofline.merge(other.roofline);
}

std::map<Labels, OriginSum> sum_by_origin(const Selection& selection, const OriginKey& key) {
  std::atomic<bool> has_origins = false;
  auto sums = selection.gather<Labels, OriginSum>([&](const Process& process, auto& own) {
    std::map<LaunchKind, OriginSum> by_ids;
    const auto add = [&](const auto& row, StringId name, bool stays_on_device) {
      if (selection.includes(process, row.start)) {
        by_ids[{name, row.origin, row.device, stays_on_device}].merge(
            {.ns = row.end - row.start, .launches = 1});
      }
    };
    const StringTable strings =
        scan_events(process, {Table::kKernels, Table::kMemoryOps}, [&](const Batch& batch) {
          for (const Kernel& kernel : batch.kernels) {
            add(kernel, kernel.name, true);
          }
          for (const MemoryOp& operation : batch.memory_ops) {
            add(operation, {}, roofline::stays_on_device(operation.kind));
          }
        });
    add_rooflines(process, strings, by_ids);
    for (auto& [ids, sum] : by_ids) {
      const Origin origin = Origin::read(strings[ids.origin]);
      sum.backward_ns = origin.is_backward ? sum.ns : 0;
      sum.calls = origin.continues_call ? 0 : sum.launches;
      own[key(strings[ids.name], origin)].merge(sum);
      if (ids.origin != StringId{}) {
        has_origins = true;
      }
    }
  });
  return has_origins ? sums : decltype(sums){};
}

CodeProfile sum_stacks(const Selection& selection) {
  const auto stacks =
      selection.gather<std::string, MergedStack>([&](const Process& process, auto& own) {
        CodeProfile profile;
        if (process.role == ProcessRole::kRank) {
          add_code_profile(process, selection.chosen_stretches(process), profile);
        }
        for (const auto& [stack, time] : profile) {
          own[stack] = {time};
        }
      });
  CodeProfile all;
  for (const auto& [stack, merged] : stacks) {
    all[stack] = merged.time;
  }
  return all;
}

StatsTable operator_gpu_sum(const Selection& selection) {
  return origin_table(
      selection, RooflineColumns::kOfOperators, {"Operator", "Shapes"},
      [](std::string_view, const Origin& origin) {
        return Labels{std::string(origin.operator_name), std::string(origin.shapes)};
      });
}

StatsTable module_sum(const Selection& selection) {
  return origin_table(
      selection, RooflineColumns::kOfModules, {"Module"},
      [](std::string_view, const Origin& origin) { return Labels{std::string(origin.module)}; });
}

StatsTable kernel_operator_sum(const Selection& selection) {
  return origin_table(selection, RooflineColumns::kNone, {"Operator", "Name"},
                      [](std::string_view kernel, const Origin& origin) {
                        return Labels{
                            std::string(origin.operator_name),
                            kernel.empty() ? "[copies and memsets]" : short_kernel_name(kernel)};
                      });
}

StatsTable line_sum(const Selection& selection) {
  std::map<std::tuple<std::string, std::optional<int>, std::string>, StackTime> lines;
  double whole_ns = 0;
  for (const auto& [stack, time] : sum_stacks(selection)) {
    const Where where = place_in(stack).where;
    lines[{where.file, where.line, where.function}].add(time);
    whole_ns += time.ns;
  }
  StatsTable table{
      .columns = {"Time (%)", "Total Time (ns)", "Running (%)", "Function", "Line", "File"}};
  for (const auto& [key, time] : lines) {
    const auto& [file, line, function] = key;
    if (time.ns > 0) {
      table.rows.push_back({decimal(100 * time.ns / whole_ns), cell(std::llround(time.ns)),
                            time.variance > 0 ? decimal(100 * time.running_ns / time.ns) : Cell(),
                            text_cell(function), cell(line), text_cell(file)});
    }
  }
  sort_descending(table, 1);
  return table;
}

}  // namespace dprof::analysis::stats
