// Slow steps that sample mode did not capture in full. They have no graph, so each is explained
// from what is always recorded: when each rank made its calls, its ranges, and its Python stacks.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/findings/causes.h"
#include "analysis/model/reason.h"
#include "analysis/model/wording.h"
#include "analysis/replay/price.h"
#include "trace/units.h"
#include "trace/window_reader.h"

namespace dprof::analysis::findings {
namespace {

/// A host whose step is under this share of the GPU's is running ahead of it.
constexpr double kRunsAhead = 0.8;

bool is_sampled(const Run& run) {
  return std::ranges::any_of(run.processes, [](const Process& process) {
    return std::ranges::count(process.facts.capture_changes, CaptureLevel::kLight,
                              &CaptureChange::level) > 0;
  });
}

/// What each slow period without detail has over a steady step. Its length is the host's, so what
/// the host had gained on its GPU in the steps before is only caught up on, and not lost.
std::map<int, double> extras_between_captures(const RunContext& context) {
  const Periods& run = context.periods;
  IterationLengths lengths;
  for (int period = 0; period < std::ssize(run.periods); ++period) {
    lengths.add(run.is_partial(period) ? kUnknown : run.periods[period].length());
  }
  const IterationClasses classes = lengths.classes();
  const double usual_ns = context.bases.mean_ns(Basis::kSteady);
  std::map<int, double> extras;
  double lead_ns = 0;
  for (int period = 0; period < std::ssize(run.periods); ++period) {
    const Nanos length = run.periods[period].length();
    const double extra_ns = static_cast<double>(length) - usual_ns - lead_ns;
    if (!run.is_detailed(period) && !run.is_partial(period) &&
        classes.of(run.iteration_of(period), length) == IterationClass::kSlow &&
        extra_ns > (1 - kRunsAhead) * usual_ns) {
      extras[period] = extra_ns;
    }
    const bool gains = static_cast<double>(length) < kRunsAhead * usual_ns;
    lead_ns = gains ? -extra_ns : std::clamp(-extra_ns, 0.0, lead_ns);
  }
  return extras;
}

/// Where some ranks' hosts were held up.
struct Holdup {
  std::vector<RankIndex> ranks;  ///< The latest first. Empty if all were held up alike.
  AlignedInterval interval;
};

/// The collective in `step` that its last member entered longest after its first.
Holdup find_holdup(const Job& job, AlignedInterval step, double extra_ns) {
  Holdup worst;
  std::vector<std::pair<AlignedTime, RankIndex>> entries;
  for (const Collective& collective : job.collectives) {
    entries.clear();
    for (const CallRef member : job.participants_of(collective)) {
      entries.emplace_back(job.aligned(member.rank, job.call(member).time), member.rank);
    }
    std::ranges::sort(entries, std::greater());
    const AlignedInterval spread{entries.back().first, entries.front().first};
    const Nanos inside_ns = intersection(spread, step).length();
    // Ranks that wait for a late one are late for the next collective, so the first one counts.
    if (2 * static_cast<double>(inside_ns) < extra_ns ||
        (!worst.ranks.empty() && worst.interval.end <= spread.end)) {
      continue;
    }
    worst = {{}, spread};
    for (const auto& [time, rank] : entries) {
      if (2 * (time - spread.start) > spread.length()) {
        worst.ranks.push_back(rank);
      }
    }
  }
  return worst.ranks.empty() ? Holdup{{}, step} : worst;
}

/// The shortest range that holds most of the delay, other than the step's own.
std::string range_holding(const RunContext& context, const Job& job, RankIndex rank,
                          AlignedInterval interval, double extra_ns) {
  const RankSummary& summary = job.ranks[rank];
  const LocalInterval local = job.fit(rank).to_local(interval);
  const Batch events =
      read_events(main_process(context.run.processes_of(summary.rank)), {Table::kRanges}, local);
  const Range* shortest = nullptr;
  for (const Range& range : events.ranges) {
    const LocalInterval own{range.start, range.end};
    const HostIteration* step = summary.iteration_at(range.start);
    const bool is_step = step != nullptr && step->interval == own;
    if (!is_step && 2 * static_cast<double>(intersection(own, local).length()) > extra_ns &&
        own.length() < 2 * local.length() &&
        (shortest == nullptr || own.length() < shortest->end - shortest->start)) {
      shortest = &range;
    }
  }
  return shortest == nullptr ? "" : events.strings[shortest->name];
}

void explain_holdup(const RunContext& context, int period, double extra_ns, Finding& finding) {
  const Window& window = context.delays.find(period).first;
  const Holdup holdup = find_holdup(window.job, context.periods.periods[period], extra_ns);
  const RankIndex rank = holdup.ranks.empty() ? 0 : holdup.ranks.front();
  const std::string range = range_holding(context, window.job, rank, holdup.interval, extra_ns);
  const int iteration = context.periods.iteration_of(period);
  if (!holdup.ranks.empty()) {
    finding.ranks = rank_numbers(window.job, holdup.ranks);
    finding.message +=
        fmt::format(" In iteration {}, {} came {} late to a collective{}.", iteration,
                    name_ranks(finding.ranks), format_duration(holdup.interval.length()),
                    range.empty() ? "" : ", from " + quoted_name(range));
  } else if (!range.empty()) {
    finding.message += fmt::format(" In iteration {}, rank {}'s host spent that time in {}.",
                                   iteration, context.ranks[rank].value, quoted_name(range));
  }

  constexpr std::string_view kOther = "in a steady step";
  const AlignedInterval steady =
      context.periods.periods[context.bases.typical_period(context.periods)];
  const CodeProfile slow = code_profile(context, window, rank, {holdup.interval});
  const std::vector<Place> places =
      find_delaying_places({slow, slow, code_profile(context, window, rank, {steady}), extra_ns});
  const Place* place = places.empty() ? nullptr : &places.front();
  if (place != nullptr) {
    finding.where = place->where;
    finding.message += " " + describe_time(*place, 1, kOther, true);
  }
  // A host that waits for a slow GPU does so at some line too, which only a capture would show.
  if (place != nullptr && !place->purpose.empty()) {
    finding.cause = "host";
  }
  finding.reason = reason_for_host_time({finding.cause.empty() ? nullptr : place, range});
  finding.reason = finding.reason == reason::kCode ? "" : finding.reason;
  finding.advice = advice_on(finding.reason, place);
  if (finding.advice.empty()) {
    finding.advice = fmt::format(
        "To see the GPU's side too, record with `dprof-wrap --iterations {}-{} COMMAND`.",
        std::max(0, iteration - 2), iteration + 2);
  }
}

class SlowStepsBetweenCapturesRule : public Rule {
 public:
  std::vector<Finding> finish(const RunContext& context) override {
    if (!context.has_iterations || !is_sampled(context.run)) {
      return {};
    }
    const std::map<int, double> extras = extras_between_captures(context);
    Finding finding{.kind = "slow_steps", .ranks = context.ranks};
    std::vector<int> iterations;
    double gain_ns = 0;
    for (const auto& [period, extra_ns] : extras) {
      finding.iterations.push_back(period);
      iterations.push_back(context.periods.iteration_of(period));
      gain_ns += extra_ns;
    }
    finding.set(price_over_all_steps(context.result, std::llround(gain_ns)));
    if (finding.leading_pct() < 100 * kWorthwhileShare) {
      return {};
    }
    const auto& [worst, extra_ns] = largest_in(extras);
    finding.example = context.periods.periods[worst];
    finding.message = fmt::format(
        "Between captures, iteration{} {} took {}{}, against the steady {}; as steady steps they "
        "would save {}.",
        iterations.size() > 1 ? "s" : "", format_numbers(iterations),
        iterations.size() > 1 ? "up to " : "", format_duration(finding.example->length()),
        duration(context.bases.mean_ns(Basis::kSteady)), saving(finding));
    explain_holdup(context, worst, extra_ns, finding);
    return {finding};
  }
};

}  // namespace

std::unique_ptr<Rule> slow_steps_between_captures() {
  return std::make_unique<SlowStepsBetweenCapturesRule>();
}

}  // namespace dprof::analysis::findings
