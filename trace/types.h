// The small value types that every part of dprof shares: typed handles and integer time.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>

namespace dprof {

/// A length of time in nanoseconds.
using Nanos = std::int64_t;

constexpr Nanos kMicrosecond = 1'000;
constexpr Nanos kMillisecond = 1'000'000;
constexpr Nanos kSecond = 1'000'000'000;

/// An integer that converts to no other kind of integer.
template <class Tag, class Integer>
struct Handle {
  Integer value{};
  friend constexpr auto operator<=>(const Handle&, const Handle&) = default;
};

/// A launcher (world) rank. Positions within a communicator are plain integers.
using Rank = Handle<struct RankTag, std::int32_t>;
/// One stream of chunks: a traced process, a host sampler or an imported file.
using ProcessId = Handle<struct ProcessTag, std::uint64_t>;
/// The same on every member of a communicator. 0 means that it is not known.
using CommunicatorId = Handle<struct CommunicatorTag, std::uint64_t>;
/// A hash of a text, so equal texts have equal ids in every batch, process and run. 0 is "".
using StringId = Handle<struct StringTag, std::uint64_t>;

/// A moment on one family of clocks. Only `clocksync::ClockModel` converts between families.
template <class Tag>
struct TimePoint {
  Nanos ns{};

  static constexpr TimePoint min() { return {std::numeric_limits<Nanos>::min()}; }
  static constexpr TimePoint max() { return {std::numeric_limits<Nanos>::max()}; }

  friend constexpr auto operator<=>(const TimePoint&, const TimePoint&) = default;
  friend constexpr Nanos operator-(TimePoint a, TimePoint b) { return a.ns - b.ns; }
  friend constexpr TimePoint operator+(TimePoint a, Nanos b) { return {a.ns + b}; }
  friend constexpr TimePoint operator-(TimePoint a, Nanos b) { return {a.ns - b}; }
};

/// As recorded: the host's CLOCK_MONOTONIC_RAW, or an imported file's own clock.
using LocalTime = TimePoint<struct LocalTag>;
/// On the run's common clock, which is that of its lowest rank.
using AlignedTime = TimePoint<struct AlignedTag>;

/// The half-open interval [start, end).
template <class Time>
struct Interval {
  Time start;
  Time end;

  static constexpr Interval everything() { return {Time::min(), Time::max()}; }
  constexpr Nanos length() const { return end - start; }
  friend constexpr bool operator==(const Interval&, const Interval&) = default;
};

using LocalInterval = Interval<LocalTime>;
using AlignedInterval = Interval<AlignedTime>;

}  // namespace dprof

template <class Tag, class Integer>
struct std::hash<dprof::Handle<Tag, Integer>> {
  std::size_t operator()(dprof::Handle<Tag, Integer> handle) const noexcept {
    return std::hash<Integer>{}(handle.value);
  }
};
