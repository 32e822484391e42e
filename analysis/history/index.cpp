// A history as JSON. A key that is absent reads as its default, so later releases can add some.
#include <algorithm>

#include "analysis/history/history.h"
#include "trace/optional_json.h"

namespace dprof {

template <class Tag, class Integer>
void to_json(nlohmann::json& json, Handle<Tag, Integer> handle) {
  json = handle.value;
}

template <class Tag, class Integer>
void from_json(const nlohmann::json& json, Handle<Tag, Integer>& handle) {
  json.get_to(handle.value);
}

template <class Tag>
void to_json(nlohmann::json& json, TimePoint<Tag> time) {
  json = time.ns;
}

template <class Tag>
void from_json(const nlohmann::json& json, TimePoint<Tag>& time) {
  json.get_to(time.ns);
}

template <class Time>
void to_json(nlohmann::json& json, const Interval<Time>& interval) {
  json = nlohmann::json::array({interval.start, interval.end});
}

template <class Time>
void from_json(const nlohmann::json& json, Interval<Time>& interval) {
  json.at(0).get_to(interval.start);
  json.at(1).get_to(interval.end);
}

}  // namespace dprof

namespace dprof::analysis {

#define DPROF_STORED NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT
// clang-format off
DPROF_STORED(Where, file, line, function, module, operator_name)
DPROF_STORED(Finding, kind, ranks, cause, gain_ns, gain_pct, step_gain_ns, step_gain_pct,
             counts_slow_steps, covers_all_steps, reason, message, advice, evidence, example, where)
DPROF_STORED(FindingSum, wording, worded_for, worded_gain_ns, gain_ns, step_gains_ns,
             counts_slow_steps, iteration_count, iterations)
DPROF_STORED(BlindSpot, kind, ranks, message, is_loss)
DPROF_STORED(ClassTotal, iterations, ns)
DPROF_STORED(Judged, whole_ns, settled, steady)
DPROF_STORED(HistoryPart, iterations, interval, events, rows, rows_start, rows_end, judged, all_steps,
             findings, losses)
DPROF_STORED(Excerpt, kind, number, iterations, interest, by_clock)
DPROF_STORED(CoveredSegments, newest_by_writer, events)
DPROF_STORED(RankResume, rank, read_from, core_from, counted_until, counted_call)
DPROF_STORED(ResumePoint, iteration, ranks)
DPROF_STORED(Marker, tier, stem)
DPROF_STORED(Signature, communicator, bytes, position, peer, tag, function, library, uneven,
             recorded)
DPROF_STORED(Cadence, kind, period, anchor, least_computation_ns)
DPROF_STORED(Repeats, kind, count, mean_ns, busy_share)
DPROF_STORED(RankSurvey, marker, cadence, repeats, events_per_iteration, devices, uses_nccl,
             uses_mpi)
DPROF_STORED(EarlierSurvey, ranks, lender)
DPROF_STORED(History, attempt, clock, iteration_range, iteration_source, is_complete, parts,
             before_last, next, counted_until, survey, excerpts, excerpts_made, evicted_until, covered)
// clang-format on

std::string to_index(const History& history) {
  return nlohmann::json(history).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<History> histories_of(const std::vector<StoredHistory>& stored,
                                  std::vector<std::string>& warnings) {
  std::vector<History> histories;
  for (const StoredHistory& each : stored) {
    try {
      histories.push_back(nlohmann::json::parse(each.index).get<History>());
      histories.back().files = HistoryFiles(each.rows);
    } catch (const nlohmann::json::exception&) {
      warnings.push_back("the index of " + each.rows.string() +
                         " is damaged, so evicted iterations are missing");
    }
  }
  std::ranges::stable_sort(histories, {}, &History::attempt);
  return histories;
}

}  // namespace dprof::analysis
