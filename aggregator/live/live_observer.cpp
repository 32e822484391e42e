// Watches one job: its size, its progress, and how it is doing for whoever asks.
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "aggregator/live/iteration_count.h"
#include "aggregator/live/options.h"
#include "aggregator/live/pace.h"
#include "aggregator/live/prometheus.h"
#include "aggregator/live/shard_watch.h"
#include "aggregator/live/size_limit.h"
#include "aggregator/live/status.h"
#include "analysis/analyse.h"
#include "analysis/iterations/wanted.h"
#include "analysis/progress/watch.h"
#include "trace/errors.h"

namespace dprof::aggregator {
namespace {

namespace fs = std::filesystem;

/// Short enough that a new fault soon stands out, long enough to tell it from jitter.
constexpr Nanos kStatusWindow = 3 * kSecond;
constexpr Nanos kStepsInStatusWindow = 8;
constexpr Nanos kAnyAge = INT64_MAX;
constexpr std::size_t kEventsPerRank = 20'000;
/// Fewer, since the first shard gathers those of all.
constexpr std::size_t kEventsPerRankOfShard = 2'000;
constexpr std::size_t kMostEvents = 2'000'000;
constexpr std::size_t kFollowedBlocks = 100'000;
constexpr std::size_t kFollowedProbes = 2'000;

/// Keeps the same last stretch of every process: at most `length`, and less if the ranks' events in
/// it are too many to analyse.
Run last_stretch(Run run, Nanos length, std::size_t events_per_rank = kEventsPerRank) {
  std::map<std::string, LocalTime> now;
  std::vector<std::pair<Nanos, std::size_t>> events_by_age;
  for (const Process& process : run.processes) {
    if (const auto extent = process.extent()) {
      LocalTime& latest = now.try_emplace(process.clock, extent->end).first->second;
      latest = std::max(latest, extent->end);
    }
  }
  for (const Process& process : run.processes) {
    for (const auto& block : process.blocks) {
      events_by_age.emplace_back(now[process.clock] - block->last(),
                                 process.rank ? block->events() : 0);
    }
  }
  std::sort(events_by_age.begin(), events_by_age.end());
  const std::size_t budget = std::min(kMostEvents, events_per_rank * run.ranks().size());
  std::size_t events = 0;
  for (const auto& [age, count] : events_by_age) {
    events += count;
    // Ranks deliver at different moments, so a shorter stretch would leave some of them out.
    if (events > budget && age > kSecond) {
      length = std::min(length, age);
      break;
    }
  }
  for (Process& process : run.processes) {
    std::erase_if(process.blocks,
                  [&](const auto& block) { return now[process.clock] - block->last() > length; });
  }
  return run;
}

/// From the start of the first rank to the first of its events in `stretch`; at least 1 ns.
Nanos time_before(const Run& stretch) {
  for (const Process& process : stretch.processes) {
    if (const auto extent = process.extent(); extent && !process.facts.workers.empty()) {
      return std::max<Nanos>(1, extent->start - process.facts.workers.back().time);
    }
  }
  return 1;
}

std::string state_of(const Run& run, Rank rank, const std::vector<ProcessId>& connected) {
  bool all_ended = true;
  for (const Process* process : run.processes_of(rank)) {
    if (!process->ending && std::binary_search(connected.begin(), connected.end(), process->id)) {
      return "running";
    }
    all_ended = all_ended && process->ending;
  }
  return all_ended ? "ended" : "lost";
}

bool is_of_the_present(const fs::path& segment) {
  return !is_history_file(segment) && !is_eviction_record(segment);
}

analysis::Options analysis_options_of(const LiveOptions& live) {
  analysis::Options options;
  options.iteration_range = live.iteration_range;
  options.hang_timeout_ns = live.hang_timeout_ns;
  options.threads = 1;
  return options;
}

class LiveObserver : public JobObserver {
 public:
  LiveObserver(const fs::path& directory, const LiveOptions& live,
               std::shared_ptr<MetricsServer> metrics)
      : run_label_(fs::weakly_canonical(directory).filename()),
        options_(analysis_options_of(live)),
        limit_(directory, live.max_bytes, options_),
        follower_({directory}, {is_of_the_present, kFollowedBlocks, kFollowedProbes}),
        metrics_(std::move(metrics)) {
    // Nothing can have hung yet, and a job's start is when its ranks send most.
    hang_pace_.postpone(analysis::hang_timeout(options_, std::nullopt));
  }

  ~LiveObserver() override {
    if (metrics_) {
      metrics_->withdraw(run_label_);
    }
  }

  std::size_t segment_bytes() const override { return limit_.segment_bytes(); }

  JobActions update(const JobState& state) override {
    JobActions actions{.notices = limit_.enforce(state, !stuck_.empty())};
    if (metrics_ && !metrics_->problem().empty()) {
      actions.notices.push_back(std::exchange(metrics_, nullptr)->problem());
    }
    if (state.has_ended) {
      return actions;
    }
    shards_.add(state.standstills);
    if (hang_pace_.is_due()) {
      hang_pace_.run([&] { watch_for_hangs(state, actions); });
    }
    Pace& pace = state.status_requested ? top_pace_ : metrics_pace_;
    if ((state.status_requested || metrics_) && pace.is_due()) {
      pace.run([&] { refresh_status(state); });
      actions.status = status_to_json(status_);
    }
    return actions;
  }

 private:
  void watch_for_hangs(const JobState& state, JobActions& actions) {
    const bool was_stuck = !stuck_.empty();
    const Run run = state.is_shard ? all_shards_at_standstill(state, actions)
                                   : last_stretch(follower_.snapshot(), kAnyAge);
    stuck_ = run.ranks().empty() ? std::vector<analysis::Finding>()
                                 : analysis::check_progress(run, options_);
    for (const analysis::Finding& finding : stuck_) {
      if (announced_.emplace(finding.kind, finding.ranks).second) {
        actions.notices.push_back(finding.kind + ": " + finding.message);
      }
    }
    if (was_stuck && stuck_.empty()) {
      announced_.clear();
    }
  }

  /// Empty, except on the first shard once every shard has told it of a standstill.
  Run all_shards_at_standstill(const JobState& state, JobActions& actions) {
    Run run = last_stretch(follower_.snapshot(), kAnyAge, kEventsPerRankOfShard);
    if (!stands_still(run, analysis::hang_timeout(options_, std::nullopt) / 2)) {
      return {};
    }
    if (!state.is_first_shard) {
      actions.standstill = pack_standstill(run);
      return {};
    }
    return shards_.join(std::move(run)).value_or(Run{});
  }

  /// Widens the window until it holds enough iterations, or all that there is.
  std::optional<analysis::Result> analyse_recent(const Run& run,
                                                 const analysis::Options& options) const {
    std::optional<analysis::Result> result;
    const Nanos usual = std::max(kStatusWindow, kStepsInStatusWindow * status_.step_ns.value_or(0));
    for (const Nanos length : {usual, kAnyAge}) {
      try {
        result = analysis::analyse(last_stretch(run, length), options).result;
      } catch (const UsageError&) {
        continue;  // The range that --iteration names has not come yet.
      } catch (const InputError&) {
        continue;  // Nor has any rank.
      }
      if (result->median_iteration_ns && (result->typical.comm_ns || !status_.ranks.empty())) {
        break;
      }
    }
    return result;
  }

  /// Numbers the status's iterations over the whole run. What has passed since the last status is
  /// read now, unless it is too much.
  void count_iterations(const Run& run, const analysis::Result& recent) {
    for (const analysis::History& history : limit_.histories()) {
      if (history.attempt == run.attempt && history.next.iteration > 0 &&
          history.iteration_source == recent.iteration_source) {
        count_.follow(history.next.iteration, history.counted_until);
      }
    }
    if (!count_.is_continued_by(recent)) {
      const Run stretch = last_stretch(run, kAnyAge, kMostEvents);
      const bool is_whole = stretch.event_count() == run.event_count() && !limit_.has_evicted();
      analysis::Options options = options_;
      options.diagnose = false;
      count_.add(analysis::analyse(stretch, options).result, is_whole ? 0 : time_before(stretch));
    }
    count_.add(recent, 1);
    status_.first_iteration = count_.name(recent.iterations.size() - 1);
    status_.last_iteration = count_.name(0);
  }

  void refresh_status(const JobState& state) {
    const Run run = follower_.snapshot();
    std::optional<analysis::Result> recent = analyse_recent(run, options_);
    const bool lacks_marker = !recent && !options_.iteration_range.empty();
    if (lacks_marker) {
      analysis::Options options = options_;
      options.iteration_range = analysis::kNoIterations;
      recent = analyse_recent(run, options);
    }
    if (recent) {
      // The hang watch looks further back than the status does.
      std::erase_if(recent->findings, [](const analysis::Finding& finding) {
        return finding.kind == "hang" || finding.kind == "stall" || finding.kind == "mismatch";
      });
      recent->findings.insert(recent->findings.begin(), stuck_.begin(), stuck_.end());
      status_ = summarise_status(*recent, status_);
      if (lacks_marker) {
        status_.iteration_problem =
            "--iteration '" + options_.iteration_range + "' matches no range or call so far";
      } else if (!recent->iterations.empty() && !names_count_steps(*recent)) {
        count_iterations(run, *recent);
      }
    }
    status_.name = run.name;
    status_.stored_bytes = limit_.stored_bytes();
    status_.is_shard = state.is_shard;
    for (RankStatus& rank : status_.ranks) {
      rank.state = state_of(run, Rank{rank.rank}, state.connected);
    }
    if (metrics_) {
      metrics_->publish(run_label_, status_);
    }
  }

  std::string run_label_;
  analysis::Options options_;
  SizeLimit limit_;
  RunFollower follower_;
  std::shared_ptr<MetricsServer> metrics_;
  Pace hang_pace_{std::chrono::milliseconds(900), 40};
  Pace metrics_pace_{std::chrono::milliseconds(1900), 20};
  Pace top_pace_{std::chrono::milliseconds(400), 2};
  OtherShards shards_;
  std::vector<analysis::Finding> stuck_;
  std::set<std::pair<std::string, std::vector<Rank>>> announced_;
  JobStatus status_;
  IterationCount count_;
};

/// A job's settings come from a peer, so a bad one is ignored rather than trusted or fatal.
LiveOptions options_for_job(const LiveOptions& own, const LiveSettings& settings) {
  LiveOptions options = own;
  try {
    const LiveOptions asked = LiveOptions::parse(settings);
    if (asked.max_bytes) {
      options.max_bytes = std::min(*asked.max_bytes, own.max_bytes.value_or(INT64_MAX));
    }
    options.hang_timeout_ns = asked.hang_timeout_ns ? asked.hang_timeout_ns : own.hang_timeout_ns;
    options.iteration_range =
        asked.iteration_range.empty() ? own.iteration_range : asked.iteration_range;
  } catch (const UsageError&) {
    return own;
  }
  return options;
}

/// So that a report finds the iterations and hangs that were found live.
void store_settings(const fs::path& directory, LiveSettings settings, const LiveSettings& own) {
  settings.insert(own.begin(), own.end());
  if (!settings.contains("iteration") && !settings.contains("hang-timeout")) {
    return;
  }
  Manifest manifest = read_manifest(directory);
  manifest.settings = std::move(settings);
  write_manifest(directory, manifest);
}

}  // namespace

ObserverFactory live_observers(const LiveSettings& own) {
  // A thread's own heap keeps what an analysis has freed at its top, even through malloc_trim.
  mallopt(M_ARENA_MAX, 1);
  const LiveOptions options = LiveOptions::parse(own);
  const auto metrics =
      options.prometheus ? std::make_shared<MetricsServer>(*options.prometheus) : nullptr;
  return [own, options, metrics](const fs::path& directory, const transport::Job& job) {
    store_settings(directory, job.settings, own);
    return std::make_unique<LiveObserver>(directory, options_for_job(options, job.settings),
                                          metrics);
  };
}

}  // namespace dprof::aggregator
