// launches ORDERS ANSWERS: for each count read from the first pipe, launches that many empty
// kernels, and answers with the nanoseconds that each took, the final wait for the GPU included.

#include <sched.h>

#include <chrono>
#include <fstream>

__global__ void empty() {}

/// Cores differ, so every copy launches from the same one. The tools' threads stay free to move.
void keep_to_last_core() {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof(cores), &cores);
  for (int core = 0; CPU_COUNT(&cores) > 1; ++core) {
    CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof(cores), &cores);
}

int main(int /*argc*/, char** argv) {
  std::ifstream orders(argv[1]);
  std::ofstream answers(argv[2]);
  for (int count = 0; orders >> count;) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) {
      empty<<<1, 1>>>();
    }
    if (cudaDeviceSynchronize() != cudaSuccess) {
      return 1;
    }
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    answers << spent.count() / count << std::endl;
    keep_to_last_core();
  }
}
