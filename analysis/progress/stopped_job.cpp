#include "analysis/progress/stopped_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "analysis/host/purpose.h"
#include "analysis/iterations/marker.h"
#include "analysis/model/reason.h"
#include "analysis/model/wording.h"
#include "analysis/progress/recorded_hang.h"
#include "analysis/progress/stacks.h"
#include "analysis/progress/stalls.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

/// Fewer do not show how long an iteration takes.
constexpr int kFewestIterations = 3;
constexpr std::size_t kMostPlacesShown = 6;

bool is_serving_step(const std::string& name) {
  return framework_stem(name) && !is_xla_execution(name);
}

/// The call that it entered last, if that never finished.
const Call* unfinished_call(const RankSummary& rank) {
  if (rank.calls.empty() || rank.span_of(rank.calls.back()) != nullptr) {
    return nullptr;
  }
  const Call& call = rank.calls.back();
  // The end of a kernel shows only where kernels are recorded.
  const bool end_would_show =
      runs_on_host(rank.signature_of(call).library) ||
      (!rank.spans.empty() && length_within(rank.full_capture, {call.time, call.time + 1}) > 0);
  return end_would_show ? &call : nullptr;
}

std::optional<Place> python_place(const Run& run, Rank rank) {
  for (const Process* process : run.processes_of(rank)) {
    if (std::optional<Place> place = last_place(*process)) {
      return place;
    }
  }
  return std::nullopt;
}

/// Equal for ranks that are stuck in the same way.
std::string place_key(const Run& run, const RankSummary& rank) {
  if (const std::optional<Place> place = python_place(run, rank.rank)) {
    return name_place(place->where);
  }
  return rank.last_seen.open.empty() ? "" : stem_of(rank.last_seen.open.back().name);
}

/// Those that wait in no call while others do, or else the few that are not where most are.
std::vector<RankIndex> odd_ones_out(const Run& run, const Job& job) {
  std::vector<RankIndex> outside_calls;
  std::map<std::string, std::vector<RankIndex>> by_place;
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    if (unfinished_call(job.ranks[index]) == nullptr) {
      outside_calls.push_back(index);
    }
    by_place[place_key(run, job.ranks[index])].push_back(index);
  }
  if (!outside_calls.empty() && outside_calls.size() < job.ranks.size()) {
    return outside_calls;
  }
  const auto most =
      std::ranges::max_element(by_place, {}, [](const auto& place) { return place.second.size(); });
  if (by_place.size() > 1 && 2 * most->second.size() > job.ranks.size()) {
    by_place.erase(most);
  }
  std::vector<RankIndex> others;
  for (const auto& [place, ranks] : by_place) {
    others.insert(others.end(), ranks.begin(), ranks.end());
  }
  std::ranges::sort(others);
  return others;
}

std::string place_of_rank(const Job& job, const RankSummary& rank) {
  const Call* call = unfinished_call(rank);
  return call == nullptr ? last_doing(rank)
                         : fmt::format("Rank {} waited in {} on communicator '{}'.",
                                       rank.rank.value, name_call(rank.signature_of(*call)),
                                       job.groups.at(rank.signature_of(*call).communicator).name);
}

/// For how long the rank has lived without getting anywhere. Null if it has ended well, if it was
/// not being recorded, or if it is a server with no request.
std::optional<Nanos> stopped_for(const RankSummary& rank, const LastProgress& progress) {
  const std::optional<LocalTime> until = stuck_until(rank.last_seen);
  const bool is_captured = !rank.any_capture.empty() &&
                           rank.any_capture.back().start <= progress.iteration_end &&
                           rank.any_capture.back().end == LocalTime::max();
  const bool is_idle = progress.serves && unfinished_call(rank) == nullptr &&
                       std::ranges::none_of(rank.last_seen.open, is_serving_step, &Activity::name);
  if (!until || !is_captured || is_idle || progress.iterations < kFewestIterations) {
    return std::nullopt;
  }
  return *until - std::max(progress.iteration_end, progress.work_end);
}

/// `reason::kCompile` or `reason::kCheckpoint`, or "".
std::string_view long_task_of(const Run& run, const RankSummary& rank) {
  const std::optional<Ending>& ending = rank.last_seen.ending;
  if (unfinished_call(rank) != nullptr || (ending && is_crash(*ending))) {
    return "";
  }
  const std::optional<Place> place = python_place(run, rank.rank);
  std::vector<std::string_view> purposes{place ? place->purpose : ""};
  for (const Activity& open : rank.last_seen.open) {
    purposes.push_back(stem_of(open.name) == "compile" ? reason::kCompile
                                                       : purpose_of_name(open.name));
  }
  const auto task = std::ranges::find_if(purposes, [](std::string_view purpose) {
    return purpose == reason::kCompile || purpose == reason::kCheckpoint;
  });
  return task == purposes.end() ? "" : *task;
}

}  // namespace

void LastProgress::add(const RankSummary& rank) {
  constexpr std::array<std::string_view, 4> kPhases{"data_loader", "forward", "backward",
                                                    "optimizer"};
  if (!rank.iterations.empty()) {
    iterations = std::max(iterations, static_cast<int>(rank.iterations.size()));
    serves = is_serving_step(rank.iterations.back().name);
    iteration_end = std::max(iteration_end, rank.iterations.back().interval.end);
  }
  if (!rank.calls.empty()) {
    work_end = std::max(work_end, rank.calls.back().time);
  }
  for (const RowSummary& row : rank.rows) {
    if (row.device && row.totals.busy.span_ns > 0) {
      work_end = std::max(work_end, row.totals.interval.end);
    }
  }
  if (const std::optional<Activity>& last = rank.last_seen.finished;
      last && std::ranges::count(kPhases, last->name) > 0) {
    work_end = std::max(work_end, last->interval.end);
  }
}

std::optional<Finding> find_stopped_job(const Run& run, const Job& job,
                                        const std::vector<LastProgress>& progress,
                                        Nanos timeout_ns) {
  // From the last progress of any rank, for as long as any is known to have lived.
  AlignedInterval silence{AlignedTime::min(), AlignedTime::min()};
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const std::optional<Nanos> length = stopped_for(job.ranks[index], progress[index]);
    if (!length) {
      return std::nullopt;
    }
    const AlignedTime since =
        job.aligned(index, std::max(progress[index].iteration_end, progress[index].work_end));
    if (job.fit(index).method() != clocksync::Method::kNone) {
      silence = {std::max(silence.start, since), std::max(silence.end, since + *length)};
    } else if (*length < timeout_ns) {
      return std::nullopt;
    }
  }
  // An operation that lacks a member says more, but needs a later heartbeat of that member.
  const bool any_is_in_call = std::ranges::any_of(job.ranks, unfinished_call);
  if (silence.length() < timeout_ns + (any_is_in_call ? kHeartbeatLag : 0)) {
    return std::nullopt;
  }
  const std::vector<RankIndex> odd = odd_ones_out(run, job);
  Finding finding{.kind = "hang", .ranks = rank_numbers(job, odd), .example = silence};
  finding.message =
      fmt::format("No rank has finished an iteration, or any other work, for {}. {}",
                  format_duration(silence.length()), place_of_rank(job, job.ranks[odd.front()]));
  finding.advice = fmt::format(
      "Look at what {} wait{} for, with `py-spy dump` or `gdb -p` and in the log. If the job is "
      "meant to pause for this long, raise --hang-timeout.",
      name_ranks(finding.ranks), odd.size() == 1 ? "s" : "");
  for (RankIndex index = 0; index < job.ranks.size() && finding.evidence.size() < kMostPlacesShown;
       ++index) {
    if (index != odd.front()) {
      finding.evidence.push_back(place_of_rank(job, job.ranks[index]));
    }
  }
  return finding;
}

void excuse_long_task(const Run& run, const Job& job, Finding& hang) {
  std::vector<Rank> busy;
  std::string_view task;
  bool others_are_missing = false;
  for (const RankSummary& rank : job.ranks) {
    if (std::ranges::binary_search(hang.ranks, rank.rank)) {
      const std::string_view own = long_task_of(run, rank);
      others_are_missing = others_are_missing || own.empty();
      task = own.empty() ? task : own;
      if (!own.empty()) {
        busy.push_back(rank.rank);
      }
    }
  }
  // Where no rank stands out, the others may be waiting for those.
  if (busy.empty() || (others_are_missing && hang.ranks.size() < job.ranks.size())) {
    return;
  }
  const bool compiles = task == reason::kCompile;
  hang.kind = "stall";
  hang.reason = task;
  hang.message = fmt::format("{} {} {}, so this is no hang. {}", capitalised(name_ranks(busy)),
                             busy.size() == 1 ? "is" : "are",
                             compiles ? "compiling" : "writing a checkpoint", hang.message);
  hang.advice = compiles ? "Wait for it. Keep the compiler's cache between runs, and give all "
                           "steps the same shapes so that nothing is compiled again."
                         : "Wait for it, and check the file system if it does not end. Save in the "
                           "background, or let each rank write its own part.";
  hang.ranks = std::move(busy);
}

}  // namespace dprof::analysis
