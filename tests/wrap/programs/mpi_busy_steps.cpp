// mpi-busy-steps STEPS RANGES PAUSE_US [SLOW_STEP]: each step has that many short ranges, a pause
// and an all-reduce. In the slow step, rank 1 first spends a second in a range `checkpoint`.

#include <mpi.h>

#include <chrono>
#include <string>
#include <thread>

#include "examples/nvtx_client.h"

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int steps = std::stoi(words[1]);
  const int ranges = std::stoi(words[2]);
  const std::chrono::microseconds pause(std::stoi(words[3]));
  const int slow_step = count > 4 ? std::stoi(words[4]) : -1;
  MPI_Barrier(MPI_COMM_WORLD);
  for (int step = 0; step < steps; ++step) {
    example::nvtxRangePushA("step");
    if (step == slow_step && rank == 1) {
      example::nvtxRangePushA("checkpoint");
      std::this_thread::sleep_for(std::chrono::seconds(1));
      example::nvtxRangePop();
    }
    for (int range = 0; range < ranges; ++range) {
      example::nvtxRangePushA("op");
      example::nvtxRangePop();
    }
    std::this_thread::sleep_for(pause);
    int value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    example::nvtxRangePop();
  }
  return MPI_Finalize();
}
