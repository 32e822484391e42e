#include "collector/host/counter_sampler.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "collector/host/counter_source.h"
#include "collector/host/system.h"
#include "trace/errors.h"
#include "transport/socket.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

constexpr std::chrono::milliseconds kWaitForFirstReading{50};
constexpr std::chrono::milliseconds kWaitForLastReading{500};
constexpr unsigned kThoroughEvery = 10;

/// Stretches a source's period until its readings take no more than their share of a core.
class ReadingPeriod {
 public:
  ReadingPeriod(Nanos period_ns, double share_of_core)
      : period_ns_(period_ns), share_(share_of_core) {}

  std::chrono::nanoseconds next_pause() {
    const Nanos cpu_ns = thread_cpu_time();
    // A running mean, so that a thorough reading does not leave a gap behind it.
    mean_cost_ns_ += (static_cast<double>(cpu_ns - cpu_ns_) - mean_cost_ns_) / kThoroughEvery;
    cpu_ns_ = cpu_ns;
    return std::chrono::nanoseconds(
        std::max(period_ns_, static_cast<Nanos>(mean_cost_ns_ / share_)));
  }

 private:
  Nanos period_ns_;
  double share_;
  Nanos cpu_ns_ = thread_cpu_time();
  double mean_cost_ns_ = 0;
};

GpuChoice listed_gpus(std::string_view text) {
  const std::vector<std::string_view> items = split(text, ',');
  return {.all = false, .listed = {items.begin(), items.end()}};
}

}  // namespace

GpuChoice GpuChoice::parse(std::string_view text) {
  if (text == "all" || text == "none") {
    return {.all = text == "all"};
  }
  if (text == "cuda-visible") {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return visible == nullptr ? GpuChoice{} : listed_gpus(visible);
  }
  GpuChoice choice = listed_gpus(text);
  const auto names_a_gpu = [](const std::string& item) {
    return item.starts_with("GPU-") || parse_unsigned(item);
  };
  if (choice.none() || !std::ranges::all_of(choice.listed, names_a_gpu)) {
    throw UsageError(
        fmt::format("--gpu-metrics-devices: '{}' names no GPUs; give all, cuda-visible, none or a "
                    "list like 0,2",
                    text));
  }
  return choice;
}

bool GpuChoice::contains(unsigned index, std::string_view uuid) const {
  return all || std::ranges::any_of(listed, [&](const std::string& item) {
           return parse_unsigned(item) == index || uuid.starts_with(item);
         });
}

/// Shared with the sources' threads, which outlive the sampler if a driver hangs.
struct CounterSampler::State {
  std::mutex mutex;
  std::condition_variable changed;
  Batch rows;
  bool stopping = false;
  std::map<std::string_view, bool> running;  ///< By name: whether it has its first reading.

  void publish(Batch& more) {
    if (!more.empty()) {
      const std::lock_guard lock(mutex);
      rows.append(more);
      more.clear_rows();
    }
  }

  /// Returns whether the sampler is stopping.
  bool pause(std::chrono::nanoseconds length) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, length, [&] { return stopping; });
  }

  void update(const std::function<void()>& change) {
    const std::lock_guard lock(mutex);
    change();
    changed.notify_all();
  }

  void sample(const CounterSourceKind& kind, const CounterOptions& options) {
    CounterLog log;
    try {
      const std::unique_ptr<CounterSource> source = kind.open(options);
      const auto read = [&](bool thorough, bool last) {
        source->read(log, thorough);
        log.commit(transport::local_now(), last);
        publish(log.rows());
      };
      log.rows().add_source(kind.name, true);
      read(true, false);
      update([&] { running[kind.name] = true; });
      ReadingPeriod pace(std::max(options.period_ns, kind.shortest_period), kind.share_of_core);
      for (unsigned count = 1; !pause(pace.next_pause()); ++count) {
        read(count % kThoroughEvery == 0, false);
      }
      // The traffic first, in case the thorough reading takes too long to be waited for.
      read(false, true);
      read(true, true);
    } catch (const Unavailable& absence) {
      log.rows().add_source(kind.name, false, absence.with_remedy());
    } catch (const std::exception& error) {
      log.rows().add_source(kind.name, false, error.what());
    }
    publish(log.rows());
    update([&] { running.erase(kind.name); });
  }

  void stop() {
    std::unique_lock lock(mutex);
    if (std::exchange(stopping, true)) {
      return;
    }
    changed.notify_all();
    changed.wait_for(lock, kWaitForLastReading, [&] { return running.empty(); });
    for (const auto& [source, has_read] : running) {
      if (has_read) {
        rows.add_quality("counter_reads_failed", 1);
      } else {
        rows.add_source(source, false, "its driver had not answered when the job ended");
      }
    }
  }
};

CounterSampler::CounterSampler(const CounterOptions& options) : state_(std::make_shared<State>()) {
  std::unique_lock lock(state_->mutex);
  for (const CounterSourceKind& kind : counter_source_kinds()) {
    if (kind.is_nic ? !options.nics : options.gpus.none()) {
      state_->rows.add_source(
          kind.name, false,
          kind.is_nic ? "turned off by --nic-metrics" : "turned off by --gpu-metrics-devices");
      continue;
    }
    try {
      transport::start_quiet_thread([state = state_, &kind, options] {
        state->sample(kind, options);
      }).detach();
      state_->running[kind.name] = false;
    } catch (const std::system_error& error) {
      state_->rows.add_source(kind.name, false, fmt::format("no thread: {}", error.what()));
    }
  }
  state_->changed.wait_for(lock, kWaitForFirstReading, [&] {
    return std::ranges::all_of(counter_source_kinds(), [&](const CounterSourceKind& kind) {
      const auto source = state_->running.find(kind.name);
      return !kind.is_nic || source == state_->running.end() || source->second;
    });
  });
}

CounterSampler::~CounterSampler() {
  state_->stop();
}

void CounterSampler::poll(Batch& batch) {
  const std::lock_guard lock(state_->mutex);
  if (!state_->rows.empty()) {
    batch.append(state_->rows);
    state_->rows.clear_rows();
  }
}

void CounterSampler::finish(Batch& batch) {
  state_->stop();
  poll(batch);
}

}  // namespace dprof::collector
