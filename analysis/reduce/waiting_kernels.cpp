#include "analysis/reduce/waiting_kernels.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/reduce/gpu_log.h"
#include "analysis/reduce/kernel_classifier.h"
#include "analysis/reduce/survey.h"
#include "trace/parallel.h"
#include "trace/window_reader.h"

namespace dprof::analysis {
namespace {

/// The sample has about this many events of each rank, and this many ranks.
constexpr double kSampledEvents = 50'000;
constexpr std::size_t kSampledRanks = 32;
/// The ends must lie this many times closer together than the starts.
constexpr Nanos kCloserEnds = 10;
/// One or two kernels can end together by chance.
constexpr int kFewestWaits = 3;
/// A kernel that waits for less than this share of the time can hide no fault.
constexpr double kLeastWaitingShare = 0.01;

struct KernelRuns {
  std::string name;
  std::vector<LocalInterval> intervals;  ///< By end.
};
using KernelSample = std::unordered_map<StringId, KernelRuns>;

/// A stretch from the middle of its events.
LocalInterval sampled_stretch(const Process& process) {
  const std::optional<LocalInterval> extent = process.extent();
  const double share = kSampledEvents / static_cast<double>(process.event_count() + 1);
  if (!extent || share >= 1) {
    return LocalInterval::everything();
  }
  std::vector<const EventBlock*> blocks;
  blocks.reserve(process.blocks.size());
  for (const auto& block : process.blocks) {
    blocks.push_back(block.get());
  }
  std::ranges::sort(blocks, {}, &EventBlock::last);
  const auto sampled = static_cast<std::size_t>(share * static_cast<double>(blocks.size())) + 1;
  const std::size_t first = (blocks.size() - sampled) / 2;
  return {first == 0 ? extent->start : blocks[first - 1]->last(),
          blocks[first + sampled - 1]->last()};
}

KernelSample sample_kernels(const Process& process, LocalInterval stretch, const Options& options) {
  KernelClassifier known(options.comm_pattern);
  KernelSample sample;
  std::map<std::pair<DeviceIndex, StreamId>, LocalTime> stream_ends;
  WindowReader reader(process, {Table::kKernels}, stretch);
  while (const Batch* batch = reader.next()) {
    for (const Kernel& kernel : batch->kernels) {
      if (!is_timed(kernel)) {
        continue;
      }
      // With programmatic dependent launch, a kernel starts early and waits for the one before.
      LocalTime& end =
          stream_ends.try_emplace({kernel.device, kernel.stream}, kernel.start).first->second;
      const LocalTime start = std::min(std::max(kernel.start, end), kernel.end);
      end = std::max(end, kernel.end);
      if (!known.communicates(kernel.name, batch->strings)) {
        sample[kernel.name].intervals.push_back({start, kernel.end});
      }
    }
  }
  for (auto& [name, runs] : sample) {
    runs.name = reader.strings()[name];
    std::ranges::sort(runs.intervals, {}, &LocalInterval::end);
  }
  return sample;
}

/// Pairs the runs in order, such that the longest of `own` meets the one that ends nearest to it.
bool waits_for(const std::vector<LocalInterval>& own, const std::vector<LocalInterval>& peer,
               Nanos least_wait_ns) {
  const auto longest = std::ranges::max_element(own, {}, &LocalInterval::length);
  const auto nearest = std::ranges::min_element(
      peer, {}, [&](LocalInterval other) { return std::abs(other.end - longest->end); });
  const std::ptrdiff_t shift = (nearest - peer.begin()) - (longest - own.begin());
  Nanos between_starts = 0;
  Nanos between_ends = 0;
  int waits = 0;
  for (std::ptrdiff_t i = std::max<std::ptrdiff_t>(0, -shift);
       i < std::min(std::ssize(own), std::ssize(peer) - shift); ++i) {
    const Nanos starts = std::abs(peer[i + shift].start - own[i].start);
    const Nanos ends = std::abs(peer[i + shift].end - own[i].end);
    between_starts += starts;
    between_ends += ends;
    waits += starts >= kStallNs && starts >= kCloserEnds * ends ? 1 : 0;
  }
  return waits >= kFewestWaits && between_starts >= least_wait_ns &&
         between_starts >= kCloserEnds * between_ends;
}

void compare_samples(const KernelSample& own, const KernelSample& peer,
                     std::set<std::string>& found) {
  LocalInterval extent{LocalTime::max(), LocalTime::min()};
  for (const auto& [name, runs] : own) {
    extent = hull(extent, {runs.intervals.front().start, runs.intervals.back().end});
  }
  for (const auto& [name, runs] : own) {
    const auto least_ns =
        static_cast<Nanos>(kLeastWaitingShare * static_cast<double>(extent.length()));
    if (const auto other = peer.find(name);
        other != peer.end() && (waits_for(runs.intervals, other->second.intervals, least_ns) ||
                                waits_for(other->second.intervals, runs.intervals, least_ns))) {
      found.insert(runs.name);
    }
  }
}

}  // namespace

std::vector<std::string> find_waiting_kernels(const std::vector<std::vector<const Process*>>& ranks,
                                              const Options& options) {
  std::map<std::string, std::vector<const Process*>> by_clock;
  for (const std::vector<const Process*>& rank : ranks) {
    const Process& main = main_process(rank);
    by_clock[main.clock].push_back(&main);
  }
  std::set<std::string> found;
  std::size_t room = kSampledRanks;
  for (const auto& [clock, all] : by_clock) {
    const std::span<const Process* const> processes(all.data(), std::min(all.size(), room));
    if (processes.size() < 2) {
      continue;
    }
    room -= processes.size();
    const LocalInterval stretch = sampled_stretch(*processes.front());
    std::vector<KernelSample> samples(processes.size());
    parallel_for(
        samples.size(),
        [&](std::size_t i) { samples[i] = sample_kernels(*processes[i], stretch, options); },
        options.threads);
    // The members of a group are evenly spaced ranks.
    for (std::size_t stride = 1; stride < samples.size(); stride *= 2) {
      for (std::size_t i = 0; i + stride < samples.size(); ++i) {
        compare_samples(samples[i], samples[i + stride], found);
      }
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace dprof::analysis
