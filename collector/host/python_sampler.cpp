#include "collector/host/python_sampler.h"

#include <random>
#include <utility>

#include "collector/host/python_stack.h"
#include "collector/host/thread_watch.h"
#include "collector/host/unavailable.h"
#include "transport/socket.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

constexpr std::string_view kPythonStacks = "python_stacks";
/// A thread that has stood still for longer than this gets only one sample in that time, so that a
/// hang does not fill the run.
constexpr Nanos kStandstillNs = 250 * kMillisecond;

struct TakenSample {
  LocalTime time;
  ThreadId thread = 0;
  std::string stack;
  ThreadActivity activity = ThreadActivity::kRunning;
};

std::optional<TakenSample> take_sample(pid_t pid, PythonStackReader& reader,
                                       const ring::PythonThreads& threads) {
  for (const ring::PythonThread& thread : {threads.back(), threads.front()}) {
    const auto activity =
        thread.state != 0 ? read_thread_activity(pid, static_cast<pid_t>(thread.id)) : std::nullopt;
    const LocalTime time = transport::local_now();
    if (auto stack = activity ? reader.read(thread) : std::nullopt) {
      return TakenSample{time, thread.id, std::move(*stack), *activity};
    }
  }
  return std::nullopt;
}

}  // namespace

PythonSampler::PythonSampler(pid_t pid, int frequency_hz) {
  try {
    thread_ = transport::start_quiet_thread([this, pid, frequency_hz] {
      try {
        sample(pid, kSecond / frequency_hz);
      } catch (const Unavailable& absence) {
        give_up(absence.with_remedy());
      } catch (const std::exception& error) {
        give_up(error.what());
      }
    });
  } catch (const std::system_error& error) {
    give_up(error.what());
  }
}

PythonSampler::~PythonSampler() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void PythonSampler::give_up(std::string_view reason) {
  const std::lock_guard lock(mutex_);
  rows_.add_source(kPythonStacks, false, reason);
}

void PythonSampler::sample(pid_t pid, Nanos period_ns) {
  // At a fixed period, samples could keep pace with the job's steps and miss a part of each.
  std::minstd_rand dice(pid);
  std::uniform_int_distribution<Nanos> pause_ns(period_ns / 2, 3 * period_ns / 2);
  std::optional<PythonStackReader> reader;
  TakenSample written;
  LocalTime changed_at;
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, std::chrono::nanoseconds(pause_ns(dice)),
                            [this] { return is_stopping_; })) {
    changed_.wait(lock, [this] { return is_stopping_ || threads_.front().state != 0; });
    const ring::PythonThreads threads = threads_;
    if (is_stopping_) {
      return;
    }
    lock.unlock();
    if (!reader) {
      reader.emplace(pid, threads.front().version);
    }
    std::optional<TakenSample> taken = take_sample(pid, *reader, threads);
    lock.lock();
    if (!taken) {
      continue;
    }
    if (written.thread == 0) {
      rows_.add_source(kPythonStacks, true);
    }
    if (taken->stack != written.stack || taken->activity != written.activity) {
      changed_at = taken->time;
    }
    if (taken->time - changed_at < kStandstillNs || taken->time - written.time >= kStandstillNs) {
      written = std::move(*taken);
      rows_.python_samples.push_back(
          {written.time, written.thread, rows_.strings.intern(written.stack), written.activity});
    }
  }
}

void PythonSampler::follow(const ring::PythonThreads& threads) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(threads_, threads).front().state == 0) {
    changed_.notify_one();
  }
}

void PythonSampler::poll(Batch& batch) {
  const std::lock_guard lock(mutex_);
  if (!rows_.empty()) {
    batch.append(rows_);
    rows_ = Batch();
  }
}

}  // namespace dprof::collector
