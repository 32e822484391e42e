// Data-parallel training of a small network that learns to reproduce its input. Each layer's
// gradient is all-reduced by NCCL, on a stream of its own, while the backward pass goes on.
// MPI only starts the job and shares NCCL's id.
#include <cuda_runtime.h>
#include <mpi.h>
#include <nccl.h>

#include <vector>

#include "examples/range.h"
#include "examples/settings.h"

namespace example {

constexpr int kDefaultBucketKib = 1024;
constexpr int kBatch = 8192;
constexpr int kFreshRows = 64;  ///< The part of the batch that each step replaces.
constexpr int kTile = 16;
constexpr int kThreads = 256;
constexpr float kLearningRate = 0.1F;

/// A matrix, or its transpose, by the strides of its rows and columns.
struct View {
  const float* data;
  int row_stride;
  int column_stride;
};

/// One element of a × b for each thread, through tiles in shared memory.
__device__ float product(View a, View b, int rows, int columns, int depth) {
  __shared__ float a_tile[kTile][kTile];
  __shared__ float b_tile[kTile][kTile];
  const int row = blockIdx.y * kTile + threadIdx.y;
  const int column = blockIdx.x * kTile + threadIdx.x;
  float sum = 0;
  for (int base = 0; base < depth; base += kTile) {
    const int a_k = base + threadIdx.x;
    const int b_k = base + threadIdx.y;
    a_tile[threadIdx.y][threadIdx.x] =
        row < rows && a_k < depth ? a.data[row * a.row_stride + a_k * a.column_stride] : 0;
    b_tile[threadIdx.y][threadIdx.x] =
        column < columns && b_k < depth ? b.data[b_k * b.row_stride + column * b.column_stride] : 0;
    __syncthreads();
    for (int k = 0; k < kTile; ++k) {
      sum += a_tile[threadIdx.y][k] * b_tile[k][threadIdx.x];
    }
    __syncthreads();
  }
  return sum;
}

/// The index of this thread's element in a result, or -1 if it lies outside.
__device__ int element(int rows, int columns) {
  const int row = blockIdx.y * kTile + threadIdx.y;
  const int column = blockIdx.x * kTile + threadIdx.x;
  return row < rows && column < columns ? row * columns + column : -1;
}

__global__ void layer_forward(const float* input, const float* weights, float* output, int width) {
  const float sum = product({input, width, 1}, {weights, width, 1}, kBatch, width, width);
  if (const int i = element(kBatch, width); i >= 0) {
    output[i] = tanhf(sum);
  }
}

__global__ void output_error(const float* output, const float* target, float* error, float* loss,
                             int count) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  const float difference = i < count ? output[i] - target[i] : 0;
  if (i < count) {
    error[i] = difference * (1 - output[i] * output[i]);
  }
  float squares = difference * difference;
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) {
    squares += __shfl_down_sync(~0U, squares, lanes);
  }
  if (threadIdx.x % warpSize == 0) {
    atomicAdd(loss, squares);
  }
}

__global__ void weight_gradient(const float* input, const float* error, float* gradient,
                                int width) {
  const float sum = product({input, 1, width}, {error, width, 1}, width, width, kBatch);
  if (const int i = element(width, width); i >= 0) {
    gradient[i] = sum;
  }
}

__global__ void input_error(const float* error, const float* weights, const float* input,
                            float* earlier, int width) {
  const float sum = product({error, width, 1}, {weights, 1, width}, kBatch, width, width);
  if (const int i = element(kBatch, width); i >= 0) {
    earlier[i] = sum * (1 - input[i] * input[i]);
  }
}

__global__ void sgd_update(float* weights, const float* gradient, float rate, int count) {
  if (const int i = blockIdx.x * kThreads + threadIdx.x; i < count) {
    weights[i] -= rate * gradient[i];
  }
}

void require(bool ok, const char* error) {
  if (!ok) {
    std::fprintf(stderr, "train: %s\n", error);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}
void check(cudaError_t status) {
  require(status == cudaSuccess, cudaGetErrorString(status));
}
void check(ncclResult_t status) {
  require(status == ncclSuccess, ncclGetErrorString(status));
}

/// Device memory, which lasts until the process ends.
float* device_floats(const std::vector<float>& initial) {
  float* values = nullptr;
  check(cudaMalloc(&values, initial.size() * sizeof(float)));
  check(cudaMemcpy(values, initial.data(), initial.size() * sizeof(float), cudaMemcpyHostToDevice));
  return values;
}

class Trainer {
 public:
  Trainer(const Settings& settings, int rank, int ranks, ncclComm_t communicator)
      : settings_(settings),
        rank_(rank),
        ranks_(ranks),
        width_(settings.width()),
        communicator_(communicator) {
    std::vector<float> batch(kBatch * width_);
    std::vector<float> square(width_ * width_);
    fill_random(batch.data(), batch.size(), 1000 + rank, 1);
    for (int layer = 0; layer < settings.layers; ++layer) {
      fill_random(square.data(), square.size(), layer, std::sqrt(3.0F / width_));
      weights_.push_back(device_floats(square));
      gradients_.push_back(device_floats(square));
      activations_.push_back(device_floats(batch));
      errors_.push_back(device_floats(batch));
    }
    activations_.push_back(device_floats(batch));
    device_loss_ = device_floats({0});
    check(cudaMallocHost(&fresh_rows_, kFreshRows * width_ * sizeof(float)));
    check(cudaMallocHost(&loss_, sizeof(float)));
    check(cudaStreamCreateWithFlags(&compute_, cudaStreamNonBlocking));
    // Like PyTorch's, the communication stream has priority, or it would queue behind compute.
    check(cudaStreamCreateWithPriority(&communication_, cudaStreamNonBlocking, -1));
    check(cudaEventCreateWithFlags(&gradient_ready_, cudaEventDisableTiming));
    check(cudaEventCreateWithFlags(&all_reduced_, cudaEventDisableTiming));
    check(cudaDeviceSynchronize());
  }

  void capture_graph() {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(compute_, cudaStreamCaptureModeThreadLocal));
    enqueue_step();
    check(cudaStreamEndCapture(compute_, &graph));
    check(cudaGraphInstantiate(&graph_, graph, 0));
    check(cudaGraphDestroy(graph));
  }

  /// NCCL cannot free a communicator while a graph refers to it.
  ~Trainer() {
    if (graph_ != nullptr) {
      cudaGraphExecDestroy(graph_);
    }
  }

  /// Returns this rank's loss.
  double step(int number) {
    const Range range("step " + std::to_string(number));
    load_batch(number);
    if (graph_ != nullptr) {
      check(cudaGraphLaunch(graph_, compute_));
    } else {
      enqueue_step();
    }
    check(cudaMemcpyAsync(loss_, device_loss_, sizeof(float), cudaMemcpyDeviceToHost, compute_));
    check(cudaStreamSynchronize(compute_));
    return *loss_ / (kBatch * width_);
  }

 private:
  dim3 tiles(int rows) const {
    return dim3((width_ + kTile - 1) / kTile, (rows + kTile - 1) / kTile);
  }
  static int blocks(int count) { return (count + kThreads - 1) / kThreads; }

  void load_batch(int number) {
    const Range range("load_batch");
    wait_for_storage(settings_, rank_, number);
    const int count = kFreshRows * width_;
    fill_random(fresh_rows_, count, 2000 + number * ranks_ + rank_, 1);
    check(cudaMemcpyAsync(activations_[0] + number % (kBatch / kFreshRows) * count, fresh_rows_,
                          count * sizeof(float), cudaMemcpyHostToDevice, compute_));
  }

  void enqueue_step() {
    forward();
    backward();
    update();
    check(cudaGetLastError());
  }

  void forward() {
    const Range range("forward");
    for (int pass = 0; pass < settings_.forward_passes(rank_); ++pass) {
      for (int layer = 0; layer < settings_.layers; ++layer) {
        layer_forward<<<tiles(kBatch), dim3(kTile, kTile), 0, compute_>>>(
            activations_[layer], weights_[layer], activations_[layer + 1], width_);
      }
    }
    check(cudaMemsetAsync(device_loss_, 0, sizeof(float), compute_));
    output_error<<<blocks(kBatch * width_), kThreads, 0, compute_>>>(
        activations_.back(), activations_[0], errors_.back(), device_loss_, kBatch * width_);
  }

  void backward() {
    const Range range("backward");
    for (int layer = settings_.layers - 1; layer >= 0; --layer) {
      weight_gradient<<<tiles(width_), dim3(kTile, kTile), 0, compute_>>>(
          activations_[layer], errors_[layer], gradients_[layer], width_);
      if (settings_.overlap) {
        all_reduce(layer);
      }
      if (layer > 0) {
        input_error<<<tiles(kBatch), dim3(kTile, kTile), 0, compute_>>>(
            errors_[layer], weights_[layer], activations_[layer], errors_[layer - 1], width_);
      }
    }
    for (int layer = 0; layer < settings_.layers && !settings_.overlap; ++layer) {
      all_reduce(layer);
    }
    check(cudaEventRecord(all_reduced_, communication_));
    check(cudaStreamWaitEvent(compute_, all_reduced_));
  }

  void all_reduce(int layer) {
    check(cudaEventRecord(gradient_ready_, compute_));
    check(cudaStreamWaitEvent(communication_, gradient_ready_));
    check(ncclAllReduce(gradients_[layer], gradients_[layer], width_ * width_, ncclFloat, ncclSum,
                        communicator_, communication_));
  }

  void update() {
    const Range range("optimizer");
    for (int layer = 0; layer < settings_.layers; ++layer) {
      sgd_update<<<blocks(width_ * width_), kThreads, 0, compute_>>>(
          weights_[layer], gradients_[layer], kLearningRate / (kBatch * ranks_), width_ * width_);
    }
  }

  Settings settings_;
  int rank_;
  int ranks_;
  int width_;
  ncclComm_t communicator_;
  std::vector<float*> weights_;
  std::vector<float*> gradients_;
  std::vector<float*> activations_;  ///< The batch, then each layer's output.
  std::vector<float*> errors_;       ///< At each layer's output.
  float* device_loss_ = nullptr;
  float* fresh_rows_ = nullptr;
  float* loss_ = nullptr;
  cudaStream_t compute_ = nullptr;
  cudaStream_t communication_ = nullptr;
  cudaEvent_t gradient_ready_ = nullptr;
  cudaEvent_t all_reduced_ = nullptr;
  cudaGraphExec_t graph_ = nullptr;
};

/// NCCL refuses two ranks on one GPU unless each poses as a host of its own; they then talk over
/// sockets. That is slow, but lets any number of ranks run on whatever GPUs there are.
void choose_device(int rank, int ranks) {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
  int local_rank = 0;
  int local_ranks = 0;
  MPI_Comm_rank(host, &local_rank);
  MPI_Comm_size(host, &local_ranks);
  MPI_Comm_free(&host);

  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(local_rank % devices));
  if (local_ranks > devices) {
    setenv("NCCL_HOSTID", ("host" + std::to_string(rank)).c_str(), 0);
  }
  if (local_ranks > devices && local_ranks == ranks) {
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    setenv("NCCL_IB_DISABLE", "1", 0);
  }
}

ncclComm_t connect(int rank, int ranks) {
  ncclUniqueId id{};
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
  }
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t communicator = nullptr;
  check(ncclCommInitRank(&communicator, ranks, id, rank));
  return communicator;
}

void train(const Settings& settings, int rank, int ranks, ncclComm_t communicator) {
  Trainer trainer(settings, rank, ranks, communicator);
  if (settings.graph) {
    trainer.capture_graph();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  run_steps(trainer, settings, rank, ranks);
}

}  // namespace example

int main(int argc, char** argv) {
  const example::Settings settings =
      example::parse_settings(argc, argv, example::kDefaultBucketKib);
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  example::choose_device(rank, ranks);
  const ncclComm_t communicator = example::connect(rank, ranks);
  example::train(settings, rank, ranks, communicator);
  example::check(ncclCommDestroy(communicator));
  MPI_Finalize();
}
