// Uses every kind of MPI call that dprof interprets, on four ranks, and checks each result.
// It is built as a program, and as a library for Python to load.

#include <mpi.h>

#include <array>
#include <cstdio>

namespace {

constexpr int kRanks = 4;
int rank = 0;

void expect(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "rank %d: wrong result of %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

void collectives(MPI_Comm world) {
  std::array<int, 64> in{};
  std::array<int, 64> out{};
  const std::array<int, kRanks> counts{1, 2, 3, 4};
  const std::array<int, kRanks> offsets{0, 4, 8, 12};
  in.fill(rank + 1);
  MPI_Allreduce(in.data(), out.data(), 10, MPI_INT, MPI_SUM, world);
  expect(out[9] == 10, "Allreduce");
  MPI_Bcast(out.data(), 3, MPI_INT, 2, world);
  MPI_Reduce(in.data(), out.data(), 5, MPI_INT, MPI_MAX, 1, world);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out.data(), 2, MPI_INT, world);
  MPI_Allgatherv(in.data(), rank + 1, MPI_INT, out.data(), counts.data(), offsets.data(), MPI_INT,
                 world);
  expect(out[15] == 4, "Allgatherv");
  MPI_Alltoall(in.data(), 6, MPI_INT, out.data(), 6, MPI_INT, world);
  MPI_Reduce_scatter_block(in.data(), out.data(), 7, MPI_INT, MPI_SUM, world);
  if (rank == 0) {
    MPI_Gather(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, out.data(), 8, MPI_INT, 0, world);
  } else {
    MPI_Gather(in.data(), 8, MPI_INT, nullptr, 99, MPI_DATATYPE_NULL, 0, world);
  }
  MPI_Scatter(in.data(), 9, MPI_INT, out.data(), 9, MPI_INT, 3, world);
  expect(out[8] == 4, "Scatter");
  MPI_Scan(in.data(), out.data(), 1, MPI_INT, MPI_SUM, world);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, in.data(), 11, MPI_INT, MPI_SUM, world, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect(in[10] == 10, "Iallreduce");
  MPI_Barrier(world);
}

/// Even and odd ranks each send from their position 0 to their position 1, twice over.
void subgroups(MPI_Comm world) {
  for (int round = 0; round < 2; ++round) {
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(world, rank % 2, rank, &half);
    int value = rank;
    if (rank < 2) {
      MPI_Send(&value, 1, MPI_INT, 1, 10, half);
    } else {
      MPI_Recv(&value, 1, MPI_INT, 0, 10, half, MPI_STATUS_IGNORE);
      expect(value == rank - 2, "Recv");
    }
    MPI_Comm_free(&half);
  }
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(world, &copy, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Barrier(copy);
}

/// A message's length tells its place among its sender's, so a wrong pairing shows in the sizes.
void wildcards(MPI_Comm world) {
  std::array<std::array<char, 8>, 9> buffers{};
  if (rank != 0) {
    for (int length = 1; length <= 3; ++length) {
      MPI_Send(buffers[0].data(), length, MPI_CHAR, 0, 20, world);
    }
    return;
  }
  std::array<MPI_Request, 9> requests{};
  for (int index = 0; index < 9; ++index) {
    const int source = index < 3 ? index + 1 : MPI_ANY_SOURCE;
    MPI_Irecv(buffers[index].data(), 8, MPI_CHAR, source, index % 2 == 0 ? 20 : MPI_ANY_TAG, world,
              &requests[index]);
  }
  MPI_Waitall(9, requests.data(), MPI_STATUSES_IGNORE);
}

void ring(MPI_Comm world) {
  const int next = (rank + 1) % kRanks;
  const int previous = (rank + kRanks - 1) % kRanks;
  int got = -1;
  std::array<MPI_Request, 2> requests{};
  MPI_Send_init(&rank, 1, MPI_INT, next, 30, world, &requests[0]);
  MPI_Recv_init(&got, 1, MPI_INT, previous, 30, world, &requests[1]);
  for (int round = 0; round < 3; ++round) {
    MPI_Startall(2, requests.data());
    for (int index = 0; index != MPI_UNDEFINED;) {
      MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
    }
  }
  expect(got == previous, "Startall");
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);

  MPI_Status status;
  MPI_Sendrecv(&rank, 1, MPI_INT, rank == 3 ? MPI_PROC_NULL : next, 31, &got, 1, MPI_INT,
               rank == 0 ? MPI_PROC_NULL : previous, 31, world, &status);
  expect(rank == 0 || status.MPI_SOURCE == previous, "Sendrecv");

  MPI_Isend(&rank, 1, MPI_INT, next, 32, world, &requests[0]);
  MPI_Isend(&rank, 1, MPI_INT, next, 32, world, &requests[1]);
  for (int round = 0; round < 2; ++round) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(MPI_ANY_SOURCE, 32, world, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
  }
  std::array<int, 2> indices{};
  for (int taken = 0; taken != MPI_UNDEFINED;) {
    MPI_Waitsome(2, requests.data(), &taken, indices.data(), MPI_STATUSES_IGNORE);
  }
}

void polling(MPI_Comm world) {
  int value = 0;
  if (rank == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, 1, 40, world, &request);
    int done = 0;
    for (int poll = 0; poll < 20'000; ++poll) {
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Send(&value, 1, MPI_INT, 1, 41, world);
    while (done == 0) {
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
  } else if (rank == 1) {
    MPI_Recv(&value, 1, MPI_INT, 0, 41, world, MPI_STATUS_IGNORE);
    MPI_Send(&value, 1, MPI_INT, 0, 40, world);
  }
}

/// The receive that is cancelled must not use up a number.
void cancelling(MPI_Comm world) {
  int value = 0;
  if (rank == 2) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, 3, 50, world, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(world);
  if (rank == 2) {
    MPI_Recv(&value, 1, MPI_INT, 3, 50, world, MPI_STATUS_IGNORE);
  } else if (rank == 3) {
    MPI_Send(&value, 1, MPI_INT, 2, 50, world);
  }
}

}  // namespace

extern "C" int run_patterns() {
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (const auto pattern : {collectives, subgroups, wildcards, ring, polling, cancelling}) {
    pattern(MPI_COMM_WORLD);
    if (pattern == wildcards) {
      MPI_Barrier(MPI_COMM_WORLD);
    }
  }
  return MPI_Finalize();
}

int main() {
  return run_patterns();
}
