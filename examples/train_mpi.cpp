// The twin of `train` for machines without a GPU: the same network, learning to reproduce its
// input, with the arithmetic on the CPU and the all-reduces through MPI.
#include <mpi.h>

#include <algorithm>
#include <vector>

#include "examples/range.h"
#include "examples/settings.h"

namespace example {
namespace {

using Matrix = std::vector<float>;

constexpr int kDefaultBucketKib = 64;
constexpr float kLearningRate = 0.5F;

class Trainer {
 public:
  Trainer(const Settings& settings, int rank, int ranks)
      : settings_(settings),
        rank_(rank),
        ranks_(ranks),
        width_(settings.width()),
        // Keeps a step's arithmetic short enough for many ranks to share a few cores.
        batch_(std::max<std::size_t>(1, (1 << 17) / (width_ * width_))),
        weights_(settings.layers, Matrix(width_ * width_)),
        gradients_(weights_),
        activations_(settings.layers + 1, Matrix(batch_ * width_)) {
    for (int layer = 0; layer < settings.layers; ++layer) {
      fill_random(weights_[layer].data(), width_ * width_, layer, std::sqrt(3.0F / width_));
    }
  }

  /// Returns this rank's loss.
  double step(int number) {
    const Range range("step " + std::to_string(number));
    load_batch(number);
    const double loss = forward();
    backward();
    update();
    return loss;
  }

 private:
  void load_batch(int number) {
    const Range range("load_batch");
    wait_for_storage(settings_, rank_, number);
    fill_random(activations_[0].data(), batch_ * width_, 1000 + number * ranks_ + rank_, 1);
  }

  double forward() {
    const Range range("forward");
    for (int pass = 0; pass < settings_.forward_passes(rank_); ++pass) {
      for (int layer = 0; layer < settings_.layers; ++layer) {
        forward_layer(layer);
      }
    }
    double loss = 0;
    error_ = activations_.back();
    for (std::size_t i = 0; i < error_.size(); ++i) {
      error_[i] -= activations_[0][i];
      loss += error_[i] * error_[i];
    }
    return loss / static_cast<double>(error_.size());
  }

  void forward_layer(int layer) {
    Matrix& output = activations_[layer + 1];
    std::fill(output.begin(), output.end(), 0.0F);
    for (std::size_t row = 0; row < batch_ * width_; row += width_) {
      for (std::size_t in = 0; in < width_; ++in) {
        const float input = activations_[layer][row + in];
        for (std::size_t out = 0; out < width_; ++out) {
          output[row + out] += input * weights_[layer][in * width_ + out];
        }
      }
    }
    std::transform(output.begin(), output.end(), output.begin(),
                   [](float sum) { return std::tanh(sum); });
  }

  void backward() {
    const Range range("backward");
    const int count = static_cast<int>(width_ * width_);
    std::vector<MPI_Request> requests(settings_.layers);
    for (int layer = settings_.layers - 1; layer >= 0; --layer) {
      backward_layer(layer);
      if (settings_.overlap) {
        MPI_Iallreduce(MPI_IN_PLACE, gradients_[layer].data(), count, MPI_FLOAT, MPI_SUM,
                       MPI_COMM_WORLD, &requests[layer]);
      }
    }
    if (settings_.overlap) {
      MPI_Waitall(settings_.layers, requests.data(), MPI_STATUSES_IGNORE);
      return;
    }
    for (Matrix& gradient : gradients_) {
      MPI_Allreduce(MPI_IN_PLACE, gradient.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
  }

  /// Turns the error at the layer's output into its gradient and the error at its input.
  void backward_layer(int layer) {
    for (std::size_t i = 0; i < error_.size(); ++i) {
      error_[i] *= 1 - activations_[layer + 1][i] * activations_[layer + 1][i];
    }
    Matrix& gradient = gradients_[layer];
    std::fill(gradient.begin(), gradient.end(), 0.0F);
    Matrix earlier(error_.size());
    for (std::size_t row = 0; row < batch_ * width_; row += width_) {
      for (std::size_t in = 0; in < width_; ++in) {
        const float input = activations_[layer][row + in];
        float sum = 0;
        for (std::size_t out = 0; out < width_; ++out) {
          gradient[in * width_ + out] += input * error_[row + out];
          sum += weights_[layer][in * width_ + out] * error_[row + out];
        }
        earlier[row + in] = sum;
      }
    }
    error_.swap(earlier);
  }

  void update() {
    const Range range("optimizer");
    const float rate = kLearningRate / static_cast<float>(std::max(batch_ * ranks_, width_));
    for (int layer = 0; layer < settings_.layers; ++layer) {
      for (std::size_t i = 0; i < width_ * width_; ++i) {
        weights_[layer][i] -= rate * gradients_[layer][i];
      }
    }
  }

  Settings settings_;
  int rank_;
  int ranks_;
  std::size_t width_;
  std::size_t batch_;
  std::vector<Matrix> weights_;
  std::vector<Matrix> gradients_;
  std::vector<Matrix> activations_;  ///< The batch, then each layer's output.
  Matrix error_;
};

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  const example::Settings settings =
      example::parse_settings(argc, argv, example::kDefaultBucketKib);
  if (settings.graph) {
    example::reject("--graph");
  }
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  example::Trainer trainer(settings, rank, ranks);
  MPI_Barrier(MPI_COMM_WORLD);
  example::run_steps(trainer, settings, rank, ranks);
  MPI_Finalize();
}
