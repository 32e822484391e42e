#include "launch/wrap/host_lock.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace dprof::launch {

bool HostLock::try_to_hold(LocalTime now) {
  // The longest gap in a duty. Any shorter, and at a job's end the duty would be handed down
  // through ranks that are about to leave.
  constexpr Nanos kAttemptPeriod = 500 * kMillisecond;
  if (!socket_.is_open() && now >= next_attempt_) {
    next_attempt_ = now + kAttemptPeriod;
    transport::Descriptor lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_un address{.sun_family = AF_UNIX};
    name_.copy(address.sun_path + 1, sizeof address.sun_path - 1);
    if (bind(lock.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      socket_ = std::move(lock);
    }
  }
  return socket_.is_open();
}

}  // namespace dprof::launch
