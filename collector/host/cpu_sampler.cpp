#include "collector/host/cpu_sampler.h"

#include <fmt/format.h>
#include <poll.h>

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "collector/host/perf_stream.h"
#include "collector/host/system.h"
#include "collector/host/thread_watch.h"
#include "collector/host/unavailable.h"
#include "transport/socket.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

constexpr int kTickMs = 10;
// How often new threads are looked for, and states that have not ended are written.
constexpr Nanos kThreadScanPeriod = 200 * kMillisecond;
// These count against the limit on locked memory. The main thread's holds 64 samples.
constexpr std::size_t kMainThreadBufferBytes = 2 << 20;
constexpr std::size_t kThreadBufferBytes = 512 << 10;

/// The threads of one process. A thread is followed once it has used the CPU, since a framework
/// starts hundreds that never do.
class ProcessWatch {
 public:
  ProcessWatch(pid_t pid, const CpuOptions& options) : pid_(pid), options_(options), code_(pid) {}

  /// Waits for the next tick, or for a buffer to fill.
  void wait() const {
    std::vector<pollfd> buffers;
    for (const auto& [id, thread] : threads_) {
      if (thread.stream && !thread.ended) {
        buffers.push_back({.fd = thread.stream->descriptor(), .events = POLLIN});
      }
    }
    ::poll(buffers.data(), buffers.size(), kTickMs);
  }

  void tick() {
    const LocalTime now = transport::local_now();
    for (auto& [id, thread] : threads_) {
      advance(id, thread, now);
    }
    std::erase_if(threads_, [](const auto& entry) { return entry.second.ended; });
    if (now >= next_scan_) {
      next_scan_ = now + kThreadScanPeriod;
      flush(now);
      scan();
    }
  }

  /// Lets go of every thread, until the next tick.
  void release() {
    if (!threads_.empty()) {
      tick();
    }
    flush(transport::local_now());
    threads_.clear();
    next_scan_ = {};
  }

  Batch& rows() { return rows_; }

 private:
  struct Thread {
    std::string name;
    std::unique_ptr<PerfStream> stream;
    std::optional<ThreadWatch> states;
    bool ended = false;
  };

  void flush(LocalTime now) {
    if (lost_ > 0) {
      rows_.add_quality("cpu_records_lost", std::exchange(lost_, 0));
    }
    for (auto& [id, thread] : threads_) {
      if (thread.states) {
        thread.states->flush(now);
      }
    }
  }

  void advance(pid_t id, Thread& thread, LocalTime now) {
    if (!thread.stream) {
      if (thread.states) {
        thread.states->poll(now);
      }
      thread.ended = !read_thread_status(pid_, id);
      return;
    }
    pollfd buffer{.fd = thread.stream->descriptor()};
    thread.ended = ::poll(&buffer, 1, 0) > 0;
    thread.stream->drain([&](const PerfRecord& record) { take(id, thread, record); });
    if (thread.states) {
      thread.states->explain_block(now);
    }
  }

  void take(pid_t id, Thread& thread, const PerfRecord& record) {
    if (thread.states) {
      thread.states->take(record);
    }
    if (record.kind == PerfRecord::kCodeMapped) {
      code_changed_ = true;
    } else if (record.kind == PerfRecord::kLost) {
      lost_ += record.lost;
    } else if (record.kind == PerfRecord::kSample) {
      if (std::exchange(code_changed_, false)) {
        code_.refresh();
      }
      const std::vector<std::uint64_t> addresses = code_.unwind(record.stack);
      rows_.stack_samples.push_back({record.time, static_cast<ThreadId>(id),
                                     rows_.strings.intern(code_.describe(addresses)),
                                     rows_.strings.intern(code_.place(addresses))});
    }
  }

  void scan() {
    for (const std::string& entry : list_directory(fmt::format("/proc/{}/task", pid_))) {
      const auto id = static_cast<pid_t>(parse_unsigned(entry).value_or(0));
      const std::optional<ThreadStatus> status = read_thread_status(pid_, id);
      if (!status || (id != pid_ && !status->has_used_cpu)) {
        continue;
      }
      const auto [place, is_new] = threads_.try_emplace(id);
      if (is_new) {
        follow(id, place->second);
      }
      if (std::exchange(place->second.name, status->name) != status->name) {
        rows_.thread_names.push_back(
            {static_cast<ThreadId>(id), rows_.strings.intern(status->name)});
      }
    }
  }

  void follow(pid_t id, Thread& thread) {
    std::string refusal;
    try {
      const std::size_t bytes = id == pid_ ? kMainThreadBufferBytes : kThreadBufferBytes;
      thread.stream = std::make_unique<PerfStream>(id, options_, options_.stacks ? bytes : 0);
    } catch (const ThreadEnded&) {
      return;
    } catch (const Unavailable& absence) {
      refusal = absence.with_remedy();
    }
    if (options_.thread_states) {
      thread.states.emplace(pid_, id, rows_);
    }
    report(refusal);
  }

  /// The first thread decides whether a source is available, and later refusals are counted.
  void report(const std::string& refusal) {
    const bool first = !std::exchange(reported_, true);
    if (options_.stacks && first) {
      rows_.add_source("cpu_samples", refusal.empty(), refusal);
    }
    if (options_.thread_states && first) {
      rows_.add_source("thread_states", true);
    }
    if (options_.stacks && !refusal.empty()) {
      rows_.add_quality("threads_not_sampled", 1);
    }
    if (options_.thread_states && !refusal.empty()) {
      rows_.add_quality("threads_polled", 1);
    }
  }

  pid_t pid_;
  CpuOptions options_;
  Batch rows_;
  AddressSpace code_;
  bool code_changed_ = true;
  bool reported_ = false;
  std::int64_t lost_ = 0;
  std::map<pid_t, Thread> threads_;
  LocalTime next_scan_;
};

}  // namespace

struct CpuSampler::State {
  std::mutex mutex;
  Batch rows;
  std::atomic<bool> enabled = true;
  std::atomic<bool> stopping = false;
  std::thread thread;

  void publish(Batch& more) {
    if (more.empty()) {
      return;
    }
    const std::lock_guard lock(mutex);
    rows.append(more);
    more = Batch();
  }

  void sample(pid_t pid, const CpuOptions& options) {
    ProcessWatch process(pid, options);
    for (; !stopping; process.wait()) {
      if (enabled) {
        process.tick();
      } else {
        process.release();
      }
      publish(process.rows());
    }
    process.release();
    publish(process.rows());
  }

  void stop() {
    stopping = true;
    if (thread.joinable()) {
      thread.join();
    }
  }
};

CpuSampler::CpuSampler(pid_t pid, const CpuOptions& options) : state_(std::make_unique<State>()) {
  const auto give_up = [state = state_.get(), options](const std::exception& error) {
    const std::lock_guard lock(state->mutex);
    state->rows.add_source(options.stacks ? "cpu_samples" : "thread_states", false, error.what());
  };
  try {
    state_->thread = transport::start_quiet_thread([state = state_.get(), pid, options, give_up] {
      try {
        state->sample(pid, options);
      } catch (const std::exception& error) {
        give_up(error);
      }
    });
  } catch (const std::system_error& error) {
    give_up(error);
  }
}

CpuSampler::~CpuSampler() {
  state_->stop();
}

void CpuSampler::poll(Batch& batch) {
  const std::lock_guard lock(state_->mutex);
  if (!state_->rows.empty()) {
    batch.append(state_->rows);
    state_->rows = Batch();
  }
}

void CpuSampler::enable(bool enabled) {
  state_->enabled = enabled;
}

void CpuSampler::finish(Batch& batch) {
  state_->stop();
  poll(batch);
}

}  // namespace dprof::collector
