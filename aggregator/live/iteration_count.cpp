#include "aggregator/live/iteration_count.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/iterations/cadence.h"
#include "analysis/iterations/marker.h"

namespace dprof::aggregator {
namespace {

/// Two analyses need not agree on where an iteration ends to the nanosecond.
AlignedTime middle_of(const analysis::Iteration& iteration) {
  return iteration.interval.start + iteration.interval.length() / 2;
}

}  // namespace

bool names_count_steps(const analysis::Result& result) {
  const std::vector<analysis::Iteration>& all = result.iterations;
  // The rule's own names are those of iterations that only the ends of something mark.
  const bool is_nameless = analysis::is_by_cadence(result.iteration_source) ||
                           result.iteration_source.starts_with(analysis::kByEndsOf);
  return !is_nameless && !all.empty() && (all.size() == 1 || all.front().name != all.back().name) &&
         analysis::split_trailing_number(all.back().name).number != kUnknown &&
         !analysis::framework_stem(all.back().name);
}

bool IterationCount::is_continued_by(const analysis::Result& stretch) const {
  return counted_until_ && !stretch.iterations.empty() &&
         middle_of(stretch.iterations.front()) <= *counted_until_;
}

void IterationCount::add(const analysis::Result& stretch, Nanos unseen_ns) {
  if (stretch.iterations.empty()) {
    return;
  }
  if (counted_until_ ? !is_continued_by(stretch) : unseen_ns > 0) {
    const AlignedTime from = counted_until_.value_or(stretch.extent.start - unseen_ns);
    const Nanos missed_ns = stretch.iterations.front().interval.start - from;
    count_ +=
        std::max<Nanos>(0, missed_ns / std::max<Nanos>(1, stretch.median_iteration_ns.value_or(1)));
    is_estimate_ = true;
  }
  for (const analysis::Iteration& iteration : stretch.iterations) {
    if (!counted_until_ || middle_of(iteration) > *counted_until_) {
      ++count_;
      counted_until_ = iteration.interval.end;
    }
  }
}

void IterationCount::follow(std::int64_t count, AlignedTime counted_until) {
  if (is_estimate_ || !counted_until_ || *counted_until_ < counted_until) {
    count_ = count;
    counted_until_ = counted_until;
    is_estimate_ = false;
  }
}

std::string IterationCount::name(std::size_t steps_back) const {
  return fmt::format("{}iteration {}", is_estimate_ ? "about " : "",
                     std::max<std::int64_t>(0, count_ - 1 - static_cast<std::int64_t>(steps_back)));
}

}  // namespace dprof::aggregator
