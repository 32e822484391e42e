// CUDA programs whose every kernel, copy and wait is known.

#include <sys/wait.h>

#include <csignal>

#include "tests/gpu/programs/cases.cuh"

__global__ void increment(float* value) {
  atomicAdd(value, 1.0F);
}

__global__ void wait_for(const volatile int* flag) {
  while (*flag == 0) {
  }
}

namespace {

constexpr std::size_t kCopyBytes = 1 << 20;

float read_back(const float* value) {
  float result = 0;
  check(cudaMemcpy(&result, value, sizeof(result), cudaMemcpyDeviceToHost));
  return result;
}

void streams_and_copies() {
  float* values = device_floats(kCopyBytes);
  void* pinned = nullptr;
  check(cudaMallocHost(&pinned, kCopyBytes));
  std::string pageable(kCopyBytes, 0);
  cudaStream_t first = new_stream();
  cudaStream_t second = new_stream();
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event));
  check(cudaMemcpy(values, pageable.data(), kCopyBytes, cudaMemcpyHostToDevice));
  increment<<<3, 64, 512, first>>>(values);
  check(cudaEventRecord(event, first));
  check(cudaStreamWaitEvent(second, event));
  check(cudaMemcpyAsync(pinned, values, kCopyBytes, cudaMemcpyDeviceToHost, second));
  check(cudaEventSynchronize(event));
  check(cudaStreamSynchronize(second));
}

cudaGraphExec_t three_increments(cudaStream_t stream, float* value) {
  return capture(stream, [=] {
    for (int i = 0; i < 3; ++i) {
      increment<<<1, 1, 0, stream>>>(value);
    }
  });
}

void graph_windows() {
  float* value = device_floats(1);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t graph = three_increments(stream, value);
  for (int window = 0; window < 3; ++window) {
    replay(graph, stream, 4);
    steer('2');
    replay(graph, stream, 10);
    steer('0');
  }
  check(read_back(value) != 3 * 3 * 14);
}

void graph() {
  cudaStream_t stream = new_stream();
  replay(three_increments(stream, device_floats(1)), stream, 10);
}

/// Five kernels, then one that runs until `finish` lets it end, with twenty queued behind it.
template <class Finish>
void long_kernel(Finish finish) {
  float* value = device_floats(1);
  int* flag = nullptr;
  check(cudaMallocHost(&flag, sizeof(int)));
  *flag = 0;
  for (int i = 0; i < 26; ++i) {
    if (i == 5) {
      wait_for<<<1, 1>>>(flag);
    } else {
      increment<<<1, 1>>>(value);
    }
  }
  sleep(3);
  finish(flag);
  check(cudaDeviceSynchronize());
}

void forks() {
  float* value = device_floats(1);
  for (int i = 0; i < 40; ++i) {
    increment<<<1, 1>>>(value);
    if (fork() == 0) {
      i % 2 == 0 ? std::exit(0) : _exit(0);
    }
    int status = 0;
    check(wait(&status) < 0 || status != 0);
  }
  check(read_back(value) != 40);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> cases = {
      {"streams_and_copies", streams_and_copies},
      {"graph", graph},
      {"graph_windows", graph_windows},
      {"long_kernel", [] { long_kernel([](volatile int* flag) { *flag = 1; }); }},
      {"hung_kernel", [] { long_kernel([](int* /*flag*/) { raise(SIGKILL); }); }},
      {"forks", forks}};
  cases.at(argv[1])();
}
