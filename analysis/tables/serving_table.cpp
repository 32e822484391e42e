#include "analysis/tables/serving_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "analysis/iterations/marker.h"
#include "analysis/model/robust.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

/// A step is slow, and a count larger, from this many times the median on.
constexpr double kStandsOut = 1.25;

/// The first number after `key`; 0 if there is none.
float number_after(std::string_view name, std::string_view key) {
  const std::size_t digit = name.find_first_of("0123456789", name.find(key));
  std::int64_t number = 0;
  if (digit != std::string_view::npos) {
    std::from_chars(name.data() + digit, name.data() + name.size(), number);
  }
  return static_cast<float>(number);
}

/// From vLLM's "execute_context_1(512)_generation_8(8)", with the requests and tokens of each kind,
/// or SGLang's "step[EXTEND bs=2 toks=512]". Null for any other name, and for a step with no work.
std::optional<ServedStep> step_named(std::string_view name) {
  if (!framework_stem(name) || is_xla_execution(name) || name.starts_with("step[IDLE")) {
    return std::nullopt;
  }
  if (name.starts_with("step[")) {
    return ServedStep{.is_prefill = name.starts_with("step[EXTEND") ||
                                    name.starts_with("step[MIXED") ||
                                    name.find("PREFILL") != std::string_view::npos,
                      .requests = number_after(name, "bs="),
                      .tokens = number_after(name, "toks=")};
  }
  const std::string_view prompts = name.substr(name.find("_context_"));
  const std::string_view replies = name.substr(name.find("_generation_"));
  const ServedStep step{.is_prefill = number_after(prompts, "_") > 0,
                        .requests = number_after(prompts, "_") + number_after(replies, "_"),
                        .tokens = number_after(prompts, "(") + number_after(replies, "(")};
  return step.requests > 0 ? std::optional(step) : std::nullopt;
}

/// A tensor-parallel server decodes in CUDA graphs. A prompt fits none of them, so it runs eagerly,
/// with larger all-reduces. Null for a step that replays no such graph.
std::optional<ServedStep> step_inferred(const Job& job, int index) {
  const RankSummary& rank = job.ranks.front();
  const auto own = std::ranges::lower_bound(rank.iterations, index, {}, &HostIteration::index);
  if (rank.cadence.kind != Cadence::Kind::kGraphs || own == rank.iterations.end() ||
      own->index != index) {
    return std::nullopt;
  }
  const LocalTime start =
      own == rank.iterations.begin() ? own->interval.start : own[-1].interval.end;
  std::int64_t eager_bytes = 0;
  std::int64_t replayed_bytes = 0;
  for (auto call = std::ranges::lower_bound(rank.calls, start, {}, &Call::time);
       call != rank.calls.end() && call->time < own->interval.end; ++call) {
    const Signature& signature = rank.signature_of(*call);
    if (signature.function == Function::kAllReduce &&
        job.groups.at(signature.communicator).role == GroupRole::kTensor) {
      std::int64_t& largest = call->replay > 0 ? replayed_bytes : eager_bytes;
      largest = std::max(largest, signature.bytes);
    }
  }
  return replayed_bytes > 0 ? std::optional(ServedStep{.is_prefill = eager_bytes > replayed_bytes})
                            : std::nullopt;
}

template <class Field>
double usual_of(std::span<const ServedStep> steps, Field ServedStep::*field) {
  Series values;
  for (const ServedStep& step : steps) {
    values.push_back(static_cast<double>(step.*field));
  }
  return lower_median(std::move(values));
}

std::vector<std::string> traits_of(std::span<const ServedStep> slow,
                                   std::span<const ServedStep> others) {
  std::vector<std::string> traits;
  for (const auto& [count, things] :
       {std::pair{&ServedStep::tokens, "tokens"}, {&ServedStep::requests, "requests"}}) {
    if (usual_of(slow, count) > kStandsOut * usual_of(others, count)) {
      traits.push_back(fmt::format("they have {:.0f} {}, against {:.0f}", usual_of(slow, count),
                                   things, usual_of(others, count)));
      break;
    }
  }
  if (usual_of(slow, &ServedStep::follows_prefill) >
      usual_of(others, &ServedStep::follows_prefill)) {
    traits.emplace_back("they follow a prefill");
  }
  const double extra_ns = usual_of(slow, &ServedStep::ns) - usual_of(others, &ServedStep::ns);
  for (const auto& [part, does] : {std::pair{&ServedStep::compute_ns, "the GPU computes"},
                                   {&ServedStep::idle_ns, "the GPU waits for the host"},
                                   {&ServedStep::wait_ns, "ranks wait for later ones"},
                                   {&ServedStep::transfer_ns, "transfers run"}}) {
    if (const double more_ns = usual_of(slow, part) - usual_of(others, part);
        3 * more_ns >= extra_ns) {
      traits.push_back(
          fmt::format("{} for {} longer", does, format_duration(std::llround(more_ns))));
    }
  }
  return traits;
}

ServingSteps summarise_steps(std::vector<ServedStep> steps) {
  ServingSteps summary{.are_prefill = steps.front().is_prefill};
  for (const ServedStep& step : steps) {
    summary.iterations.push_back(step.index);
  }
  std::ranges::stable_sort(steps, {}, &ServedStep::ns);
  // By nearest rank: that share of the steps take no longer.
  const auto percentile = [&](std::size_t pct) {
    return steps[(pct * steps.size() + 99) / 100 - 1].ns;
  };
  summary.p50_ns = percentile(50);
  summary.p99_ns = percentile(99);
  const auto slow = std::ranges::partition_point(steps, [&](const ServedStep& step) {
    return static_cast<double>(step.ns) <= kStandsOut * static_cast<double>(summary.p50_ns);
  });
  summary.slow_steps = steps.end() - slow;
  if (summary.slow_steps > 0) {
    summary.slow_traits = traits_of({slow, steps.end()}, {steps.begin(), slow});
  }
  return summary;
}

}  // namespace

void ServingTable::add(const Job& job, const Iteration& iteration) {
  const std::optional<ServedStep> named = step_named(iteration.name);
  std::optional<ServedStep> step = named ? named : step_inferred(job, iteration.index);
  if (!step || iteration.iteration_class == IterationClass::kPartial) {
    return;
  }
  const auto part = [](std::optional<Nanos> ns) { return static_cast<float>(ns.value_or(0)); };
  is_inferred_ = !named;
  step->index = iteration.index;
  step->follows_prefill =
      !steps_.empty() && steps_.back().is_prefill && steps_.back().index + 1 == iteration.index;
  step->ns = iteration.interval.length();
  step->compute_ns = part(iteration.mean.compute_ns);
  step->idle_ns = part(iteration.mean.idle_ns);
  step->wait_ns = part(iteration.mean.wait_ns);
  step->transfer_ns = part(iteration.mean.transfer_ns);
  steps_.push_back(*step);
}

std::vector<ServingSteps> ServingTable::finish() const {
  std::vector<ServingSteps> kinds;
  for (const bool is_prefill : {true, false}) {
    std::vector<ServedStep> steps;
    std::ranges::copy_if(steps_, std::back_inserter(steps),
                         [&](const ServedStep& step) { return step.is_prefill == is_prefill; });
    if (!steps.empty()) {
      kinds.push_back(summarise_steps(std::move(steps)));
      kinds.back().is_inferred = is_inferred_;
    }
  }
  // Graphs alone could be those of any job.
  return is_inferred_ && kinds.size() < 2 ? std::vector<ServingSteps>() : kinds;
}

}  // namespace dprof::analysis
