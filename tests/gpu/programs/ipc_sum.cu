// Ranks that add up a vector in a kernel of their own, through each other's memory. Its name is in
// no table and speaks of nothing. The first argument is the rank that sleeps before each step.
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>

#include <vector>

#include "cases.cuh"

namespace {

constexpr int kMostRanks = 8;
constexpr int kThreads = 256;
constexpr int kSteps = 12;
constexpr int kLayers = 4;
constexpr long long kLayerCycles = 2'000'000;
/// Some ten seconds, so that a rank whose peer has died does not spin for ever.
constexpr long long kPatienceCycles = 20'000'000'000;

struct Mailbox {
  int arrived[kMostRanks];
  float values[kThreads];
};

struct Mailboxes {
  Mailbox* of[kMostRanks];
};

__global__ void layer() {
  for (const long long start = clock64(); clock64() - start < kLayerCycles;) {
  }
}

__global__ void blend(Mailboxes all, int rank, int size, int round, float* sum) {
  if (static_cast<int>(threadIdx.x) < size) {
    *static_cast<volatile int*>(&all.of[threadIdx.x]->arrived[rank]) = round;
    __threadfence_system();
    const volatile int* arrived = &all.of[rank]->arrived[threadIdx.x];
    for (const long long start = clock64(); *arrived < round;) {
      if (clock64() - start > kPatienceCycles) {
        __trap();
      }
    }
  }
  __syncthreads();
  for (int peer = 0; peer < size; ++peer) {
    sum[threadIdx.x] += all.of[peer]->values[threadIdx.x];
  }
}

Mailboxes share_mailboxes(int rank, int size) {
  Mailboxes all{};
  all.of[rank] = reinterpret_cast<Mailbox*>(device_floats(sizeof(Mailbox) / sizeof(float)));
  std::vector<cudaIpcMemHandle_t> handles(size);
  check(cudaIpcGetMemHandle(&handles[rank], all.of[rank]));
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles.data(), sizeof(cudaIpcMemHandle_t), MPI_BYTE,
                MPI_COMM_WORLD);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) {
      check(cudaIpcOpenMemHandle(reinterpret_cast<void**>(&all.of[peer]), handles[peer],
                                 cudaIpcMemLazyEnablePeerAccess));
    }
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  check(argc != 2 || size > kMostRanks);
  const Mailboxes all = share_mailboxes(rank, size);
  float* sum = device_floats(kThreads);
  int round = 0;
  for (int step = 0; step < kSteps; ++step) {
    nvtxRangePushA("step");
    usleep(rank == std::atoi(argv[1]) ? 30'000 : 0);
    for (int index = 0; index < kLayers; ++index) {
      layer<<<1, 1>>>();
      blend<<<1, kThreads>>>(all, rank, size, ++round, sum);
    }
    check(cudaDeviceSynchronize());
    nvtxRangePop();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
