#include "analysis/iterations/classes.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace dprof::analysis {
namespace {

/// An iteration stands out if it is this many standard deviations over the median...
constexpr double kOrdinarySigmas = 6;
/// ...and this share over it, since GPU-bound steps repeat to within microseconds.
constexpr double kOrdinaryShare = 0.2;
/// Fewer iterations say little about their spread, so the share grows: to 50% for four.
constexpr double kEnoughForSpread = 10;
/// Long steps that are this common are the job's second kind of step, as where gradients are
/// accumulated over two. A stall in every third step stays under it.
constexpr double kSecondKindShare = 0.4;
constexpr std::size_t kFewestOfSecondKind = 3;
/// Warm-up can outnumber the rest only if its steps are this many times as long. Training steps
/// last three or four times as long as those of a closing evaluation, and are no warm-up.
constexpr double kCompilationFactor = 5;
/// Enough iterations to give a median and a spread that hardly differ from a long run's.
constexpr std::size_t kRecentIterations = 1024;

Nanos longest_ordinary(const Series& lengths) {
  const double widening = std::max(1.0, kEnoughForSpread / static_cast<double>(lengths.size()));
  const double usual = lower_median(lengths);
  const double room =
      std::max(kOrdinarySigmas * robust_sigma(lengths), widening * kOrdinaryShare * usual);
  return rounded_length(std::llround(usual + room));
}

/// `limit_ns`, or the limit of the longer steps if they are a second kind.
Nanos with_second_kind(Series lengths, Nanos limit_ns) {
  const auto count = static_cast<double>(lengths.size());
  std::erase_if(lengths, [&](double ns) { return ns <= static_cast<double>(limit_ns); });
  if (lengths.size() < kFewestOfSecondKind) {
    return limit_ns;
  }
  // Steps that are only a little long are not of a kind with stalls, and must not make them common.
  const Nanos longest_ns = longest_ordinary(lengths);
  const double shortest_ns = 2 * lower_median(lengths) - static_cast<double>(longest_ns);
  std::erase_if(lengths, [&](double ns) { return ns < shortest_ns; });
  const bool are_common = lengths.size() >= kFewestOfSecondKind &&
                          static_cast<double>(lengths.size()) >= kSecondKindShare * count;
  return are_common ? longest_ns : limit_ns;
}

/// The upper median of the last quarter, or of the last two.
double closing_length(Series lengths) {
  const std::ptrdiff_t count =
      std::min(std::ssize(lengths), std::max<std::ptrdiff_t>(2, std::ssize(lengths) / 4));
  const auto middle = lengths.end() - (count + 1) / 2;
  std::nth_element(lengths.end() - count, middle, lengths.end());
  return *middle;
}

}  // namespace

Nanos rounded_length(Nanos ns) {
  constexpr int kBitsKept = 8;
  const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(ns)));
  return ns <= 0 ? 0 : ns | ((Nanos{1} << std::max(0, bits - kBitsKept)) - 1);
}

IterationClass IterationClasses::of(int index, Nanos length_ns) const {
  if (index < first_settled) {
    return IterationClass::kWarmup;
  }
  return length_ns <= longest_steady_ns ? IterationClass::kSteady : IterationClass::kSlow;
}

IterationClass IterationClasses::of(const Iteration& iteration) const {
  return iteration.iteration_class == IterationClass::kPartial
             ? IterationClass::kPartial
             : of(iteration.index, iteration.interval.length());
}

void IterationLengths::add(const Iteration& iteration) {
  const bool is_partial = iteration.iteration_class == IterationClass::kPartial;
  begins_run_ = lengths_.empty() ? iteration.index == 0 : begins_run_;
  add(is_partial ? kUnknown : iteration.interval.length());
}

IterationClasses IterationLengths::recent_classes(std::size_t newest) const {
  return classes_from(lengths_.size() - std::min(lengths_.size(), newest + kRecentIterations));
}

Series IterationLengths::lengths_from(std::size_t first) const {
  Series lengths;
  std::copy_if(lengths_.begin() + static_cast<std::ptrdiff_t>(first), lengths_.end(),
               std::back_inserter(lengths), [](Nanos ns) { return ns != kUnknown; });
  return lengths;
}

std::size_t IterationLengths::first_within(Nanos limit_ns, std::size_t first) const {
  while (first < lengths_.size() && (lengths_[first] == kUnknown || lengths_[first] > limit_ns)) {
    ++first;
  }
  return first;
}

/// It is held against the shortest that is usual, so that neither a long warm-up nor a second kind
/// of step makes it look short.
bool IterationLengths::begins_short() const {
  Series others;
  std::copy_if(lengths_.begin() + 1,
               lengths_.begin() + std::min<std::ptrdiff_t>(std::ssize(lengths_), kRecentIterations),
               std::back_inserter(others), [](Nanos ns) { return ns != kUnknown; });
  constexpr double kLowerQuartile = 0.25;
  return lengths_[0] != kUnknown && !others.empty() &&
         static_cast<double>(lengths_[0]) < (1 - kOrdinaryShare) * quantile(others, kLowerQuartile);
}

/// A long warm-up raises the median, so the limit is found again without it until the two agree.
IterationClasses IterationLengths::classes_from(std::size_t first) const {
  if (lengths_from(first).empty()) {
    return {};
  }
  const std::size_t earliest = begins_short() ? 1 : 0;
  first = std::max(first, earliest);
  const double compiling_ns = kCompilationFactor * closing_length(lengths_from(first));
  for (std::size_t start = first_within(std::llround(compiling_ns), first);;) {
    const Series lengths = lengths_from(start);
    const Nanos limit_ns = longest_ordinary(lengths);
    const std::size_t settled = first_within(limit_ns, start);
    if (settled == start) {
      const Nanos longest_ns = with_second_kind(lengths, limit_ns);
      return {longest_ns, begins_run_ ? static_cast<int>(first_within(longest_ns, earliest)) : 0};
    }
    start = settled;
  }
}

}  // namespace dprof::analysis
