#include "collector/host/thread_watch.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

#include "collector/host/system.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

// A block too short to be looked at is taken to be like the last one that was, if that is recent.
constexpr Nanos kExplanationLasts = 25 * kMillisecond;

// A thread that sleeps in one of these waits for a file, a pipe or a socket.
constexpr std::array<std::uint64_t, 15> kInputOutputCalls{
    SYS_read,      SYS_write,      SYS_pread64,    SYS_pwrite64, SYS_readv,
    SYS_writev,    SYS_preadv,     SYS_pwritev,    SYS_openat,   SYS_fsync,
    SYS_fdatasync, SYS_newfstatat, SYS_getdents64, SYS_recvfrom, SYS_sendto};

std::string thread_file(pid_t process, pid_t thread, std::string_view name) {
  return read_kernel_file(fmt::format("/proc/{}/task/{}/{}", process, thread, name)).value_or("");
}

bool is_blocked(std::optional<ThreadActivity> activity) {
  return activity && activity != ThreadActivity::kRunning &&
         activity != ThreadActivity::kDescheduled;
}

}  // namespace

// "1234 (name, which may hold any character) S 1 …"
std::optional<ThreadStatus> read_thread_status(pid_t process, pid_t thread) {
  constexpr std::size_t kUserTicks = 11;
  constexpr std::size_t kSystemTicks = 12;
  const std::string text = thread_file(process, thread, "stat");
  const std::size_t name_start = text.find('(') + 1;
  const std::size_t name_end = text.rfind(')');
  const auto fields = split(std::string_view(text).substr(name_end + 1), ' ');
  if (fields.size() <= kSystemTicks || fields[0] == "Z" || fields[0] == "X") {
    return std::nullopt;
  }
  return ThreadStatus{.name = text.substr(name_start, name_end - name_start),
                      .state = fields[0][0],
                      .has_used_cpu = fields[kUserTicks] != "0" || fields[kSystemTicks] != "0"};
}

ThreadWatch::ThreadWatch(pid_t process, pid_t thread, Batch& rows)
    : process_(process),
      thread_(thread),
      rows_(rows),
      activity_(ask_proc()),
      since_(transport::local_now()) {}

std::optional<ThreadActivity> read_thread_activity(pid_t process, pid_t thread) {
  const std::optional<ThreadStatus> status = read_thread_status(process, thread);
  if (!status) {
    return std::nullopt;
  }
  switch (status->state) {
    case 'R':
      return ThreadActivity::kRunning;
    case 'D':
      return ThreadActivity::kInIo;
    case 'T':
    case 't':
      return ThreadActivity::kStopped;
    default:
      const std::string call = thread_file(process, thread, "syscall");
      const auto number = parse_unsigned(std::string_view(call).substr(0, call.find(' ')));
      const bool in_io = number && std::ranges::count(kInputOutputCalls, *number) > 0;
      return in_io ? ThreadActivity::kInIo : ThreadActivity::kSleeping;
  }
}

void ThreadWatch::flush(LocalTime now) {
  if (activity_ && now > since_) {
    rows_.thread_states.push_back({since_, now, static_cast<ThreadId>(thread_), *activity_});
  }
  since_ = std::max(since_, now);
  block_explained_ = false;
}

void ThreadWatch::change(LocalTime time, std::optional<ThreadActivity> activity) {
  if (activity != activity_) {
    flush(time);
    activity_ = activity;
  }
}

void ThreadWatch::take(const PerfRecord& record) {
  if (record.kind == PerfRecord::kLost) {
    activity_.reset();
  } else if (record.kind == PerfRecord::kExited) {
    change(record.time, std::nullopt);
  } else if (record.kind == PerfRecord::kPreempted) {
    change(record.time, ThreadActivity::kDescheduled);
  } else if (record.kind == PerfRecord::kBlocked) {
    const bool recent = record.time - explained_at_ < kExplanationLasts;
    change(record.time, recent ? last_explanation_ : ThreadActivity::kSleeping);
  } else if (record.kind == PerfRecord::kSwitchedIn || record.kind == PerfRecord::kSample) {
    change(record.time, ThreadActivity::kRunning);
  }
}

void ThreadWatch::explain_block(LocalTime now) {
  // Waking leaves no record, so the main thread is also watched for the wait for a core after it.
  if (!is_blocked(activity_) || (block_explained_ && thread_ != process_)) {
    return;
  }
  const std::optional<ThreadActivity> seen = ask_proc();
  if (seen == ThreadActivity::kRunning) {
    change(now, ThreadActivity::kDescheduled);
  } else if (seen) {
    if (block_explained_) {
      change(now, seen);
    }
    activity_ = seen;
    last_explanation_ = *seen;
    explained_at_ = now;
    block_explained_ = true;
  }
}

void ThreadWatch::poll(LocalTime now) {
  const std::optional<ThreadActivity> seen = ask_proc();
  const std::string text = thread_file(process_, thread_, "schedstat");
  const std::vector<std::string_view> totals = split(text, ' ');
  const std::optional<LocalTime> before = std::exchange(polled_at_, now);
  if (totals.size() < 2) {
    change(now, seen);
    return;
  }
  const auto gained = [](Nanos& total, std::string_view number) {
    const Nanos old = std::exchange(total, static_cast<Nanos>(parse_unsigned(number).value_or(0)));
    return std::max<Nanos>(total - old, 0);
  };
  const Nanos ran_ns = gained(ran_ns_, totals[0]);
  const Nanos queued_ns = gained(queued_ns_, totals[1]);
  if (!before) {
    return;
  }
  LocalTime cursor = *before;
  const auto spend = [&](Nanos length, std::optional<ThreadActivity> activity) {
    if (length > 0 && cursor < now) {
      change(cursor, activity);
      cursor = cursor + length;
    }
  };
  // The scheduler's totals lag, so they need not cover the time of a thread that is runnable.
  const bool starved = seen == ThreadActivity::kRunning && ran_ns == 0;
  spend(ran_ns, ThreadActivity::kRunning);
  spend(queued_ns, ThreadActivity::kDescheduled);
  spend(now - cursor, starved ? ThreadActivity::kDescheduled : seen);
}

}  // namespace dprof::collector
