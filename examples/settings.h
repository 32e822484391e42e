// The switches that `train` and `train-mpi` share, and the faults that they plant on the host.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>

namespace example {

constexpr const char* kUsage = R"(Trains a small network, data-parallel, with faults on request.
  --steps N        steps to run (10)
  --layers N       layers, each with one all-reduce (4)
  --bucket-kib N   size of a layer's gradient
  --load-ms MS     time that every rank spends loading a batch (2)
  --no-overlap     reduce the gradients after the backward pass, not during it
  --graph          capture a step in a CUDA graph and replay it (train only)
  --late-rank R    this rank's host is late in load_batch
  --late-ms MS       by this much (40)
  --late-from STEP   from this step on (0)
  --late-by HOW      sleep or spin (sleep)
  --slow-rank R    this rank repeats its forward pass
  --slow-times N     this many times (40)
  --stuck-rank R   this rank stops for good in load_batch
  --stuck-at STEP    in this step (3)
)";

struct Settings {
  int steps = 10;
  int layers = 4;
  int bucket_kib = 0;
  int load_ms = 2;
  int late_rank = -1;
  int late_ms = 40;
  int late_from = 0;
  int slow_rank = -1;
  int slow_times = 40;
  int stuck_rank = -1;
  int stuck_at = 3;
  bool late_by_spinning = false;
  bool overlap = true;
  bool graph = false;

  /// A layer is a square matrix of floats that fills a bucket.
  int width() const { return static_cast<int>(std::sqrt(bucket_kib * 1024.0 / sizeof(float))); }
  int forward_passes(int rank) const { return rank == slow_rank ? slow_times : 1; }
};

[[noreturn]] inline void reject(const std::string& flag) {
  std::fprintf(stderr, "cannot use '%s'\n%s", flag.c_str(), kUsage);
  std::exit(2);
}

inline Settings parse_settings(int argc, char** argv, int default_bucket_kib) {
  Settings settings;
  settings.bucket_kib = default_bucket_kib;
  const std::map<std::string, int*> numbers = {
      {"--steps", &settings.steps},           {"--layers", &settings.layers},
      {"--bucket-kib", &settings.bucket_kib}, {"--load-ms", &settings.load_ms},
      {"--late-rank", &settings.late_rank},   {"--late-ms", &settings.late_ms},
      {"--late-from", &settings.late_from},   {"--slow-rank", &settings.slow_rank},
      {"--slow-times", &settings.slow_times}, {"--stuck-rank", &settings.stuck_rank},
      {"--stuck-at", &settings.stuck_at}};
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    if (flag == "--help") {
      std::fputs(kUsage, stdout);
      std::exit(0);
    }
    if (flag == "--no-overlap" || flag == "--graph") {
      settings.overlap = settings.overlap && flag != "--no-overlap";
      settings.graph = settings.graph || flag == "--graph";
      continue;
    }
    const std::string value = ++i < argc ? argv[i] : "";
    if (flag == "--late-by" && (value == "sleep" || value == "spin")) {
      settings.late_by_spinning = value == "spin";
    } else if (numbers.count(flag) != 0 && !value.empty() && value.size() < 10 &&
               value.find_first_not_of("0123456789") == std::string::npos) {
      *numbers.at(flag) = std::stoi(value);
    } else {
      reject(flag + " " + value);
    }
  }
  for (const std::string flag : {"--steps", "--layers", "--bucket-kib"}) {
    if (*numbers.at(flag) == 0) {
      reject(flag + " 0");
    }
  }
  return settings;
}

/// Not inlined, so that stack samples name it.
[[gnu::noinline]] inline void decode_samples(std::chrono::milliseconds length) {
  const auto end = std::chrono::steady_clock::now() + length;
  volatile double checksum = 1;
  while (std::chrono::steady_clock::now() < end) {
    for (int i = 0; i < 10'000; ++i) {
      checksum = checksum * 0.5 + i;
    }
  }
}

/// Stands for reading a batch from storage, which is where the host's faults are planted.
inline void wait_for_storage(const Settings& settings, int rank, int step) {
  std::this_thread::sleep_for(std::chrono::milliseconds(settings.load_ms));
  while (rank == settings.stuck_rank && step == settings.stuck_at) {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }
  if (rank != settings.late_rank || step < settings.late_from) {
    return;
  }
  if (settings.late_by_spinning) {
    decode_samples(std::chrono::milliseconds(settings.late_ms));
  } else {
    std::this_thread::sleep_for(std::chrono::milliseconds(settings.late_ms));
  }
}

/// Fills `values` with repeatable numbers between -scale and scale.
inline void fill_random(float* values, std::size_t count, unsigned seed, float scale) {
  unsigned state = seed * 2654435761U + 1;
  for (std::size_t i = 0; i < count; ++i) {
    state = state * 1664525U + 1013904223U;
    values[i] = scale * (static_cast<float>(state >> 8) / (1 << 23) - 1);
  }
}

/// Runs the steps, and has rank 0 print the loss and the mean step time. The first step is not
/// timed, since it includes setting up connections.
template <class Trainer>
void run_steps(Trainer& trainer, const Settings& settings, int rank, int ranks) {
  using Clock = std::chrono::steady_clock;
  const double first_loss = trainer.step(0);
  const auto start = Clock::now();
  double loss = first_loss;
  for (int step = 1; step < settings.steps; ++step) {
    loss = trainer.step(step);
  }
  const std::chrono::duration<double, std::milli> timed = Clock::now() - start;
  if (rank == 0) {
    std::printf("%d ranks, %d steps, %.2f ms a step, loss %.4f to %.4f\n", ranks, settings.steps,
                timed.count() / std::max(1, settings.steps - 1), first_loss, loss);
  }
}

}  // namespace example
