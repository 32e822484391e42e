// Runs a job's observer off the socket thread, so that a slow one delays no chunk.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "aggregator/observer.h"

namespace dprof::aggregator {

class ObserverThread {
 public:
  explicit ObserverThread(std::unique_ptr<JobObserver> observer);
  /// Waits for the last update, which it asks for if nobody has.
  ~ObserverThread();

  /// States that the observer has not yet taken are merged.
  void offer(JobState state);
  std::vector<JobActions> take_actions();
  /// Whether the last update has returned.
  bool is_done() const;

 private:
  void run();

  std::unique_ptr<JobObserver> observer_;
  mutable std::mutex mutex_;
  std::condition_variable offered_;
  std::optional<JobState> pending_;
  std::vector<JobActions> actions_;
  bool last_offered_ = false;
  bool is_done_ = false;
  std::thread thread_;
};

}  // namespace dprof::aggregator
