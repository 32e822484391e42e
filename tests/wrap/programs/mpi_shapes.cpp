// mpi-shapes SHAPE: ten steps of one way to communicate, in which rank 2 is late by 60 ms, or has
// the fault that the shape is named for.

#include <mpi.h>

#include <array>
#include <chrono>
#include <csignal>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include "examples/nvtx_client.h"

namespace {

constexpr int kRanks = 4;
constexpr int kCulprit = 2;
constexpr int kFaultyStep = 5;
/// Too many to be sent without the receiver's help.
constexpr int kValues = 4096;

int rank = 0;
int step = 0;
std::array<int, kValues> own;
std::array<int, std::size_t{kRanks} * kValues> all;

void pause_for(int ms) {
  std::this_thread::sleep_for(std::chrono::milliseconds(ms));
}

void work() {
  pause_for(rank == kCulprit ? 80 : 20);
}

bool fails_now() {
  return rank == kCulprit && step == kFaultyStep;
}

void light_root() {
  MPI_Bcast(own.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (rank != 0) {
    work();
  }
  MPI_Gather(own.data(), 1, MPI_INT, all.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
}

void overlapped() {
  MPI_Request request{};
  MPI_Iallreduce(own.data(), all.data(), kValues, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  work();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void probed() {
  const int left = (rank + kRanks - 1) % kRanks;
  work();
  MPI_Send(own.data(), 1, MPI_INT, (rank + 1) % kRanks, 0, MPI_COMM_WORLD);
  MPI_Probe(left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Recv(all.data(), 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void neighbours() {
  static MPI_Comm ring = MPI_COMM_NULL;
  if (const int is_periodic = 1; ring == MPI_COMM_NULL) {
    MPI_Cart_create(MPI_COMM_WORLD, 1, &kRanks, &is_periodic, 0, &ring);
  }
  work();
  MPI_Neighbor_allgather(own.data(), 1, MPI_INT, all.data(), 1, MPI_INT, ring);
}

void stuck_before_a_wildcard() {
  pause_for(fails_now() ? 600'000 : 0);
  for (int other = 1; rank == 0 && other < kRanks; ++other) {
    MPI_Recv(all.data(), 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank != 0) {
    MPI_Send(own.data(), 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

void wrong_root() {
  // With nothing to send, the mistake does not hang the job.
  MPI_Bcast(own.data(), 0, MPI_INT, fails_now() ? 1 : 0, MPI_COMM_WORLD);
}

void crash() {
  if (fails_now()) {
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

int main(int count, char** words) {
  const std::map<std::string, std::function<void()>> shapes{
      {"light-root", light_root},
      {"overlapped", overlapped},
      {"probed", probed},
      {"neighbours", neighbours},
      {"wrong-root", wrong_root},
      {"stuck-before-a-wildcard", stuck_before_a_wildcard},
      {"crash", crash}};
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (; step < 2 * kFaultyStep; ++step) {
    example::nvtxRangePushA("step");
    shapes.at(words[1])();
    example::nvtxRangePop();
  }
  return MPI_Finalize();
}
