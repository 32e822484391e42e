#include "launch/wrap/exit_watch.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "launch/wrap/process_tree.h"
#include "transport/this_host.h"

namespace dprof::launch {
namespace {

/// `struct pidfd_info` of Linux 6.15, which the headers that dprof is built with may lack.
struct PidfdInfo {
  static constexpr std::uint64_t kExit = 1 << 3;

  std::uint64_t mask = kExit;
  std::array<std::uint32_t, 13> other_fields{};
  std::int32_t wait_status = 0;
};
static_assert(sizeof(PidfdInfo) == 64);

/// A parent that ignores SIGCHLD, as Ray's does, has the kernel collect its children. The status is
/// then in neither place for a moment, until the descriptor hangs up.
constexpr int kCollectionPatienceMs = 100;

std::optional<int> collected_status_of(int pidfd) {
  pollfd hang_up{pidfd, 0, 0};
  poll(&hang_up, 1, pidfd >= 0 ? kCollectionPatienceMs : 0);
  PidfdInfo info;
  const bool is_known =
      ioctl(pidfd, _IOWR(0xFF, 11, PidfdInfo), &info) == 0 && (info.mask & PidfdInfo::kExit) != 0;
  return is_known ? std::optional(info.wait_status) : std::nullopt;
}

}  // namespace

// With both policies, a thread that cannot be started leaves the work to `await`.
ExitWatch::ExitWatch(pid_t pid)
    : process_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))),
      cancel_(eventfd(0, EFD_CLOEXEC)),
      exit_(std::async(process_.get() < 0 || cancel_.get() < 0
                           ? std::launch::deferred
                           : std::launch::async | std::launch::deferred,
                       [this, pid] { return watch(pid); })) {}

ExitWatch::~ExitWatch() {
  eventfd_write(cancel_.get(), 1);
}

Exit ExitWatch::watch(pid_t pid) const {
  std::array<pollfd, 2> waits{{{process_.get(), POLLIN, 0}, {cancel_.get(), POLLIN, 0}}};
  while (process_.get() >= 0 && poll(waits.data(), waits.size(), -1) < 0 && errno == EINTR) {
  }
  const LocalTime time = transport::local_now();
  const std::optional<int> status = zombie_status_of(pid);
  return {time, status ? status : collected_status_of(process_.get())};
}

}  // namespace dprof::launch
