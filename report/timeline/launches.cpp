#include "report/timeline/launches.h"

#include <algorithm>

namespace dprof::report {
namespace {

constexpr Nanos kFirstReach = 10 * kMillisecond;
constexpr Nanos kReachGrowth = 8;
/// A GPU's clock is mapped onto its host's, so work can seem to start just before its launch.
constexpr Nanos kGpuClockSlack = 5 * kMillisecond;
/// A driver queues some thousands of launches. With this many events between, a record was lost.
constexpr std::size_t kMostEventsBetween = 2'000'000;

}  // namespace

std::vector<SlicePlace> linked_by_launch(const Timeline& timeline, std::size_t group,
                                         std::string_view track, AlignedInterval interval) {
  const Group& own = timeline.groups().at(group);
  const AlignedTime start = interval.start;
  std::uint64_t launch = 0;
  bool is_gpu_work = false;
  timeline.for_each_slice(own, {start, start + 1}, [&](const Track& on, const Slice& slice) {
    if (slice.launch != 0 && slice.interval == interval && on.name == track) {
      launch = slice.launch;
      is_gpu_work = on.section == Section::kGpu;
    }
  });

  std::vector<SlicePlace> linked;
  for (Nanos reach_ns = kFirstReach; launch != 0; reach_ns *= kReachGrowth) {
    const AlignedInterval within = is_gpu_work
                                       ? AlignedInterval{start - reach_ns, start + kGpuClockSlack}
                                       : AlignedInterval{start - kGpuClockSlack, start + reach_ns};
    const std::size_t found_before = linked.size();
    linked.clear();
    timeline.for_each_slice(own, within, [&](const Track& on, const Slice& slice) {
      if (slice.launch == launch && (on.section == Section::kGpu) != is_gpu_work) {
        linked.push_back({group, on.name, std::string(slice.name), slice.interval});
      }
    });
    // A graph's launch has many kernels, so look further until that finds no more.
    const bool is_whole = !linked.empty() && (is_gpu_work || linked.size() == found_before);
    if (is_whole || reach_ns > timeline.overlay().extent().length() ||
        timeline.estimate_events(own, within) > kMostEventsBetween) {
      break;
    }
  }
  std::ranges::stable_sort(linked, {},
                           [](const SlicePlace& place) { return place.interval.start; });
  return linked;
}

}  // namespace dprof::report
