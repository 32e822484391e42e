#include "analysis/findings/causes.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/host/purpose.h"
#include "analysis/model/reason.h"

namespace dprof::analysis::findings {
namespace {

// Enough for hundreds of samples, and little enough to read again at once.
constexpr std::size_t kMostSightedRanks = 4;
constexpr std::size_t kMostSightings = 4096;
constexpr Nanos kMostSightedNs = 10 * kSecond;
constexpr double kLeastShareOfSightings = 0.25;

bool passes_through(const Place* place, std::string_view function) {
  return place != nullptr && place->stack.find(function) != std::string::npos;
}

std::string advice_on_input(const Place* place) {
  if (passes_through(place, "torch/utils/data/_utils/fetch.py")) {
    return "The loader has no workers: set num_workers, or even out the samples.";
  }
  if (passes_through(place, "torch/utils/data/dataloader.py")) {
    return "The loader's workers do not keep up: raise num_workers, or make a sample cheaper to "
           "load.";
  }
  return "Prepare the next batch in the background while this one is computed.";
}

std::string advice_on_code(const Place& place) {
  if (place.is_mostly_asleep()) {
    return "That line waits for a timer, a lock or another process. Remove the wait, or start what "
           "it waits for earlier.";
  }
  return "Make that code faster, spread it evenly over the ranks, or move it off the step.";
}

}  // namespace

double total_idle_ns(const RunContext& context) {
  if (context.has_iterations) {
    const Figures& mean =
        context.result.steady ? context.result.steady->mean : context.result.typical;
    return static_cast<double>(mean.idle_ns.value_or(0)) *
           context.bases.steps(context.bases.usual());
  }
  Series idle_ns;
  for (const Row& row : context.result.rows) {
    if (row.device && row.totals.idle_ns) {
      idle_ns.push_back(static_cast<double>(*row.totals.idle_ns));
    }
  }
  return idle_ns.empty() ? 0 : sum_of(idle_ns) / static_cast<double>(idle_ns.size());
}

AlignedInterval interval_of(const Node& node) {
  return {{node.end_ns - static_cast<Nanos>(node.work_ns)}, {node.end_ns}};
}

Stretches host_stretches(const Graph& graph, RankIndex rank, const std::vector<int>& periods) {
  Stretches stretches;
  for (const Node& node : graph.nodes_of(rank)) {
    if (!graph.on_gpu(rank, node) && std::ranges::binary_search(periods, node.iteration)) {
      const AlignedInterval own = interval_of(node);
      extend(stretches,
             {node.after == kNoNode ? own.start : AlignedTime{graph.nodes[node.after].end_ns},
              own.end});
    }
  }
  return united(std::move(stretches));
}

CodeProfile code_profile(const RunContext& context, const Window& window, RankIndex rank,
                         const Stretches& within) {
  return read_code_profile(context.run, window.job.clocks, context.ranks[rank], within);
}

ModelCalls model_calls(const RunContext& context, const Window& window, RankIndex rank,
                       int period) {
  const Stretches host = host_stretches(window.graph, rank, {period});
  return host.empty() ? ModelCalls{}
                      : read_model_calls(context.run, window.job.clocks, context.ranks[rank],
                                         hull(host.front(), host.back()));
}

GpuWorkload gpu_workload(const RunContext& context, const Window& window, RankIndex rank,
                         int period) {
  std::optional<AlignedInterval> on_gpu;
  for (const Node& node : window.graph.nodes_of(rank)) {
    if (node.iteration == period && node.kind == NodeKind::kCompute) {
      on_gpu = hull(on_gpu.value_or(interval_of(node)), interval_of(node));
    }
  }
  std::vector<std::string> kernels;
  for (const auto& [name, use] : kernel_profile(window.graph, rank, period)) {
    kernels.push_back(name);
  }
  GpuWorkload workload = on_gpu ? read_gpu_workload(context.run, window.job.clocks,
                                                    context.ranks[rank], *on_gpu, kernels)
                                : GpuWorkload{};
  workload.calls = model_calls(context, window, rank, period);
  return workload;
}

std::string_view reason_for_host_time(const HostEvidence& evidence) {
  const Place* place = evidence.place;
  if (place != nullptr && !place->purpose.empty()) {
    return place->purpose;
  }
  if (const std::string_view purpose = purpose_of_name(evidence.range); !purpose.empty()) {
    return purpose;
  }
  if (place != nullptr && 2 * place->time.in_io_ns > place->time.ns) {
    return reason::kIo;
  }
  return evidence.evaluates ? reason::kEvaluation : place != nullptr ? reason::kCode : "";
}

std::string describe_time(const Place& place, double steps, std::string_view other,
                          bool with_activity) {
  const std::string name = place.describe();
  const StackTime& time = place.time;
  const std::string_view activity = !with_activity ? ""
                                    : 2 * time.running_ns > time.ns
                                        ? " It is computing, not waiting."
                                    : 2 * time.in_io_ns > time.ns ? " It is waiting for I/O."
                                    : place.is_mostly_asleep()    ? " It is asleep."
                                                                  : "";
  return fmt::format(
      "{}{} takes {}{} there and {} {}.{}", name, name.find(", ") == std::string::npos ? "" : ",",
      time.variance > 0 ? "about " : "", duration(time.ns / steps),
      place.usual_ns > 0 ? duration(place.usual_ns / steps) : "no time", other, activity);
}

void add_other_places(const std::vector<Place>& places, double steps, std::string_view other,
                      Finding& finding) {
  for (std::size_t index = places.size(); index-- > 1;) {
    std::string text = "also, " + describe_time(places[index], steps, other, false);
    text.pop_back();
    finding.evidence.insert(finding.evidence.begin(), std::move(text));
  }
}

std::string advice_on(std::string_view why, const Place* place) {
  static const std::map<std::string_view, std::string_view> kAdvice{
      {reason::kMoreWork, "Even out the ranks' work, or drop what this rank alone computes."},
      {reason::kSlowerDevice,
       "Check that GPU's clocks, temperature and other users with nvidia-smi, and run the rank on "
       "another."},
      {reason::kCheckpoint,
       "Write checkpoints in the background, with each rank writing a part, or less often."},
      {reason::kEvaluation, "Evaluate less often or on less data, and share it among all ranks."},
      {reason::kIo, "Read or write on another thread, or move the files to faster storage."}};
  if (why == reason::kInput) {
    return advice_on_input(place);
  }
  if (why == reason::kCompile) {
    return fmt::format(
        "The program is compiled again. Keep its inputs' shapes fixed, for example "
        "by padding{}.",
        passes_through(place, "torch/_dynamo/") ? "; TORCH_LOGS=recompiles says what changed"
        : passes_through(place, "jax/")         ? "; JAX_EXPLAIN_CACHE_MISSES=1 says what changed"
                                                : "");
  }
  if (why == reason::kCode && place != nullptr) {
    return advice_on_code(*place);
  }
  const auto found = kAdvice.find(why);
  return found == kAdvice.end() ? "" : std::string(found->second);
}

void Sightings::add(const WindowContext& window, RankIndex rank, AlignedInterval interval) {
  const Rank number = window.job.ranks[rank].rank;
  if (kept_ == 0) {
    clocks_ = window.job.clocks;
  }
  if (kept_ < kMostSightings && kept_ns_ < kMostSightedNs &&
      (by_rank_.size() < kMostSightedRanks || by_rank_.contains(number))) {
    by_rank_[number].push_back(interval);
    kept_ns_ += interval.length();
    ++kept_;
  }
}

std::optional<Place> Sightings::busiest_place(const RunContext& context) const {
  CodeProfile all;
  double all_ns = 0;
  for (const auto& [rank, intervals] : by_rank_) {
    for (const auto& [stack, time] :
         read_code_profile(context.run, clocks_, rank, united(intervals))) {
      all[stack].add(time);
      all_ns += time.ns;
    }
  }
  std::optional<Place> place = find_busiest_place(all);
  return place && place->time.ns >= kLeastShareOfSightings * all_ns ? place : std::nullopt;
}

}  // namespace dprof::analysis::findings
