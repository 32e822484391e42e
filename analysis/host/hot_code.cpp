#include "analysis/host/hot_code.h"

#include <algorithm>
#include <array>

#include "trace/median.h"

namespace dprof::analysis {
namespace {

constexpr std::int64_t kLeastHotSamples = 3;
// A function belongs to the hot code if it holds this share of the hottest one's excess.
constexpr double kHotFunctionShare = 0.6;
constexpr std::size_t kHotFunctionsNamed = 3;

using StackCounts = std::map<StringId, std::int64_t>;
using FunctionCounts = std::map<std::string_view, std::int64_t>;

StackCounts count_stacks(const ThreadRecord& record, const Stretches* only_in = nullptr) {
  StackCounts counts;
  for (const ThreadRecord::Sample& sample : record.samples) {
    if (only_in == nullptr || covers(*only_in, sample.time)) {
      ++counts[sample.stack];
    }
  }
  return counts;
}

FunctionCounts count_functions(const ThreadRecord& record, const StackCounts& stacks) {
  FunctionCounts counts;
  for (const auto& [stack, count] : stacks) {
    for (const std::string_view function : distinct_frames(record.stacks[stack])) {
      counts[function] += count;
    }
  }
  return counts;
}

/// Nameless code and the language's runtime, which tell the user nothing.
bool is_runtime_frame(std::string_view function) {
  constexpr std::array<std::string_view, 7> kPrefixes{"[",  "__",     "std::",        "_Py",
                                                      "Py", "_start", "clock_gettime"};
  return std::ranges::any_of(kPrefixes,
                             [&](std::string_view prefix) { return function.starts_with(prefix); });
}

bool is_python_frame(std::string_view function) {
  return function.ends_with(".py)");
}

/// The most telling of one stack's frames: the innermost, then its Python callers if it has any.
std::vector<std::string> telling_frames(std::vector<std::string_view> frames) {
  if (!std::ranges::all_of(frames, is_runtime_frame)) {
    std::erase_if(frames, is_runtime_frame);
  }
  const bool has_python = std::ranges::any_of(frames, is_python_frame);
  std::vector<std::string> names;
  for (const std::string_view frame : frames) {
    if (names.size() < kHotFunctionsNamed &&
        (names.empty() || !has_python || is_python_frame(frame))) {
      names.emplace_back(frame);
    }
  }
  return names;
}

Nanos sampling_period(const ThreadRecord& record) {
  std::vector<Nanos> gaps;
  for (std::size_t i = 1; i < record.samples.size(); ++i) {
    gaps.push_back(record.samples[i].time - record.samples[i - 1].time);
  }
  return median(std::move(gaps)).value_or(0);
}

}  // namespace

std::optional<HotCode> find_hot_code(const ThreadRecord& own, const ThreadRecord& peer,
                                     const Stretches& late) {
  const StackCounts late_stacks = count_stacks(own, &late);
  HotCode hot{.period_ns = sampling_period(own)};
  for (const auto& [stack, count] : late_stacks) {
    hot.all_samples += count;
  }
  if (hot.all_samples < kLeastHotSamples) {
    return std::nullopt;
  }
  FunctionCounts own_totals = count_functions(own, count_stacks(own));
  FunctionCounts peer_totals = count_functions(peer, count_stacks(peer));
  FunctionCounts excess = count_functions(own, late_stacks);
  for (auto& [function, count] : excess) {
    count = std::min(count, own_totals[function] - peer_totals[function]);
    hot.samples = std::max(hot.samples, count);
  }
  std::map<std::vector<std::string>, std::int64_t> chains;
  for (const auto& [stack, count] : late_stacks) {
    std::vector<std::string_view> frames = distinct_frames(own.stacks[stack]);
    // Callers that the peer shares still say where the hot code was called from.
    frames.erase(frames.begin(), std::ranges::find_if(frames, [&](std::string_view function) {
                   return excess[function] > kHotFunctionShare * hot.samples;
                 }));
    if (!frames.empty()) {
      chains[telling_frames(std::move(frames))] += count;
    }
  }
  if (!chains.empty()) {
    hot.functions =
        std::ranges::max_element(chains, {}, [](const auto& chain) { return chain.second; })->first;
  }
  return hot;
}

}  // namespace dprof::analysis
