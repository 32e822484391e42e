// launches ORDERS ANSWERS: for each count read from the first pipe, launches that many empty
// kernels, and answers with the nanoseconds that each took, the final wait for the GPU included.

#include <chrono>
#include <fstream>

__global__ void empty() {}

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
  }
}
