#include "collector/stream/repeated_origins.h"

#include <algorithm>
#include <bit>

#include "trace/origin.h"

namespace dprof::collector {
namespace {

/// Far more than a host can be ahead of the records of its GPU.
constexpr std::size_t kMostPhases = 1 << 14;
constexpr std::size_t kMostLearnedLaunches = 1 << 18;

std::uint64_t chained(std::uint64_t hash, std::uint64_t next) {
  return std::rotl((hash ^ next) * 0x9e3779b97f4a7c15, 29) + 1;
}

std::uint64_t side_by_side(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

/// What two origins of one launch agree on.
Origin common_part(Origin one, const Origin& other) {
  const bool same_operator = one.operator_name == other.operator_name;
  one.module = one.module == other.module ? one.module : "";
  one.shapes = same_operator && one.shapes == other.shapes ? one.shapes : "";
  one.scalars = !one.shapes.empty() && one.scalars == other.scalars ? one.scalars : "";
  one.operator_name = same_operator ? one.operator_name : "";
  return one;
}

}  // namespace

void RepeatedOrigins::begin_phase(LocalTime time, std::string_view name,
                                  std::optional<std::string_view> inputs) {
  new_phases_.push_back({time, string_id(name).value,
                         inputs ? std::optional(string_id(*inputs).value) : std::nullopt});
}

void RepeatedOrigins::place_calls(std::span<const CudaCall> calls) {
  if (waiting_) {
    new_phases_.push_back(*std::exchange(waiting_, std::nullopt));
  }
  if (new_phases_.empty()) {
    return;
  }
  std::ranges::stable_sort(new_phases_, {}, &Phase::start);
  for (const CudaCall& call : calls) {
    const auto next = std::ranges::upper_bound(new_phases_, call.start, {}, &Phase::start);
    if (next != new_phases_.begin()) {
      Correlation& first = next[-1].first;
      first = first == 0 ? call.correlation : std::min(first, call.correlation);
    }
  }
  for (Phase& phase : new_phases_) {
    phase.inputs = inputs_ = phase.inputs.value_or(inputs_);
    if (phase.first > (phases_.empty() ? 0 : phases_.back().first)) {
      phases_.push_back(phase);
    } else if (&phase == &new_phases_.back()) {
      waiting_ = phase;
      waiting_->first = 0;
    }
  }
  new_phases_.clear();
  while (phases_.size() > kMostPhases) {
    phases_.pop_front();
  }
}

StringId RepeatedOrigins::follow(const Kernel& kernel, const std::string* recorded,
                                 StringTable& strings) {
  const std::uint64_t grid = chained(side_by_side(kernel.grid_x, kernel.grid_y),
                                     side_by_side(kernel.grid_z, kernel.block_x));
  return follow(kernel.correlation, chained(kernel.stream, kernel.device),
                {kernel.name.value, grid}, recorded, strings);
}

// Copies and kernels are told in separate tables, so each has a trail of its own.
StringId RepeatedOrigins::follow(const MemoryOp& operation, const std::string* recorded,
                                 StringTable& strings) {
  return follow(
      operation.correlation, ~chained(operation.stream, operation.device),
      {static_cast<std::uint64_t>(operation.kind), static_cast<std::uint64_t>(operation.bytes)},
      recorded, strings);
}

StringId RepeatedOrigins::follow(Correlation correlation, std::uint64_t stream, Trail launch,
                                 const std::string* recorded, StringTable& strings) {
  const auto next = std::ranges::upper_bound(phases_, correlation, {}, &Phase::first);
  if (next == phases_.begin()) {
    return {};
  }
  Phase& phase = next[-1];
  auto own =
      std::ranges::find_if(phase.streams, [&](const auto& each) { return each.first == stream; });
  if (own == phase.streams.end()) {
    const std::uint64_t start = chained(phase.name, stream);
    own = phase.streams.insert(own, {stream, {start, chained(start, phase.inputs.value_or(0))}});
  }
  Trail& trail = own->second;
  trail = {chained(trail.names, launch.names),
           chained(chained(trail.sizes, launch.names), launch.sizes)};
  if (recorded != nullptr) {
    learn(trail, *recorded);
    return {};
  }
  auto found = by_sizes_.find(trail.sizes);
  if (found == by_sizes_.end() && (found = by_names_.find(trail.names)) == by_names_.end()) {
    return {};
  }
  return strings.contains(found->second) ? found->second : strings.intern(origins_[found->second]);
}

void RepeatedOrigins::learn(Trail trail, std::string_view recorded) {
  if (by_sizes_.size() >= kMostLearnedLaunches) {
    by_sizes_.clear();
    by_names_.clear();
    origins_.clear();
  }
  const auto remember = [&](auto& known, std::uint64_t key, const Origin& origin) {
    const auto [place, is_new] = known.try_emplace(key);
    const Origin agreed =
        is_new ? origin : common_part(origin, Origin::read(origins_[place->second]));
    place->second = origins_.intern(agreed.text());
  };
  Origin origin = Origin::read(recorded);
  origin.is_inferred = true;
  remember(by_sizes_, trail.sizes, origin);
  origin.shapes = origin.scalars = "";
  remember(by_names_, trail.names, origin);
}

}  // namespace dprof::collector
