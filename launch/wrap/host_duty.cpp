#include "launch/wrap/host_duty.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "transport/this_host.h"

namespace dprof::launch {

HostDuty::HostDuty(const std::string& job_id, collector::CounterOptions options,
                   transport::Sender& sender)
    : lock_name_(
          fmt::format("dprof-counters-{:016x}", string_id(job_id + transport::host_name()).value)),
      options_(std::move(options)),
      stream_(sender) {}

/// The lock is an abstract socket name. Like the NICs it belongs to a network namespace, and the
/// kernel frees it when its holder dies.
bool HostDuty::try_to_take() {
  transport::Descriptor lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  lock_name_.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (bind(lock.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return false;
  }
  lock_ = std::move(lock);
  return true;
}

void HostDuty::attend(LocalTime now, bool is_capturing) {
  // The longest gap in a host's counters. Any shorter, and at a job's end the duty would be handed
  // down through ranks that are about to leave.
  constexpr Nanos kAttemptPeriod = 500 * kMillisecond;
  if (!sampler_ && now >= next_attempt_) {
    next_attempt_ = now + kAttemptPeriod;
    if (try_to_take()) {
      sampler_.emplace(options_);
      stream_.identify(getpid(), "dprof-wrap", {ProcessRole::kHost, kUnknown, kUnknown});
    }
  }
  if (sampler_) {
    sampler_->poll(rows_);
    send(is_capturing);
  }
}

void HostDuty::finish(bool is_capturing) {
  if (sampler_) {
    sampler_->finish(rows_);
    send(is_capturing);
    stream_.end({.time = transport::local_now(), .code = 0, .kind = EndKind::kExited});
  }
}

void HostDuty::send(bool is_capturing) {
  if (!is_capturing) {
    rows_.counters.clear();
  }
  stream_.send(rows_);
}

}  // namespace dprof::launch
