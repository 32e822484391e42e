#include "analysis/graph/critical_path.h"

#include <algorithm>

namespace dprof::analysis::graph {
namespace {

/// For each period, the step that ends last of those that bound a window.
std::vector<StepId> closing_steps(const Graph& graph, const Job& job) {
  std::vector<StepId> closing(graph.periods.size(), kNoStep);
  for (RankIndex rank = 0; rank < graph.rank_count(); ++rank) {
    const bool has_gpu = job.ranks[rank].rows.front().device.has_value();
    for (StepId id = graph.first_step[rank]; id < graph.first_step[rank + 1]; ++id) {
      const Step& step = graph.steps[id];
      if (step.iteration >= 0 && graph.on_gpu(rank, step) == has_gpu) {
        StepId& last = closing[step.iteration];
        last = last == kNoStep || step.end_ns >= graph.steps[last].end_ns ? id : last;
      }
    }
  }
  return closing;
}

/// The input that held a step up, and when it let go.
std::pair<StepId, Nanos> binding_input(const Graph& graph, const Step& step) {
  if (step.binding == Binding::kLaunch) {
    const Step& host = graph.steps[step.host];
    return {step.host,
            host.end_ns - static_cast<Nanos>(std::max(0.0F, host.work_ns - step.offset_ns))};
  }
  const StepId input = step.binding == Binding::kCause ? step.cause : step.after;
  return {input, input == kNoStep ? step.end_ns - static_cast<Nanos>(step.work_ns)
                                  : graph.steps[input].end_ns};
}

Path walk_back(const Graph& graph, StepId id, AlignedInterval period) {
  Path path;
  AlignedTime cursor = period.end;
  const auto cover = [&](StepId step, Nanos from, bool queued) {
    const AlignedTime start = std::clamp<AlignedTime>({from}, period.start, cursor);
    if (start < cursor || (step != kNoStep && !queued)) {
      path.push_back({step, {start, cursor}, queued});
    }
    cursor = start;
  };
  if (id != kNoStep) {
    cover(kNoStep, graph.steps[id].end_ns, false);
  }
  while (id != kNoStep && cursor > period.start) {
    const Step& step = graph.steps[id];
    const auto [input, released] = binding_input(graph, step);
    const bool can_queue = step.kind == StepKind::kCompute || step.kind == StepKind::kMemory ||
                           step.kind == StepKind::kArrival;
    const auto ran =
        static_cast<Nanos>(step.binding == Binding::kLaunch ? step.tail_ns : step.work_ns);
    // A brief delay before GPU work is part of running it.
    if (can_queue && step.end_ns - ran - released >= kStallNs) {
      cover(id, step.end_ns - ran, false);
      cover(id, released, true);
    } else {
      cover(id, released, false);
    }
    id = input;
  }
  cover(kNoStep, period.start.ns, false);
  std::reverse(path.begin(), path.end());
  return path;
}

PathSegment describe_step(const Graph& graph, const Job& job, const PathStep& part) {
  const Step& step = graph.steps[part.step];
  const RankIndex rank = graph.rank_of(part.step);
  PathSegment segment{.rank = job.ranks[rank].rank,
                      .device = job.ranks[rank].rows.front().device,
                      .name = graph.name_of(step),
                      .interval = part.interval};
  if (graph.on_gpu(rank, step)) {
    segment.device = graph.lanes[rank][step.lane].device;
  }
  if (part.queued || step.kind == StepKind::kArrival) {
    segment.name = part.queued ? "queued on the GPU" : "launch latency";
  } else if (step.kind == StepKind::kTransfer) {
    segment.kind = PathKind::kTransfer;
  } else if (step.kind == StepKind::kCompute || step.kind == StepKind::kMemory) {
    segment.kind = step.kind == StepKind::kCompute ? PathKind::kCompute : PathKind::kMemory;
    segment.name += step.mixed ? " and others" : "";
  } else if (segment.name.empty()) {
    segment.name = "host";
  }
  return segment;
}

}  // namespace

std::vector<Path> critical_paths(const Graph& graph, const Job& job) {
  const std::vector<StepId> closing = closing_steps(graph, job);
  // The others are known only from the summaries of evicted events.
  std::vector<bool> has_events(closing.size());
  for (const RankSummary& rank : job.ranks) {
    for (const HostIteration& iteration : rank.iterations) {
      if (iteration.index >= 0) {
        has_events[iteration.index] = true;
      }
    }
  }
  std::vector<Path> paths;
  paths.reserve(closing.size());
  for (std::size_t period = 0; period < closing.size(); ++period) {
    const AlignedInterval interval = graph.periods[period];
    const bool has_path = interval.length() > 0 && (has_events[period] || closing.size() == 1);
    paths.push_back(has_path ? walk_back(graph, closing[period], interval) : Path{});
  }
  return paths;
}

std::vector<PathSegment> describe_path(const Graph& graph, const Job& job, const Path& path) {
  const auto recorded = std::find_if(path.begin(), path.end(), [&](const PathStep& part) {
    return part.step < graph.first_step.back();
  });
  const RankSummary& first = job.ranks[recorded == path.end() ? 0 : graph.rank_of(recorded->step)];
  std::vector<PathSegment> segments;
  for (const PathStep& part : path) {
    if (part.interval.length() == 0) {
      continue;
    }
    PathSegment segment{first.rank, first.rows.front().device, PathKind::kHost,
                        std::string(kNotRecorded), part.interval};
    if (part.step < graph.first_step.back()) {
      segment = describe_step(graph, job, part);
    }
    PathSegment* last = segments.empty() ? nullptr : &segments.back();
    if (last != nullptr && last->rank == segment.rank && last->device == segment.device &&
        last->kind == segment.kind && last->name == segment.name) {
      last->interval.end = segment.interval.end;
    } else {
      segments.push_back(std::move(segment));
    }
  }
  return segments;
}

}  // namespace dprof::analysis::graph
