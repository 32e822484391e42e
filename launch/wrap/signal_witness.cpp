#include "launch/wrap/signal_witness.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>

#include "launch/wrap/installation.h"
#include "launch/wrap/side_process.h"

namespace dprof::launch {

SignalWitness::SignalWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return;
  }
  socket_ = transport::Descriptor(ends[0]);
  const transport::Descriptor far_end(ends[1]);
  // Its name differs from the wrapper's, so that a signal sent by name does not reach both.
  start_side_process({.program = library_directory() / "signal-witness",
                      .words = {"dprof-witness"},
                      .attachment = Attachment::kOrphan,
                      .input = far_end.get()});
}

bool SignalWitness::also_received(int signal) {
  // The witness answers at once, unless the host is overloaded or it has been stopped.
  constexpr int kPatienceMs = 500;
  if (send(socket_.get(), &signal, sizeof signal, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    return false;
  }
  pollfd readable{.fd = socket_.get(), .events = POLLIN};
  int answer = 0;
  while (poll(&readable, 1, kPatienceMs) > 0 &&
         recv(socket_.get(), &answer, sizeof answer, 0) > 0) {
    if (std::abs(answer) == signal) {
      return answer > 0;
    }
  }
  return false;
}

}  // namespace dprof::launch
