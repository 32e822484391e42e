#include "analysis/history/finding_sums.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/findings/rule.h"
#include "analysis/replay/price.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

/// The newest wording is best, since its events are still there to look at. An earlier one stays
/// only if it is of a case this many times as bad.
constexpr double kWorseCase = 2;

const ClassTotal& steps_of(const Judged& judged, bool counts_slow_steps) {
  return counts_slow_steps ? judged.settled : judged.steady;
}

const Judged& basis_of(const Finding& finding, const HistoryPart& part) {
  return finding.covers_all_steps ? part.all_steps : part.judged;
}

void append_steps(Judged& judged, const Judged& later) {
  judged.whole_ns += later.whole_ns;
  for (ClassTotal Judged::*steps : {&Judged::settled, &Judged::steady}) {
    (judged.*steps).iterations += (later.*steps).iterations;
    (judged.*steps).ns += (later.*steps).ns;
  }
}

FindingSum sum_of_one(const Finding& finding, const Judged& judged, IterationRange part) {
  FindingSum sum{
      .wording = finding,
      .worded_for = part,
      .gain_ns = static_cast<double>(finding.gain_ns.value_or(0)),
      .step_gains_ns = static_cast<double>(finding.step_gain_ns.value_or(0) *
                                           steps_of(judged, finding.counts_slow_steps).iterations),
      .counts_slow_steps = finding.counts_slow_steps,
      .iteration_count = std::ssize(finding.iterations)};
  sum.worded_gain_ns = sum.gain_ns / std::max(1.0, static_cast<double>(sum.iteration_count));
  for (const int iteration : std::exchange(sum.wording.iterations, {})) {
    extend(sum.iterations, {iteration, iteration + 1});
  }
  return sum;
}

bool are_alike(const Finding& a, const Finding& b) {
  // A straggler's reason may change, and it is still one finding. Each slow kernel's has a fix.
  const bool differ_by_reason = a.kind == "inefficient_kernel" && a.reason != b.reason;
  return a.kind == b.kind && a.cause == b.cause && a.ranks == b.ranks && !differ_by_reason &&
         a.covers_all_steps == b.covers_all_steps;
}

void append_sum(FindingSum& sum, const FindingSum& later) {
  if (kWorseCase * later.worded_gain_ns >= sum.worded_gain_ns) {
    sum.wording = later.wording;
    sum.worded_for = later.worded_for;
    sum.worded_gain_ns = later.worded_gain_ns;
  }
  sum.gain_ns += later.gain_ns;
  sum.step_gains_ns += later.step_gains_ns;
  sum.counts_slow_steps = sum.counts_slow_steps || later.counts_slow_steps;
  sum.iteration_count += later.iteration_count;
  sum.iterations.insert(sum.iterations.end(), later.iterations.begin(), later.iterations.end());
  sum.iterations = united(std::move(sum.iterations));
}

std::int64_t count_listed(const FindingSum& sum) {
  std::int64_t count = 0;
  for (const IterationRange run : sum.iterations) {
    count += run.length();
  }
  return count;
}

std::int64_t scaled(std::int64_t value, double share) {
  return std::llround(static_cast<double>(value) * share);
}

double percent(double ns, Nanos of_ns) {
  return of_ns > 0 ? 100 * ns / static_cast<double>(of_ns) : 0;
}

void price_over(const Judged& judged, const FindingSum& sum, Finding& finding) {
  Price price{std::llround(sum.gain_ns), percent(sum.gain_ns, judged.whole_ns)};
  if (const ClassTotal& steps = steps_of(judged, sum.counts_slow_steps); steps.iterations > 0) {
    price.step_gain_ns = std::llround(sum.step_gains_ns / static_cast<double>(steps.iterations));
    price.step_gain_pct = percent(sum.step_gains_ns, steps.ns);
    price.counts_slow_steps = sum.counts_slow_steps;
  }
  price.covers_all_steps = finding.covers_all_steps;
  finding.set(price);
}

/// Some rules report a smaller gain than is usual, so one that much of the run shows stays too.
bool matters(const Finding& whole, const Finding& worded) {
  return !whole.gain_ns ||
         whole.leading_pct() >= std::min(100 * kWorthwhileShare, worded.leading_pct() / 2);
}

/// The wording is of one part. This says which, and what holds for the whole run.
std::string scope_sentence(const FindingSum& sum, const Finding& priced, IterationRange all) {
  std::string text =
      fmt::format(" That is for {}.", sum.worded_for.length() > 0 ? name_iterations(sum.worded_for)
                                                                  : "one part of the run");
  if (!priced.gain_ns) {
    return text;
  }
  text += " Over the whole run, ";
  if (!sum.iterations.empty()) {
    text +=
        fmt::format("it shows in {} of {} iterations, first in iteration {} and last in {}, and ",
                    format_count(sum.iteration_count), format_count(all.length()),
                    sum.iterations.front().start, sum.iterations.back().end - 1);
  }
  return text + fmt::format("the gain is {}.", findings::saving(priced));
}

}  // namespace

std::string name_iterations(IterationRange range) {
  return range.length() == 1 ? fmt::format("iteration {}", range.start)
                             : fmt::format("iterations {}-{}", range.start, range.end - 1);
}

HistoryPart part_of(const Result& result, IterationRange iterations, AlignedInterval interval) {
  HistoryPart part{.iterations = iterations,
                   .interval = interval,
                   .judged = result.judged,
                   .all_steps = all_steps_of(result)};
  for (const Finding& finding : result.findings) {
    part.findings.push_back(sum_of_one(finding, basis_of(finding, part), iterations));
  }
  for (BlindSpot spot : result.blind_spots) {
    if (spot.is_loss && iterations.length() > 0) {
      spot.message = fmt::format("In {}: {}", name_iterations(iterations), spot.message);
      part.losses.push_back(std::move(spot));
    }
  }
  return part;
}

void append(HistoryPart& part, const HistoryPart& later) {
  part.iterations.end = later.iterations.end;
  part.interval.end = later.interval.end;
  part.events += later.events;
  part.rows += later.rows;
  part.rows_end = later.rows_end;
  append_steps(part.judged, later.judged);
  append_steps(part.all_steps, later.all_steps);
  // One analysis can have two findings that are alike, and those stay two.
  std::vector<bool> is_taken(part.findings.size());
  for (const FindingSum& sum : later.findings) {
    std::size_t place = 0;
    while (place < is_taken.size() &&
           (is_taken[place] || !are_alike(part.findings[place].wording, sum.wording))) {
      ++place;
    }
    if (place == is_taken.size()) {
      part.findings.push_back(sum);
    } else {
      is_taken[place] = true;
      append_sum(part.findings[place], sum);
    }
  }
  for (const BlindSpot& loss : later.losses) {
    if (std::ranges::count(part.losses, loss.kind, &BlindSpot::kind) == 0) {
      part.losses.push_back(loss);
    }
  }
}

HistoryPart part_before(HistoryPart part, int iteration, AlignedTime time) {
  const auto ratio = [](Nanos some, Nanos all) {
    return std::clamp(static_cast<double>(some) / static_cast<double>(std::max<Nanos>(all, 1)), 0.0,
                      1.0);
  };
  const double share = part.iterations.length() > 0
                           ? ratio(iteration - part.iterations.start, part.iterations.length())
                           : ratio(time - part.interval.start, part.interval.length());
  if (share == 1) {
    return part;
  }
  part.iterations.end = std::clamp(iteration, part.iterations.start, part.iterations.end);
  for (Judged* judged : {&part.judged, &part.all_steps}) {
    judged->whole_ns = scaled(judged->whole_ns, share);
    for (ClassTotal* steps : {&judged->settled, &judged->steady}) {
      *steps = {scaled(steps->iterations, share), scaled(steps->ns, share)};
    }
  }
  for (FindingSum& sum : part.findings) {
    const std::int64_t listed = count_listed(sum);
    sum.iterations = both(sum.iterations, StretchesOn<int>{{0, iteration}});
    const double own_share =
        listed > 0 && listed == sum.iteration_count ? ratio(count_listed(sum), listed) : share;
    sum.gain_ns *= own_share;
    sum.step_gains_ns *= own_share;
    sum.iteration_count = scaled(sum.iteration_count, own_share);
  }
  std::erase_if(part.findings, [&](const FindingSum& sum) {
    return sum.wording.gain_ns ? sum.gain_ns == 0 : share == 0;
  });
  part.losses.resize(share > 0 ? part.losses.size() : 0);
  return part;
}

std::vector<Finding> findings_of(const HistoryPart& whole, int first_listed) {
  std::vector<Finding> all;
  for (const FindingSum& sum : whole.findings) {
    Finding finding = sum.wording;
    if (finding.gain_ns) {
      price_over(basis_of(finding, whole), sum, finding);
    }
    if (!matters(finding, sum.wording)) {
      continue;
    }
    if (finding.kind != "hang" && finding.kind != "stall" && finding.kind != "mismatch") {
      finding.message += scope_sentence(sum, finding, whole.iterations);
    }
    for (const IterationRange run : sum.iterations) {
      for (int iteration = std::max(run.start, first_listed); iteration < run.end; ++iteration) {
        finding.iterations.push_back(iteration);
      }
    }
    if (std::ssize(finding.iterations) < sum.iteration_count) {
      finding.evidence.push_back(fmt::format("only {} of its iterations are listed",
                                             format_count(std::ssize(finding.iterations))));
    }
    all.push_back(std::move(finding));
  }
  return all;
}

}  // namespace dprof::analysis
