#include "report/web/followed_run.h"

#include <algorithm>

#include "analysis/history/past.h"

namespace dprof::report {
namespace {

/// The viewer may share a host with the job, so it rests this many times as long as it worked.
constexpr int kRestFactor = 3;
/// A live process writes a heartbeat every second.
constexpr std::chrono::seconds kSilence{5};

std::size_t ended_processes(const Run& run) {
  return std::ranges::count_if(run.processes,
                               [](const Process& process) { return process.ending.has_value(); });
}

bool has_unfinished_rank(const Run& run) {
  return std::ranges::any_of(run.processes, [](const Process& process) {
    return process.role == ProcessRole::kRank && !process.ending;
  });
}

}  // namespace

FollowedRun::FollowedRun(std::shared_ptr<const AnalysedRun> first, analysis::Options options,
                         std::unique_ptr<RunFollower> follower)
    : options_(std::move(options)), state_{std::move(first)}, follower_(std::move(follower)) {}

FollowedRun::State FollowedRun::state() const {
  const std::lock_guard lock(state_mutex_);
  return state_;
}

void FollowedRun::refresh() {
  const std::unique_lock turn(refresh_mutex_, std::try_to_lock);
  const Clock::time_point start = Clock::now();
  if (!turn || !follower_ || start < next_look_) {
    return;
  }
  State next = state();
  next.trouble.clear();
  try {
    Run run = follower_->snapshot();
    const Run& known = next.analysed->run();
    if (run.event_count() != known.event_count() + known.unread_events ||
        ended_processes(run) != ended_processes(known)) {
      // While its job runs, a long run is followed by its newest events and its history.
      analysis::Options options = options_;
      options.is_quick = has_unfinished_rank(run);
      next.analysed = AnalysedRun::analyse(
          std::make_shared<const Run>(options.is_quick ? analysis::newest_part_of(std::move(run))
                                                       : std::move(run)),
          options);
      ++next.generation;
      last_growth_ = Clock::now();
    }
  } catch (const std::runtime_error& error) {
    next.trouble = error.what();
  }
  const Clock::time_point end = Clock::now();
  next.growing = has_unfinished_rank(next.analysed->run()) && end < last_growth_ + kSilence;
  next_look_ = end + kRestFactor * (end - start);
  const std::lock_guard lock(state_mutex_);
  state_ = std::move(next);
}

}  // namespace dprof::report
