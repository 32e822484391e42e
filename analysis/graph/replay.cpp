#include "analysis/graph/replay.h"

#include <algorithm>
#include <cmath>

namespace dprof::analysis::graph {
namespace {

constexpr Nanos kUnconstrained = std::numeric_limits<Nanos>::min() / 2;

/// The last step of each lane within the iterations. The host counts only where there is no GPU
/// work, and a rank that met no other only if none did: no fix could move its end.
std::vector<StepId> final_steps(const Graph& graph, const Job& job) {
  std::vector<StepId> connected;
  std::vector<StepId> all;
  for (RankIndex rank = 0; rank < graph.rank_count(); ++rank) {
    std::vector<StepId> last(graph.lanes[rank].size(), kNoStep);
    bool met = false;
    for (StepId id = graph.first_step[rank]; id < graph.first_step[rank + 1]; ++id) {
      const Step& step = graph.steps[id];
      met = met || (step.kind == StepKind::kTransfer && step.cause != kNoStep);
      if (step.iteration >= 0 &&
          graph.on_gpu(rank, step) == job.ranks[rank].rows.front().device.has_value()) {
        last[step.lane] = id;
      }
    }
    std::erase(last, kNoStep);
    all.insert(all.end(), last.begin(), last.end());
    connected.insert(connected.end(), last.begin(), met ? last.end() : last.begin());
  }
  return connected.empty() ? all : connected;
}

}  // namespace

void Scenario::scale(StepId step, double factor) {
  if (scales_[step] != kReleased) {
    scales_[step] *= static_cast<float>(factor);
  }
}

void Scenario::shorten(StepId step, double ns) {
  const float work_ns = graph_->steps[step].work_ns;
  if (work_ns > 0 && scales_[step] != kReleased) {
    scales_[step] = std::max(0.0F, scales_[step] - static_cast<float>(ns / work_ns));
  }
}

Replay::Replay(const Graph& graph, const Job& job)
    : graph_(graph), finals_(final_steps(graph, job)), ends_(graph.steps.size()) {
  unchanged_end_ = end_with(Scenario(graph));
}

Nanos Replay::end_with(const Scenario& scenario) const {
  // The order hops between ranks, which the processor cannot foresee.
  constexpr std::size_t kLookAhead = 16;
  const std::vector<Step>& steps = graph_.steps;
  const std::vector<StepId>& order = graph_.order;
  for (std::size_t position = 0; position < order.size(); ++position) {
    const StepId soon = order[std::min(position + kLookAhead, order.size() - 1)];
    __builtin_prefetch(&steps[soon]);
    __builtin_prefetch(&scenario.scales_[soon]);
    __builtin_prefetch(&ends_[soon]);

    const StepId id = order[position];
    const Step& step = steps[id];
    const float scale = scenario.scales_[id];
    const Binding lagged = step.kind == StepKind::kTransfer ? Binding::kCause : step.binding;
    const auto input = [&](StepId from, Binding binding) {
      const Nanos lag = lagged == binding ? static_cast<Nanos>(step.lag_ns) : 0;
      return from == kNoStep ? kUnconstrained : ends_[from] + lag;
    };
    Nanos ready = kUnconstrained;
    if (step.kind == StepKind::kMeeting) {
      for (const StepId member : graph_.members_of(id)) {
        ready = std::max(ready, ends_[member]);
      }
    } else if (scale == Scenario::kReleased && step.after != kNoStep) {
      ready = ends_[step.after];
    } else if (step.after == kNoStep && step.host == kNoStep && step.binding != Binding::kCause) {
      ready = step.end_ns - static_cast<Nanos>(step.work_ns);
    } else {
      ready = std::max(input(step.after, Binding::kAfter), input(step.cause, Binding::kCause));
    }
    const auto work = static_cast<Nanos>(step.work_ns * std::max(scale, 0.0F));
    Nanos end = ready + work;
    if (step.host != kNoStep) {
      const float host_work = steps[step.host].work_ns;
      const float host_scale = scenario.scales_[step.host];
      const auto before_end = std::max(0.0F, host_work - step.offset_ns) * host_scale;
      const Nanos launched = input(step.host, Binding::kLaunch) - static_cast<Nanos>(before_end);
      const Nanos host_start = ends_[step.host] - static_cast<Nanos>(host_work * host_scale);
      end = std::max({end, launched + static_cast<Nanos>(step.tail_ns * scale), host_start + work});
    }
    ends_[id] = end;
  }
  Nanos end = finals_.empty() ? 0 : kUnconstrained;
  for (const StepId step : finals_) {
    end = std::max(end, ends_[step]);
  }
  return end;
}

std::optional<double> Replay::error_pct() const {
  if (finals_.empty() || graph_.length_ns() <= 0) {
    return std::nullopt;
  }
  Nanos recorded = kUnconstrained;
  for (const StepId step : finals_) {
    recorded = std::max(recorded, graph_.steps[step].end_ns);
  }
  return 100.0 * static_cast<double>(std::abs(unchanged_end_ - recorded)) /
         static_cast<double>(graph_.length_ns());
}

}  // namespace dprof::analysis::graph
