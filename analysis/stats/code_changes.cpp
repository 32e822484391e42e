#include "analysis/stats/code_changes.h"

#include <algorithm>
#include <cmath>

#include "analysis/host/places.h"
#include "trace/frames.h"

namespace dprof::analysis::stats {
namespace {

/// Among a hundred lines, chance seldom moves one by this many standard deviations.
constexpr double kSignificantChange = 3.5;

enum GpuKey : std::uint8_t { kByKernel, kByOperator, kByModule };
using RunSide = std::optional<double> Change::*;

std::vector<KernelChange> by_size_of_change(const std::map<std::string, KernelChange>& changes) {
  std::vector<KernelChange> sorted;
  sorted.reserve(changes.size());
  for (const auto& [key, change] : changes) {
    sorted.push_back(change);
  }
  std::ranges::stable_sort(sorted, std::greater(), [](const KernelChange& change) {
    return std::abs(change.time_ns.after.value_or(0) - change.time_ns.before.value_or(0));
  });
  return sorted;
}

std::vector<KernelChange> gpu_changes(const CodeCosts& before, const CodeCosts& after, GpuKey key) {
  std::map<std::string, KernelChange> changes;
  const auto add = [&](const CodeCosts& costs, RunSide side) {
    std::map<std::string, OriginSum> sums;
    for (const auto& [labels, sum] : costs.gpu) {
      sums[labels[key]].merge(sum);
    }
    for (const auto& [name, sum] : sums) {
      KernelChange& change =
          changes.try_emplace(name, KernelChange{name, {0, 0}, {0, 0}}).first->second;
      change.time_ns.*side = static_cast<double>(sum.ns) / costs.steps;
      change.count.*side = static_cast<double>(sum.calls) / costs.steps;
      if (const std::optional<double> flops = sum.roofline.known_flops()) {
        change.flops.*side = *flops / costs.steps;
      }
      change.teraflops_per_s.*side = sum.roofline.teraflops_per_s();
      change.terabytes_per_s.*side = sum.roofline.terabytes_per_s();
      change.of_limit_pct.*side = sum.roofline.of_limit_pct();
    }
    return sums.size() > sums.count("");
  };
  return add(before, &Change::before) && add(after, &Change::after) ? by_size_of_change(changes)
                                                                    : std::vector<KernelChange>();
}

/// Edits move lines, so one is known by its file, its function and what it calls.
struct LineGroup {
  std::array<StackTime, 2> times;
  std::map<std::string, std::array<double, 2>> by_line;
};

std::vector<KernelChange> line_changes(const CodeCosts& before, const CodeCosts& after) {
  std::map<Labels, LineGroup> groups;
  for (const std::size_t side : {0, 1}) {
    const CodeCosts& costs = side == 0 ? before : after;
    for (const auto& [stack, time] : costs.host) {
      const Place place = place_in(stack);
      const std::string& file = place.where.file;
      LineGroup& group = groups[{std::string(file_name(file)), place.where.function, place.call}];
      group.times.at(side).add(time, 1 / costs.host_steps);
      group.by_line[place.describe()].at(side) += time.ns / costs.host_steps;
    }
  }
  std::map<std::string, KernelChange> changes;
  for (const auto& [key, group] : groups) {
    const auto& [first, second] = group.times;
    const double change_ns = second.ns - first.ns;
    if (!key.front().empty() &&
        std::abs(change_ns) > kSignificantChange * std::sqrt(first.variance + second.variance)) {
      const std::string& name = std::ranges::max_element(group.by_line, {}, [&](const auto& line) {
                                  return change_ns * (line.second[1] - line.second[0]);
                                })->first;
      changes[name] = {name, {first.ns, second.ns}};
    }
  }
  return by_size_of_change(changes);
}

void name_operators(const CodeCosts& before, const CodeCosts& after,
                    std::vector<KernelChange>& kernels) {
  std::map<std::string, std::map<std::string, std::int64_t>> times;
  for (const CodeCosts* costs : {&before, &after}) {
    for (const auto& [labels, sum] : costs->gpu) {
      if (!labels[kByOperator].empty()) {
        times[labels[kByKernel]][labels[kByOperator]] += sum.ns;
      }
    }
  }
  for (KernelChange& kernel : kernels) {
    if (const auto own = times.find(kernel.name); own != times.end()) {
      kernel.operator_name = std::ranges::max_element(own->second, {}, [](const auto& each) {
                               return each.second;
                             })->first;
    }
  }
}

}  // namespace

CodeCosts::CodeCosts(const Selection& selection, double gpu_steps, double ranks_share)
    : gpu(sum_by_origin(selection,
                        [](std::string_view kernel, const Origin& origin) {
                          return Labels{std::string(kernel), std::string(origin.operator_name),
                                        std::string(origin.module)};
                        })),
      host(sum_stacks(selection)),
      steps(gpu_steps),
      host_steps(gpu_steps * ranks_share) {}

void compare_code(const CodeCosts& before, const CodeCosts& after, Comparison& comparison) {
  comparison.operators = gpu_changes(before, after, kByOperator);
  comparison.modules = gpu_changes(before, after, kByModule);
  if (!before.host.empty() && !after.host.empty()) {
    comparison.lines = line_changes(before, after);
  }
  name_operators(before, after, comparison.kernels);
}

}  // namespace dprof::analysis::stats
