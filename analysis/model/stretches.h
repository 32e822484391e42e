// A set of times, stored as ascending intervals that do not touch. Each figure of the report is the
// total length of such a set: for example, overlap is that of compute ∩ communication.
#pragma once

#include <algorithm>
#include <vector>

#include "trace/types.h"

namespace dprof::analysis {

template <class Time>
using StretchesOn = std::vector<Interval<Time>>;
using Stretches = StretchesOn<AlignedTime>;
using LocalStretches = StretchesOn<LocalTime>;

/// The smallest interval that holds both.
template <class Time>
Interval<Time> hull(Interval<Time> a, Interval<Time> b) {
  return {std::min(a.start, b.start), std::max(a.end, b.end)};
}

template <class Time>
bool holds(Interval<Time> interval, Time time) {
  return interval.start <= time && time < interval.end;
}

/// Reversed if they do not meet.
template <class Time>
Interval<Time> intersection(Interval<Time> a, Interval<Time> b) {
  return {std::max(a.start, b.start), std::min(a.end, b.end)};
}

/// Empty and reversed intervals add nothing. After adding out of order, call `united`.
template <class Time>
inline void extend(StretchesOn<Time>& stretches, Interval<Time> interval) {
  if (!stretches.empty() && stretches.back().start <= interval.start &&
      interval.start <= stretches.back().end) {
    stretches.back().end = std::max(stretches.back().end, interval.end);
  } else if (interval.start < interval.end) {
    stretches.emplace_back() = {interval.start, interval.end};
  }
}

/// The union of `intervals`, which may be in any order.
template <class Time = AlignedTime>
StretchesOn<Time> united(StretchesOn<Time> intervals) {
  const auto is_amiss = [](Interval<Time> interval, Interval<Time> next) {
    return next.start <= interval.end || next.end <= next.start;
  };
  if (intervals.empty() || (intervals[0].start < intervals[0].end &&
                            std::ranges::adjacent_find(intervals, is_amiss) == intervals.end())) {
    return intervals;
  }
  if (!std::ranges::is_sorted(intervals, {}, &Interval<Time>::start)) {
    std::ranges::sort(intervals, {}, &Interval<Time>::start);
  }
  StretchesOn<Time> stretches;
  stretches.reserve(intervals.size());
  for (const Interval<Time> interval : intervals) {
    extend(stretches, interval);
  }
  return stretches;
}

template <class Time = AlignedTime>
StretchesOn<Time> either(const StretchesOn<Time>& a, const StretchesOn<Time>& b) {
  StretchesOn<Time> stretches;
  stretches.reserve(a.size() + b.size());
  auto other = b.begin();
  for (const Interval<Time> interval : a) {
    for (; other != b.end() && other->start < interval.start; ++other) {
      extend(stretches, *other);
    }
    extend(stretches, interval);
  }
  std::for_each(other, b.end(), [&](Interval<Time> rest) { extend(stretches, rest); });
  return stretches;
}

template <class Time = AlignedTime>
StretchesOn<Time> both(const StretchesOn<Time>& a, const StretchesOn<Time>& b) {
  StretchesOn<Time> stretches;
  stretches.reserve(std::max(a.size(), b.size()));
  for (auto one = a.begin(), other = b.begin(); one != a.end() && other != b.end();) {
    extend(stretches, intersection(*one, *other));
    ++(one->end < other->end ? one : other);
  }
  return stretches;
}

template <class Time>
Nanos length_within(const StretchesOn<Time>& stretches, Interval<Time> interval) {
  Nanos length = 0;
  auto piece = std::ranges::upper_bound(stretches, interval.start, {}, &Interval<Time>::end);
  for (; piece != stretches.end() && piece->start < interval.end; ++piece) {
    length += intersection(*piece, interval).length();
  }
  return length;
}

template <class Time = AlignedTime>
StretchesOn<Time> without(const StretchesOn<Time>& kept, const StretchesOn<Time>& removed) {
  StretchesOn<Time> left;
  left.reserve(kept.size());
  auto first = removed.begin();
  for (Interval<Time> rest : kept) {
    while (first != removed.end() && first->end <= rest.start) {
      ++first;
    }
    for (auto hole = first; hole != removed.end() && hole->start < rest.end; ++hole) {
      extend(left, {rest.start, hole->start});
      rest.start = hole->end;
    }
    extend(left, rest);
  }
  return left;
}

inline bool covers(const Stretches& stretches, AlignedTime time) {
  return length_within(stretches, {time, time + 1}) > 0;
}

inline Nanos total_length(const Stretches& stretches) {
  return length_within(stretches, AlignedInterval::everything());
}

inline Nanos shared_length(const Stretches& a, const Stretches& b) {
  return total_length(both(a, b));
}

}  // namespace dprof::analysis
