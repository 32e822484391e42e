// launches COUNT [WAIT_MS]: prints the nanoseconds that each launch of an empty kernel takes, the
// final wait for the GPU included. It pauses for WAIT_MS after warming up.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

__global__ void empty() {}

namespace {

double time_launches(int count) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) {
    empty<<<1, 1>>>();
  }
  if (cudaDeviceSynchronize() != cudaSuccess) {
    std::exit(1);
  }
  const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
  return spent.count() / count;
}

}  // namespace

int main(int argc, char** argv) {
  time_launches(2'000);
  std::this_thread::sleep_for(std::chrono::milliseconds(argc > 2 ? std::atoi(argv[2]) : 0));
  std::printf("ns_per_launch %.1f\n", time_launches(std::atoi(argv[1])));
}
