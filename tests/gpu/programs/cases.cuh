// What the GPU test programs share. Each runs the case that its first argument names.
#pragma once

#include <cuda_runtime.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

template <class Result>
void check(Result result, int line = __builtin_LINE()) {
  if (result != 0) {
    std::fprintf(stderr, "line %d: error %d\n", line, static_cast<int>(result));
    std::exit(1);
  }
}

/// Sends `collect` an order, and leaves the collector's thread time to follow.
inline void steer(char order) {
  static const int orders = open(std::getenv("COLLECT_ORDERS"), O_WRONLY);
  static const int answers = open(std::getenv("COLLECT_ANSWERS"), O_RDONLY);
  check(write(orders, &order, 1) != 1 || read(answers, &order, 1) != 1);
  usleep(1'000'000);
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline float* device_floats(std::size_t count) {
  float* values = nullptr;
  check(cudaMalloc(&values, count * sizeof(float)));
  check(cudaMemset(values, 0, count * sizeof(float)));
  check(cudaDeviceSynchronize());
  return values;
}

/// As PyTorch does, it destroys the graph and keeps only its executable form.
template <class Work>
cudaGraphExec_t capture(cudaStream_t stream, Work work) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph, 0));
  check(cudaGraphDestroy(graph));
  return executable;
}

inline void replay(cudaGraphExec_t graph, cudaStream_t stream, int times) {
  for (int i = 0; i < times; ++i) {
    check(cudaGraphLaunch(graph, stream));
  }
  check(cudaStreamSynchronize(stream));
}
