#include "analysis/iterations/cadence.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "analysis/iterations/anchor.h"
#include "analysis/iterations/marker_finder.h"
#include "analysis/iterations/partial.h"
#include "analysis/iterations/period.h"
#include "trace/median.h"
#include "trace/names.h"

namespace dprof::analysis {
namespace {

constexpr std::string_view kByGraphs = "the launches of CUDA graphs";
constexpr std::string_view kByPeriod = "the period of the collective sequence";
constexpr std::string_view kByAnchor = "the MPI call after each step's computation";

/// A graph is often launched once or twice to warm it up, or to set something up.
constexpr std::size_t kFewestGraphLaunches = 3;
/// A collective this large is taken for a bucket of gradients, of which a step has many.
constexpr std::int64_t kSmallestBucketBytes = 64 << 10;
/// A step can hold this many equal exchanges, as for the stages of Runge-Kutta, or this many equal
/// collectives, as for the dot products of conjugate gradients. With more, each is a step.
constexpr double kMostExchangesInStep = 4.5;
constexpr double kMostCollectivesInStep = 2.5;

/// A rank's communication: NCCL's if it has any, and otherwise MPI's.
struct CallBeats {
  std::vector<Beat> beats;
  std::vector<Signature> symbols;  ///< Without what varies from step to step.
  bool is_mpi = false;
};

CallBeats beats_of_calls(const RankSummary& summary, const HostCalls& host) {
  CallBeats calls{
      .is_mpi = std::ranges::count(summary.signatures, Library::kNccl, &Signature::library) == 0};
  std::map<Signature, std::uint32_t> symbols;
  for (const Call& call : summary.calls) {
    Signature signature = summary.signature_of(call);
    if (!calls.is_mpi && signature.library != Library::kNccl) {
      continue;
    }
    // Tags often carry the step number, and these sizes follow the data.
    signature.tag = 0;
    signature.split = kNoIndex;
    const bool is_exchange = signature.uneven || is_point_to_point(signature.function);
    signature.bytes = is_exchange ? kUnknown : signature.bytes;
    const auto [symbol, is_new] = symbols.try_emplace(signature, symbols.size());
    if (is_new) {
      calls.symbols.push_back(signature);
    }
    const CallSpan* span = calls.is_mpi ? summary.span_of(call) : nullptr;
    // A layer of experts waits for the GPU too, to learn the sizes of its exchange.
    const bool follows_sync = !calls.is_mpi && !is_exchange &&
                              signature.function != Function::kAllToAll && !calls.beats.empty() &&
                              host.syncs_between(calls.beats.back().entered, call.time);
    calls.beats.push_back({symbol->second, call.time,
                           std::max(call.time + 1, span ? span->interval.end : call.time),
                           follows_sync});
  }
  return calls;
}

/// Graphs are told apart by their size.
std::vector<Beat> beats_of_graphs(const HostCalls& host) {
  std::vector<Beat> beats;
  for (const HostLaunch& launch : host.launches) {
    if (launch.is_graph) {
      beats.push_back({launch.records, launch.time, launch.time + 1,
                       beats.empty() || host.syncs_between(beats.back().entered, launch.time)});
    }
  }
  return beats;
}

/// From the first launch of a graph on, since what precedes it is set-up.
bool graphs_hold_most_work(const HostCalls& host) {
  std::int64_t in_graphs = 0;
  std::int64_t outside = 0;
  for (const HostLaunch& launch : host.launches) {
    // A graph that was recorded whole has one record.
    in_graphs += !launch.is_graph ? 0 : launch.records > 1 ? launch.records : kKernelsInGraph;
    outside += !launch.is_graph && in_graphs > 0 ? 1 : 0;
  }
  return in_graphs > outside;
}

/// How many launches make a step; 0 if that cannot be told. It is more than one where different
/// graphs take turns with no wait between them, as the pieces of a model do.
std::size_t graphs_in_step(const std::vector<Beat>& beats) {
  std::size_t bursts = 0;  // Launches with no wait between them.
  std::size_t mixed_bursts = 0;
  bool is_mixed = false;
  for (std::size_t i = 0; i < beats.size(); ++i) {
    if (beats[i].follows_sync) {
      ++bursts;
      is_mixed = false;
    } else if (beats[i].symbol != beats[i - 1].symbol && !std::exchange(is_mixed, true)) {
      ++mixed_bursts;
    }
  }
  if (2 * mixed_bursts <= bursts) {
    return 1;
  }
  const std::size_t period = find_pattern(beats, std::nullopt).period;
  return period == 1 && bursts >= kFewestGraphLaunches ? 0 : period;
}

/// Goes on in the phase of the window before, if this one reaches back to it.
Occurrences resume_pattern(const std::vector<Beat>& beats, std::size_t period,
                           const RankSlice& slice) {
  const auto resumed = std::ranges::lower_bound(beats, slice.counted_call, {}, &Beat::entered);
  const bool resumes = beats.end() - resumed >= static_cast<std::ptrdiff_t>(period) &&
                       resumed->entered == slice.counted_call;
  return resumes ? follow_pattern(beats, resumed - beats.begin(), period)
                 : find_pattern(beats, period);
}

/// An iteration ends with the last beat of an occurrence, and starts where the one before ended.
std::vector<HostIteration> iterations_ending_with(const Occurrences& found,
                                                  const std::vector<Beat>& beats,
                                                  const RankSummary& summary) {
  std::vector<HostIteration> all;
  std::vector<Nanos> leads;  // From an iteration's start to its first beat.
  for (std::size_t i = 0; i < found.firsts.size(); ++i) {
    const std::span own = std::span(beats).subspan(found.firsts[i], found.period);
    const LocalTime start = all.empty() ? own.front().entered : all.back().interval.end;
    LocalTime end = std::ranges::max(own, {}, &Beat::done).done;
    // A request can stay in flight for many steps.
    if (i + 2 < found.firsts.size() && end > beats[found.firsts[i + 2]].entered) {
      end = own.back().entered + 1;
    }
    if (!all.empty()) {
      leads.push_back(std::max<Nanos>(0, own.front().entered - start));
    }
    if (start < end) {
      all.push_back({.interval = {start, end}, .first_call = own.front().entered});
    }
  }
  if (!all.empty()) {
    // Nothing marks where the first one began, so it gets the lead of the others.
    const LocalTime earliest = found.firsts[0] > 0 ? beats[found.firsts[0] - 1].done
                                                   : summary.extent.value_or(LocalInterval{}).start;
    LocalTime& start = all.front().interval.start;
    start = std::min(start, std::max(earliest, start - median(leads).value_or(0)));
  }
  return all;
}

/// False, with no change, if the cadence is a new one and a tenth of its repeats take no time. The
/// layers within one launch of a graph are such repeats.
bool adopt(const Cadence& cadence, const Occurrences& found, const std::vector<Beat>& beats,
           bool is_known, RankSummary& summary) {
  std::vector<HostIteration> iterations = iterations_ending_with(found, beats, summary);
  if (!is_known && (iterations.empty() || 10 * iterations.size() < 9 * found.firsts.size())) {
    return false;
  }
  summary.cadence = cadence;
  summary.iterations = std::move(iterations);
  summary.iteration_source = cadence.kind == Cadence::Kind::kGraphs   ? kByGraphs
                             : cadence.kind == Cadence::Kind::kPeriod ? kByPeriod
                                                                      : kByAnchor;
  cut_at_captures(summary);
  return true;
}

bool follow_graphs(RankSummary& summary, const HostCalls& host,
                   const std::optional<Cadence>& known) {
  std::vector<Beat> beats = beats_of_graphs(host);
  // Sample mode records no launches between its captures.
  if (!known && (beats.size() < kFewestGraphLaunches || !graphs_hold_most_work(host) ||
                 summary.full_capture != summary.any_capture)) {
    return false;
  }
  const std::size_t period = known ? known->period : graphs_in_step(beats);
  Occurrences found{period};
  if (period == 1) {
    found.firsts.resize(beats.size());
    std::iota(found.firsts.begin(), found.firsts.end(), 0);
  } else if (period > 1) {
    found = resume_pattern(beats, period, summary.slice);
  }
  return adopt({Cadence::Kind::kGraphs, period}, found, beats, known.has_value(), summary);
}

std::vector<Nanos> computation_of(const CallBeats& calls, const RankSummary& summary,
                                  const HostCalls& host) {
  return computation_before(calls.beats, host.mpi, summary.extent.value_or(LocalInterval{}).start);
}

bool is_bucket(const Signature& signature) {
  return !is_point_to_point(signature.function) && signature.bytes >= kSmallestBucketBytes;
}

/// Whether a third or more of the `exact` repeats follow no computation. Such exchanges are parts
/// of a step, as those with each neighbour are, even if every step has as many.
bool repeats_within_steps(const Occurrences& exact, const Occurrences& anchored) {
  return 2 * exact.firsts.size() * exact.equal_parts >= 3 * anchored.firsts.size();
}

/// Whether the anchor's steps are better than the `exact` repeats of the calls.
bool beats_pattern(const Occurrences& anchored, const Signature& anchor, const Occurrences& exact,
                   const CallBeats& calls) {
  if (is_bucket(anchor) || !exact.is_unbroken()) {
    return !is_bucket(anchor);
  }
  const bool has_bucket =
      std::ranges::any_of(std::span(calls.beats).subspan(exact.firsts[0], exact.period),
                          [&](const Beat& beat) { return is_bucket(calls.symbols[beat.symbol]); });
  const bool is_exchange = is_point_to_point(anchor.function);
  const double most = is_exchange ? kMostExchangesInStep : kMostCollectivesInStep;
  const bool repeat_holds_steps =
      !exact.parts_overlap &&
      static_cast<double>(anchored.firsts.size()) > most * static_cast<double>(exact.firsts.size());
  return !has_bucket &&
         (repeat_holds_steps || (is_exchange && repeats_within_steps(exact, anchored)));
}

/// A periodic stall shows as a rhythm only on some ranks. If the anchor's steps are the equal parts
/// of the `exact` repeats, those are taken, so that all ranks end a step with the same call.
bool adopt_parts(const Occurrences& exact, const Occurrences& anchored,
                 const std::vector<Beat>& beats, RankSummary& summary) {
  const std::size_t period = exact.period / exact.equal_parts;
  if (exact.equal_parts == 1 || !exact.is_unbroken() || period == 1) {
    return false;
  }
  const Occurrences parts = find_pattern(beats, period);
  return std::abs(std::ssize(parts.firsts) - std::ssize(anchored.firsts)) <= 1 &&
         adopt({Cadence::Kind::kPeriod, period}, parts, beats, false, summary);
}

void search_calls(RankSummary& summary, const HostCalls& host) {
  const CallBeats calls = beats_of_calls(summary, host);
  const Occurrences exact = find_pattern(calls.beats, std::nullopt);
  if (calls.is_mpi) {
    const std::vector<Nanos> computation = computation_of(calls, summary, host);
    std::vector<bool> is_collective;
    for (const Signature& signature : calls.symbols) {
      is_collective.push_back(!is_point_to_point(signature.function));
    }
    if (const std::optional<Anchor> anchor = find_anchor(calls.beats, computation, is_collective)) {
      const Signature& call = calls.symbols[anchor->symbol];
      const Occurrences anchored =
          without_start_up(follow_anchor(calls.beats, computation, *anchor), *anchor);
      const Cadence cadence{Cadence::Kind::kAnchor, anchor->usual_beats, call,
                            anchor->least_computation_ns};
      if (beats_pattern(anchored, call, exact, calls) &&
          (adopt_parts(exact, anchored, calls.beats, summary) ||
           adopt(cadence, anchored, calls.beats, false, summary))) {
        return;
      }
    }
  }
  adopt({Cadence::Kind::kPeriod, exact.period}, exact, calls.beats, false, summary);
}

void follow_calls(RankSummary& summary, const HostCalls& host, const Cadence& known) {
  const CallBeats calls = beats_of_calls(summary, host);
  if (known.kind == Cadence::Kind::kPeriod) {
    adopt(known, resume_pattern(calls.beats, known.period, summary.slice), calls.beats, true,
          summary);
    return;
  }
  const auto symbol = static_cast<std::uint32_t>(std::ranges::find(calls.symbols, known.anchor) -
                                                 calls.symbols.begin());
  const Anchor anchor{symbol, known.least_computation_ns, known.period};
  const Occurrences found =
      follow_anchor(calls.beats, computation_of(calls, summary, host), anchor);
  const bool is_from_start = summary.extent && summary.slice.read.start < summary.extent->start;
  adopt(known, is_from_start ? without_start_up(found, anchor) : found, calls.beats, true, summary);
}

/// Within a factor of 1.5.
bool last_alike(const Repeats& a, const Repeats& b) {
  return 2 * std::max(a.mean_ns, b.mean_ns) <= 3 * std::min(a.mean_ns, b.mean_ns);
}

}  // namespace

void find_iterations_by_cadence(RankSummary& summary, const HostCalls& host,
                                const std::optional<Cadence>& known) {
  if (!known) {
    if (!follow_graphs(summary, host, known)) {
      search_calls(summary, host);
    }
  } else if (known->kind == Cadence::Kind::kGraphs) {
    follow_graphs(summary, host, known);
  } else if (known->kind != Cadence::Kind::kNone) {
    follow_calls(summary, host, *known);
  }
}

void borrow_iterations(RankSummary& summary, std::span<const LocalInterval> intervals) {
  summary.iterations.clear();
  for (std::int32_t place = 0; place < std::ssize(intervals); ++place) {
    if (summary.extent && intersection(*summary.extent, intervals[place]).length() > 0) {
      summary.iterations.push_back({.interval = intervals[place], .lenders_place = place});
    }
  }
}

bool is_by_cadence(std::string_view source) {
  return source == kByGraphs || source == kByPeriod || source == kByAnchor;
}

Repeats repeats_of(const RankSummary& summary) {
  const std::vector<HostIteration>& all = summary.iterations;
  Repeats repeats{summary.cadence.kind, all.size()};
  repeats.mean_ns =
      all.empty() ? 0 : (all.back().interval.end - all.front().interval.start) / std::ssize(all);
  const BusyInterval& totals = summary.rows.front().totals;
  const Nanos length_ns = summary.rows.front().from_mpi
                              ? totals.interval.length()
                              : summary.extent.value_or(LocalInterval{}).length();
  if (length_ns > 0 && totals.busy.mpi_ns != kUnknown) {
    repeats.busy_share =
        1 - static_cast<double>(totals.busy.mpi_ns) / static_cast<double>(length_ns);
  }
  return repeats;
}

bool are_steps(const std::vector<Repeats>& ranks) {
  std::vector<Repeats> found = ranks;
  std::erase_if(found, [](const Repeats& rank) { return rank.count == 0; });
  return found.empty() || last_alike(std::ranges::min(found, {}, &Repeats::mean_ns),
                                     std::ranges::max(found, {}, &Repeats::mean_ns));
}

std::optional<std::size_t> find_lender(const std::vector<Repeats>& ranks) {
  const auto is_marked = [](const Repeats& rank) {
    return rank.count > 0 && rank.kind == Cadence::Kind::kNone;
  };
  if (ranks.size() < 2 || std::ranges::any_of(ranks, is_marked) ||
      std::ranges::count(ranks, Cadence::Kind::kAnchor, &Repeats::kind) == 0) {
    return std::nullopt;
  }
  const auto busiest = std::ranges::max_element(
      ranks, {}, [](const Repeats& rank) { return std::pair(rank.count > 0, rank.busy_share); });
  double balance = 0;
  for (const Repeats& rank : ranks) {
    balance += last_alike(rank, *busiest) ? rank.busy_share : -rank.busy_share;
  }
  return balance > 0 ? std::optional<std::size_t>(busiest - ranks.begin()) : std::nullopt;
}

}  // namespace dprof::analysis
