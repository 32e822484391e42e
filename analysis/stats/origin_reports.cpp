#include "analysis/stats/origin_reports.h"

#include <atomic>
#include <cmath>

#include "analysis/host/places.h"
#include "analysis/stats/reports.h"
#include "trace/names.h"

namespace dprof::analysis::stats {
namespace {

Cell text_cell(const std::string& text) {
  return text.empty() ? Cell() : Cell(text);
}

StatsTable origin_table(const Selection& selection, const Labels& columns, const OriginKey& key) {
  StatsTable table{
      .columns = {"Time (%)", "GPU Time (ns)", "Backward (ns)", "Instances", "Launches"}};
  table.columns.insert(table.columns.end(), columns.begin(), columns.end());
  const std::map<Labels, OriginSum> sums = sum_by_origin(selection, key);
  std::int64_t whole_ns = 0;
  for (const auto& [labels, sum] : sums) {
    whole_ns += sum.ns;
  }
  for (const auto& [labels, sum] : sums) {
    Cells& row = table.rows.emplace_back(
        Cells{percent(sum.ns, whole_ns), sum.ns, sum.backward_ns, sum.calls, sum.launches});
    std::ranges::transform(labels, std::back_inserter(row), text_cell);
  }
  sort_descending(table, 1);
  return table;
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
}

std::map<Labels, OriginSum> sum_by_origin(const Selection& selection, const OriginKey& key) {
  std::atomic<bool> has_origins = false;
  auto sums = selection.gather<Labels, OriginSum>([&](const Process& process, auto& own) {
    std::map<std::pair<StringId, StringId>, OriginSum> by_ids;
    const auto add = [&](const auto& row, StringId name) {
      if (selection.includes(process, row.start)) {
        by_ids[{name, row.origin}].merge({.ns = row.end - row.start, .launches = 1});
      }
    };
    const StringTable strings =
        scan_events(process, {Table::kKernels, Table::kMemoryOps}, [&](const Batch& batch) {
          for (const Kernel& kernel : batch.kernels) {
            add(kernel, kernel.name);
          }
          for (const MemoryOp& operation : batch.memory_ops) {
            add(operation, {});
          }
        });
    for (auto& [ids, sum] : by_ids) {
      const Origin origin = Origin::read(strings[ids.second]);
      sum.backward_ns = origin.is_backward ? sum.ns : 0;
      sum.calls = origin.continues_call ? 0 : sum.launches;
      own[key(strings[ids.first], origin)].merge(sum);
      if (ids.second != StringId{}) {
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
      selection, {"Operator", "Shapes"}, [](std::string_view, const Origin& origin) {
        return Labels{std::string(origin.operator_name), std::string(origin.shapes)};
      });
}

StatsTable module_sum(const Selection& selection) {
  return origin_table(selection, {"Module"}, [](std::string_view, const Origin& origin) {
    return Labels{std::string(origin.module)};
  });
}

StatsTable kernel_operator_sum(const Selection& selection) {
  return origin_table(
      selection, {"Operator", "Name"}, [](std::string_view kernel, const Origin& origin) {
        return Labels{std::string(origin.operator_name),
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
