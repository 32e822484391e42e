#include "collector/host/pm/sampler.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "transport/this_host.h"

namespace dprof::collector::pm {
namespace {

/// A kernel of 200 µs then holds 9 whole samples, of which 3 are used.
constexpr Nanos kSampleInterval = 20 * kMicrosecond;
/// With room for a burst that ends late, and for GPUs that count cycles, of which 1.5 pass in 1 ns.
constexpr auto kMostSamples = static_cast<std::uint32_t>(2 * kLongestBurst / kSampleInterval);
/// CUPTI takes some 200 µs of CPU to evaluate a sample. Using only one in so many costs as much as
/// a shorter burst, and covers more of a long step.
constexpr std::size_t kSampleStride = 3;
constexpr std::size_t kHardwareBufferBytes = std::size_t{256} << 20;

std::uint64_t clock_for_cupti() {
  return static_cast<std::uint64_t>(transport::local_now().ns);
}

void start_driver() {
  const SharedLibrary driver{"libcuda.so.1"};
  if (!driver) {
    throw Unavailable("the NVIDIA driver's libcuda.so.1 was not found");
  }
  if (const int error = driver.call(VendorFunction<unsigned>{"cuInit"}, 0U); error != 0) {
    throw Unavailable(fmt::format("the driver does not open the GPU (CUDA error {})", error),
                      "a MIG instance has no counters of its own; else check nvidia-smi");
  }
}

}  // namespace

Sampler::Sampler(const std::string& cupti_path) : cupti_(cupti_path) {
  start_driver();
  cupti_.library().call(kRegisterClock, clock_for_cupti);
  cupti_(Initialize{});
  chip_ = cupti_(ChipName{}).chip;
  sets_ = plan_metric_sets(cupti_, chip_);
}

std::vector<GpuSample> Sampler::burst(const std::function<void()>& wait) {
  const MetricSet& set = sets_[bursts_++ % sets_.size()];
  const std::shared_ptr<void> session(cupti_(Enable{}).session, [this](void* enabled) {
    cupti_.attempt(Disable{.session = enabled});
  });
  configure(session.get(), set);
  const LocalTime start = transport::local_now();
  cupti_(Start{.session = session.get()});
  wait();
  cupti_(Stop{.session = session.get()});
  const LocalTime end = transport::local_now();
  std::vector<GpuSample> samples = decode(session.get(), set);
  const auto is_outside = [&](const GpuSample& sample) {
    return sample.end < start - kMillisecond || sample.start > end + kMillisecond;
  };
  if (std::ranges::any_of(samples, is_outside)) {
    throw Unavailable("this CUPTI does not time its samples by the host's clock",
                      "use a later one; DPROF_CUPTI chooses it");
  }
  return samples;
}

void Sampler::configure(void* session, const MetricSet& set) const {
  // These have no timer, and count cycles of the GPU's system clock.
  const bool counts_cycles = chip_.starts_with("TU") || chip_ == "GA100";
  cupti_(Configure{.session = session,
                   .bytes = set.config().size(),
                   .config = set.config().data(),
                   .buffer_bytes = kHardwareBufferBytes,
                   .interval = kSampleInterval,
                   .trigger = counts_cycles ? Configure::kCycles : Configure::kNanoseconds});
}

std::vector<GpuSample> Sampler::decode(void* session, const MetricSet& set) {
  const std::vector<const char*> names = set.metrics();
  data_.resize(cupti_(DataSize{.session = session,
                               .names = names.data(),
                               .count = names.size(),
                               .most_samples = kMostSamples})
                   .bytes);
  cupti_(ClearData{.session = session, .bytes = data_.size(), .data = data_.data()});
  // What a full buffer did not take is missing from the burst's end, which harms no sample.
  cupti_(Decode{.session = session, .data = data_.data(), .bytes = data_.size()}, kOutOfMemory);
  const std::size_t count = cupti_(DataInfo{.data = data_.data(), .bytes = data_.size()}).completed;
  std::vector<GpuSample> samples;
  // The first sample counts from before the start.
  for (std::size_t index = 1; index < count; index += kSampleStride) {
    const SampleInfo info = cupti_(SampleInfo{
        .session = session, .data = data_.data(), .bytes = data_.size(), .sample = index});
    GpuSample sample{.start = {static_cast<Nanos>(info.start)},
                     .end = {static_cast<Nanos>(info.end)}};
    set.evaluate(data_, index, sample);
    if (sample.sm_active > 0 && sample.end > sample.start) {
      samples.push_back(sample);
    }
  }
  return samples;
}

}  // namespace dprof::collector::pm
