#include "launch/wrap/gpu_counters.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "collector/host/pm/sampler.h"
#include "collector/host/system.h"
#include "trace/metrics.h"
#include "transport/this_host.h"

namespace dprof::launch {
namespace {

namespace pm = collector::pm;

// Steps repeat, so a long job needs few bursts: each pause is 10% longer than the one before.
constexpr Nanos kFirstPause = 200 * kMillisecond;
constexpr int kPauseGrowthPct = 10;
constexpr Nanos kLongestPause = 60 * kSecond;
/// Evaluating a burst takes most of a second, which must not come out of the job's cores.
constexpr int kLowestPriority = 19;

// The words of the child's command line.
enum GpuCounterWord : std::uint8_t { kUuidWord, kCuptiWord };

/// The job's own CUPTI suits the driver, and may be in a folder that only the job knows.
std::string cupti_of(pid_t pid) {
  const std::string maps =
      collector::read_kernel_file(fmt::format("/proc/{}/maps", pid)).value_or("");
  for (const std::string_view line : collector::split(maps, '\n')) {
    if (line.find("/libcupti.so") != std::string_view::npos) {
      return std::string(line.substr(line.find('/')));
    }
  }
  return "";
}

/// Takes a burst whenever the wrapper has asked since the last pause, until it hangs up.
void sample_on_request(const std::string& uuid, pm::Sampler& sampler, WrapperLink& wrapper) {
  Nanos pause = kFirstPause;
  bool has_sampled = false;
  while (wrapper.await_request()) {
    Batch rows;
    try {
      rows.gpu_samples = sampler.burst([&] { wrapper.pause(pm::kLongestBurst); });
      if (!std::exchange(has_sampled, true)) {
        rows.add_source(metric::kGpuCountersSource, true);
      }
    } catch (const pm::Busy& refusal) {
      if (!has_sampled) {
        rows.add_source(metric::kGpuCountersSource, false, refusal.with_remedy());
      }
    }
    const StringId gpu = rows.strings.intern(uuid);
    for (GpuSample& sample : rows.gpu_samples) {
      sample.gpu = gpu;
    }
    wrapper.send(rows);
    wrapper.pause(pause);
    pause = std::min(pause + pause * kPauseGrowthPct / 100, kLongestPause);
  }
}

}  // namespace

void gpu_counter_main(const std::vector<std::string>& words) {
  WrapperLink wrapper(kGpuCounterProcessName);
  setpriority(PRIO_PROCESS, 0, kLowestPriority);
  setenv("CUDA_VISIBLE_DEVICES", words.at(kUuidWord).c_str(), 1);
  // As a client of MPS, it could take the job's ranks down with it.
  setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null", 1);
  unsetenv("CUDA_INJECTION64_PATH");
  try {
    pm::Sampler sampler(words.at(kCuptiWord));
    sample_on_request(words.at(kUuidWord), sampler, wrapper);
  } catch (const collector::Unavailable& absence) {
    Batch rows;
    rows.add_source(metric::kGpuCountersSource, false, absence.with_remedy());
    wrapper.send(rows);
  }
  _exit(0);
}

void GpuCounters::poll(Batch& rows, bool is_wanted) {
  for (const Device& device : rows.devices) {
    if (const std::string& uuid = rows.strings[device.uuid]; !uuid.empty()) {
      gpus_.try_emplace(device.index, Gpu{uuid, HostLock("dprof-counters-" + uuid)});
    }
  }
  for (auto& [index, gpu] : gpus_) {
    const bool wants_burst =
        is_wanted && std::ranges::find(rows.kernels, index, &Kernel::device) != rows.kernels.end();
    gpu.was_wanted = gpu.was_wanted || wants_burst;
    if (wants_burst && gpu.lock.try_to_hold(transport::local_now())) {
      if (!gpu.sampler) {
        gpu.sampler.emplace(
            std::vector{std::string(kGpuCounterProcessName), gpu.uuid, cupti_of(rank_)});
      }
      gpu.sampler->request();
    }
    if (gpu.sampler) {
      gpu.sampler->poll(rows);
    }
  }
}

void GpuCounters::finish(Batch& rows) {
  for (auto& [index, gpu] : gpus_) {
    if (gpu.sampler) {
      gpu.sampler->hang_up();
    }
  }
  for (auto& [index, gpu] : gpus_) {
    if (gpu.sampler) {
      gpu.sampler->finish(rows);
    } else if (gpu.was_wanted) {
      rows.add_source(metric::kGpuCountersSource, false,
                      "on a GPU that is shared, only the first rank to run a kernel is sampled");
    }
  }
  gpus_.clear();
}

}  // namespace dprof::launch
