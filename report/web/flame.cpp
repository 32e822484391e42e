#include "report/web/flame.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "analysis/host/code_profile.h"
#include "analysis/reduce/kernel_classifier.h"
#include "report/compact_json.h"
#include "trace/errors.h"
#include "trace/frames.h"
#include "trace/names.h"
#include "trace/origin.h"
#include "trace/parallel.h"
#include "trace/window_reader.h"

namespace dprof::report {
namespace {

using Json = nlohmann::ordered_json;

// These keep an answer to about a second, whatever the run's size.
constexpr std::size_t kMostFlameRanks = 16;
constexpr std::size_t kMostFlameEvents = 8'000'000;
/// A smaller box would be less than a pixel wide after zooming in tenfold.
constexpr double kLeastFlameShare = 1e-4;
constexpr std::size_t kDeepestFlame = 200;

/// A name, and the kind by which the page colours it.
using FlameLabel = std::pair<std::string, std::string_view>;

struct FlameNode {
  double ns = 0;
  std::map<FlameLabel, FlameNode> children;

  void add(std::span<const FlameLabel> path, double time_ns) {
    FlameNode* node = this;
    node->ns += time_ns;
    for (const FlameLabel& label : path.first(std::min(path.size(), kDeepestFlame))) {
      node = &node->children[label];
      node->ns += time_ns;
    }
  }

  Json json(const FlameLabel& label, double divisor, double least_ns) const {
    Json kept = Json::array();
    for (const auto& [child_label, child] : children) {
      if (child.ns >= least_ns) {
        kept.push_back(child.json(child_label, divisor, least_ns));
      }
    }
    return Json::array({label.first, label.second, std::llround(ns / divisor), std::move(kept)});
  }
};

/// A tree, and the number of ranks' steps that it sums. One that lacks this kind of record is not
/// counted, since it would pull the mean down.
struct FlameSum {
  FlameNode root;
  std::size_t rank_steps = 0;

  Json json() const {
    return root.ns <= 0 ? Json()
                        : root.json({"all", "root"}, static_cast<double>(rank_steps),
                                    kLeastFlameShare * root.ns);
  }
};

std::vector<FlameLabel> gpu_path(const Origin& origin, FlameLabel work) {
  std::vector<FlameLabel> path;
  for (std::string_view rest = origin.module; !rest.empty();) {
    path.emplace_back(rest.substr(0, rest.find('.')), "module");
    rest.remove_prefix(std::min(rest.size(), path.back().first.size() + 1));
  }
  if (!origin.operator_name.empty()) {
    path.emplace_back(
        fmt::format("{}{}", origin.operator_name, origin.is_backward ? " (backward)" : ""),
        "operator");
  }
  path.push_back(std::move(work));
  return path;
}

std::vector<FlameLabel> python_path(std::string_view stack) {
  std::vector<FlameLabel> path;
  for (const std::string_view text : frames_of(stack)) {
    Frame frame = Frame::read(text);
    const bool is_users = frame.is_users();
    // Without its folder, a script is the same on ranks and in runs that have a copy each.
    frame.file = is_users ? file_name(frame.file) : shortened_path(frame.file);
    path.emplace_back(frame.text(), is_users ? "user" : "library");
  }
  if (path.empty()) {
    path.emplace_back("stack not read", "library");
  }
  std::ranges::reverse(path);
  return path;
}

using GpuTimes = std::map<std::vector<FlameLabel>, Nanos>;

/// Of the kernels and copies that start in `within`.
void add_gpu_times(const Process& process, const analysis::LocalStretches& within,
                   const std::string& comm_pattern, GpuTimes& times) {
  analysis::KernelClassifier classifier(comm_pattern);
  for (const LocalInterval stretch : within) {
    std::map<std::pair<StringId, StringId>, Nanos> kernels;
    std::map<std::pair<StringId, MemoryOpKind>, Nanos> copies;
    WindowReader reader(process, {Table::kKernels, Table::kMemoryOps}, stretch);
    while (const Batch* batch = reader.next()) {
      for (const Kernel& kernel : batch->kernels) {
        kernels[{kernel.origin, kernel.name}] +=
            kernel.start >= stretch.start ? kernel.end - kernel.start : 0;
      }
      for (const MemoryOp& copy : batch->memory_ops) {
        copies[{copy.origin, copy.kind}] += copy.start >= stretch.start ? copy.end - copy.start : 0;
      }
    }
    const StringTable& texts = reader.strings();
    for (const auto& [key, ns] : kernels) {
      const FlameLabel label{
          short_kernel_name(texts[key.second]),
          classifier.communicates(key.second, texts) ? "communication" : "compute"};
      times[gpu_path(Origin::read(texts[key.first]), label)] += ns;
    }
    for (const auto& [key, ns] : copies) {
      const FlameLabel label{to_string(key.second), "memory"};
      times[gpu_path(Origin::read(texts[key.first]), label)] += ns;
    }
  }
}

/// Ascending.
std::vector<int> chosen_steps(const Overlay& overlay, const std::string& steps) {
  using enum analysis::IterationClass;
  const bool is_class = std::ranges::any_of(std::array{kWarmup, kSteady, kSlow, kPartial},
                                            [&](auto one) { return name_of(one) == steps; });
  const NumberSet listed =
      is_class || steps == "all" ? NumberSet() : NumberSet::parse(steps, "steps");
  std::vector<int> chosen;
  for (const SpanRecord& step : overlay.iterations(AlignedInterval::everything())) {
    if (is_class ? name_of(step.iteration_class) == steps : listed.contains(step.iteration)) {
      chosen.push_back(step.iteration);
    }
  }
  return chosen;
}

template <class Item>
std::vector<Item> even_sample(const std::vector<Item>& items, std::size_t most) {
  std::vector<Item> sample(std::min(items.size(), most));
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sample[i] = items[(2 * i + 1) * items.size() / (2 * sample.size())];
  }
  return sample;
}

/// Thread-safe.
class FlameBuilder {
 public:
  /// Without `steps` it reads the whole run.
  FlameBuilder(const Timeline& timeline, std::vector<int> steps)
      : timeline_(timeline), steps_(std::move(steps)) {}

  void add_rank(const Group& group) {
    const RankSteps gpu_steps = steps_of(group, steps_);
    const RankSteps host_steps = steps_of(group, without_first_step(group));
    GpuTimes gpu_times;
    analysis::CodeProfile stacks;
    for (const Process* process : group.processes) {
      add_gpu_times(*process, on_clock_of(*process, gpu_steps), timeline_.comm_pattern(),
                    gpu_times);
      if (process->role == ProcessRole::kRank) {
        analysis::add_code_profile(*process, on_clock_of(*process, host_steps), stacks);
      }
    }
    const std::lock_guard lock(mutex_);
    for (const auto& [path, ns] : gpu_times) {
      gpu_.root.add(path, static_cast<double>(ns));
    }
    for (const auto& [stack, time] : stacks) {
      python_.root.add(python_path(stack), time.ns);
      is_sampled_ = is_sampled_ || time.variance > 0;
    }
    omits_first_step_ = omits_first_step_ || host_steps.count < gpu_steps.count;
    gpu_.rank_steps += gpu_times.empty() ? 0 : gpu_steps.count;
    python_.rank_steps += stacks.empty() ? 0 : host_steps.count;
  }

  Json json() const {
    return {{"gpu", gpu_.json()},
            {"python", python_.json()},
            {"is_sampled", is_sampled_},
            {"omits_first_step", omits_first_step_}};
  }

 private:
  struct RankSteps {
    analysis::Stretches stretches;
    std::size_t count = 0;  ///< How many of the chosen steps the rank ran.
  };

  /// A rank's first step starts with its first GPU work, and so lacks what the host did before.
  std::vector<int> without_first_step(const Group& group) const {
    const auto own = timeline_.overlay().windows(group.rows.front(), AlignedInterval::everything());
    const bool has_it =
        steps_.size() > 1 && !own.empty() && own.front().iteration == steps_.front();
    return {steps_.begin() + (has_it ? 1 : 0), steps_.end()};
  }

  analysis::LocalStretches on_clock_of(const Process& process, const RankSteps& steps) const {
    analysis::LocalStretches local;
    for (const AlignedInterval stretch : steps.stretches) {
      analysis::extend(local, timeline_.overlay().clocks()[process.clock].to_local(stretch));
    }
    return local;
  }

  RankSteps steps_of(const Group& group, const std::vector<int>& steps) const {
    const Overlay& overlay = timeline_.overlay();
    if (steps.empty()) {
      return {{{overlay.extent().start, overlay.extent().end + 1}}, 1};
    }
    analysis::Stretches stretches;
    std::size_t count = 0;
    for (const analysis::RowIndex row : group.rows) {
      const std::size_t before = stretches.size();
      for (const SpanRecord& window : overlay.windows(row, AlignedInterval::everything())) {
        if (std::ranges::binary_search(steps, window.iteration)) {
          stretches.push_back(window.interval);
        }
      }
      count = std::max(count, stretches.size() - before);
    }
    return {analysis::united(std::move(stretches)), count};
  }

  const Timeline& timeline_;
  std::vector<int> steps_;
  std::mutex mutex_;
  FlameSum gpu_;
  FlameSum python_;
  bool is_sampled_ = false;
  bool omits_first_step_ = false;  ///< From the tree of Python.
};

}  // namespace

std::string flame_json(const Timeline& timeline, const FlamePart& part) {
  const NumberSet listed =
      part.ranks == "all" ? NumberSet() : NumberSet::parse(part.ranks, "ranks");
  std::vector<const Group*> ranks;
  for (const Group& group : timeline.groups()) {
    if (group.kind == GroupKind::kRank && listed.contains(group.rank.value)) {
      ranks.push_back(&group);
    }
  }
  const Overlay& overlay = timeline.overlay();
  const std::size_t run_steps = overlay.iterations(AlignedInterval::everything()).size();
  const std::vector<int> steps = chosen_steps(overlay, part.steps);
  if (ranks.empty()) {
    throw UsageError(fmt::format("the run has no rank {}", part.ranks));
  }
  if (steps.empty() && (run_steps > 0 || part.steps != "all")) {
    throw UsageError(fmt::format("the run has no step that is {}", part.steps));
  }

  const std::vector<const Group*> read_ranks = even_sample(ranks, kMostFlameRanks);
  const std::size_t step_events = read_ranks.size() *
                                  timeline.estimate_events(*read_ranks.front(), overlay.extent()) /
                                  std::max<std::size_t>(run_steps, 1);
  // The latest steps, since scattered ones would each decode a whole chunk.
  const std::size_t read_steps = std::min(steps.size(), 1 + kMostFlameEvents / (step_events + 1));
  FlameBuilder builder(timeline,
                       {steps.end() - static_cast<std::ptrdiff_t>(read_steps), steps.end()});
  parallel_for(read_ranks.size(), [&](std::size_t i) { builder.add_rank(*read_ranks[i]); });

  Json flame = builder.json();
  flame["ranks"] = ranks.size();
  flame["ranks_read"] = read_ranks.size();
  flame["steps"] = steps.size();
  flame["steps_read"] = read_steps;
  return compact_json(flame);
}

}  // namespace dprof::report
