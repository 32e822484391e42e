#include "aggregator/observer_thread.h"

#include <utility>

#include "transport/socket.h"

namespace dprof::aggregator {

ObserverThread::ObserverThread(std::unique_ptr<JobObserver> observer)
    : observer_(std::move(observer)), thread_(transport::start_quiet_thread([this] { run(); })) {}

ObserverThread::~ObserverThread() {
  offer({.has_ended = true, .is_last = true});
  thread_.join();
}

void ObserverThread::offer(JobState state) {
  const std::lock_guard lock(mutex_);
  if (last_offered_) {
    return;
  }
  last_offered_ = state.is_last;
  if (pending_) {
    const auto& earlier = pending_->closed_segments;
    state.closed_segments.insert(state.closed_segments.begin(), earlier.begin(), earlier.end());
    state.standstills.insert(state.standstills.begin(), pending_->standstills.begin(),
                             pending_->standstills.end());
    state.status_requested = state.status_requested || pending_->status_requested;
  }
  pending_ = std::move(state);
  offered_.notify_one();
}

std::vector<JobActions> ObserverThread::take_actions() {
  const std::lock_guard lock(mutex_);
  return std::exchange(actions_, {});
}

bool ObserverThread::is_done() const {
  const std::lock_guard lock(mutex_);
  return is_done_;
}

void ObserverThread::run() {
  bool has_failed = false;
  std::unique_lock lock(mutex_);
  while (!is_done_) {
    offered_.wait(lock, [&] { return pending_.has_value(); });
    const JobState state = std::exchange(pending_, std::nullopt).value_or(JobState{});
    lock.unlock();
    JobActions actions;
    try {
      actions = observer_->update(state);
    } catch (const std::exception& error) {
      if (!std::exchange(has_failed, true)) {
        actions.notices.push_back(std::string("live analysis failed, but recording goes on: ") +
                                  error.what());
      }
    }
    actions.is_settled = state.has_ended;
    lock.lock();
    actions_.push_back(std::move(actions));
    is_done_ = state.is_last;
  }
}

}  // namespace dprof::aggregator
