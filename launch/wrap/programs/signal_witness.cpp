// Stands in dprof-wrap's process group with every signal blocked, and says whether a signal that
// reached the wrapper reached it too. `launch/wrap/signal_witness.h` has the reason.
//
// Standard input is a socket. A question is a signal's number, and the answer that number if the
// signal was pending, or else its negative.

#include <unistd.h>

#include <csignal>
#include <ctime>

int main() {
  int number = 0;
  while (read(STDIN_FILENO, &number, sizeof number) == sizeof number) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    // Slurm signals a step's processes one by one, so this one's turn may be a moment away.
    const timespec patience{.tv_sec = 0, .tv_nsec = 2'000'000};
    const int answer = sigtimedwait(&wanted, nullptr, &patience) == number ? number : -number;
    if (write(STDIN_FILENO, &answer, sizeof answer) != sizeof answer) {
      break;
    }
  }
  return 0;
}
