// late_rank CAUSE: an MPI job whose rank 1 is late in every step, because it does `compute`, does a
// slow `read`, or has to `share` its core.

#include <mpi.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <ctime>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr int kSteps = 6;
constexpr std::chrono::milliseconds kReadTakes{200};
constexpr long kPlantedWorkNs = 60'000'000;
constexpr long kUsualWorkNs = 5'000'000;
constexpr int kRivals = 3;
constexpr int kSharerNiceness = 10;  // A ninth of a rival's share, however busy the machine is.

long cpu_time_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

[[gnu::always_inline]] inline void burn(long length_ns) {
  for (const long end = cpu_time_ns() + length_ns; cpu_time_ns() < end;) {
    for (volatile int i = 0; i < 20'000;) {
      i = i + 1;
    }
  }
}

/// A pipe whose other end answers slowly stands in for slow storage.
void read_slowly() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) {
    std::abort();
  }
  const std::jthread storage([&] {
    std::this_thread::sleep_for(kReadTakes);
    close(ends[1]);
  });
  char byte = 0;
  if (read(ends[0], &byte, 1) != 0) {
    std::abort();
  }
  close(ends[0]);
}

std::vector<std::jthread> start_rivals() {
  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(sched_getcpu(), &one_core);
  sched_setaffinity(0, sizeof one_core, &one_core);
  std::vector<std::jthread> rivals(kRivals);
  for (std::jthread& rival : rivals) {
    rival = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  setpriority(PRIO_PROCESS, gettid(), kSharerNiceness);
  return rivals;
}

}  // namespace

// Outside the unnamed namespace and never inlined, so that they keep their names and frames.
[[gnu::noinline]] void usual_work() {
  burn(kUsualWorkNs);
}
[[gnu::noinline]] void planted_loop() {
  burn(kPlantedWorkNs);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::string_view cause = rank == 1 ? argv[1] : "";
  MPI_Barrier(MPI_COMM_WORLD);
  const auto rivals = cause == "share" ? start_rivals() : std::vector<std::jthread>();
  for (int step = 0; step < kSteps; ++step) {
    usual_work();
    if (cause == "compute") {
      planted_loop();
    } else if (cause == "read") {
      read_slowly();
    }
    MPI_Allreduce(MPI_IN_PLACE, &step, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
