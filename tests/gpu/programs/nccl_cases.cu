// NCCL programs, for two ranks under mpirun, whose every operation is known.

#include <mpi.h>
#include <nccl.h>

#include "tests/gpu/programs/cases.cuh"

namespace {

constexpr std::size_t kCount = 1 << 16;

struct Job {
  explicit Job(bool blocking) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ncclUniqueId id;
    check(rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess);
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking ? 1 : 0;
    settle(ncclCommInitRankConfig(&comm, 2, id, rank, &config));
  }

  void settle(ncclResult_t result) const {
    while (result == ncclInProgress) {
      check(ncclCommGetAsyncError(comm, &result));
    }
    check(result);
  }

  void all_reduce(std::size_t count) const {
    settle(ncclAllReduce(in, out, count, ncclFloat, ncclSum, comm, stream));
  }

  void fused() const {
    check(ncclGroupStart());
    all_reduce(kCount / 2);
    all_reduce(kCount);
    settle(ncclBroadcast(in, out, kCount, ncclFloat, 1, comm, stream));
    settle(ncclGroupEnd());
  }

  void exchange() const {
    check(ncclGroupStart());
    settle(ncclSend(in, kCount, ncclFloat, 1 - rank, comm, stream));
    settle(ncclRecv(out, kCount, ncclFloat, 1 - rank, comm, stream));
    settle(ncclGroupEnd());
  }

  void eager() const {
    all_reduce(kCount);
    fused();
    exchange();
    settle(ncclAllGather(in, out, kCount / 2, ncclFloat, comm, stream));
    check(cudaStreamSynchronize(stream));
  }

  int rank = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = new_stream();
  float* in = device_floats(kCount);
  float* out = device_floats(kCount);
};

/// Eager work, ten replays of an all-reduce and an exchange, and eager work among live graphs.
void replays(const Job& job) {
  job.eager();
  cudaGraphExec_t graph = capture(job.stream, [&] {
    job.all_reduce(kCount);
    job.exchange();
  });
  replay(graph, job.stream, 10);
  job.eager();
  check(cudaGraphExecDestroy(graph));
}

void windows(const Job& job) {
  job.eager();
  cudaGraphExec_t graph = capture(job.stream, [&] { job.all_reduce(kCount); });
  for (int window = 0; window < 3; ++window) {
    replay(graph, job.stream, 2);
    // A window opens while rank 1's kernel waits for rank 0's.
    if (job.rank == 0) {
      steer('2');
    }
    job.all_reduce(kCount);
    check(cudaStreamSynchronize(job.stream));
    replay(graph, job.stream, 3);
    MPI_Barrier(MPI_COMM_WORLD);
    if (job.rank == 0) {
      steer('0');
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  check(cudaGraphExecDestroy(graph));
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const std::string name = argv[1];
  const Job job(name != "non_blocking");
  if (name == "replays") {
    replays(job);
  } else if (name == "windows") {
    windows(job);
  } else {
    job.eager();
  }
  job.settle(ncclCommDestroy(job.comm));
  MPI_Finalize();
}
