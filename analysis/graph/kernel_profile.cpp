#include "analysis/graph/kernel_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace dprof::analysis {
namespace {

bool same_shape(const Kernel& a, const Kernel& b) {
  return a.name == b.name && a.grid_x == b.grid_x && a.grid_y == b.grid_y && a.grid_z == b.grid_z;
}

double mean_launch_ns(const KernelUse& use) {
  return static_cast<double>(use.ns) / static_cast<double>(use.count);
}

}  // namespace

std::vector<KernelTime> kernel_times_of(const Graph& graph, RankIndex rank,
                                        std::optional<int> iteration) {
  const auto from = [&](RankIndex first) {
    return std::ranges::lower_bound(graph.kernel_times, graph.first_node[first], {},
                                    &KernelTime::node);
  };
  std::vector<KernelTime> times;
  std::copy_if(from(rank), from(rank + 1), std::back_inserter(times), [&](const KernelTime& time) {
    const int own = graph.nodes[time.node].iteration;
    return own >= 0 && own == iteration.value_or(own);
  });
  return times;
}

KernelProfile kernel_profile(const Graph& graph, RankIndex rank, std::optional<int> iteration) {
  KernelProfile profile;
  for (const KernelTime& time : kernel_times_of(graph, rank, iteration)) {
    const KernelShape& shape = graph.shapes[time.shape];
    KernelUse& use = profile[graph.labels[shape.label].name];
    use.count += time.count;
    use.ns += static_cast<Nanos>(time.ns);
    if (const double mean_ns = static_cast<double>(time.ns) / time.count;
        mean_ns >= use.longest_mean_ns) {
      use.longest_mean_ns = mean_ns;
      use.longest = shape.launch;
      use.full_name = graph.labels[shape.full_name].name;
    }
  }
  return profile;
}

KernelProfile operator_profile(const Graph& graph, RankIndex rank, std::optional<int> iteration) {
  KernelProfile profile;
  std::map<std::uint32_t, std::int64_t> launches_by_shape;
  for (const KernelTime& time : kernel_times_of(graph, rank, iteration)) {
    const StringId key = graph.shapes[time.shape].operator_key;
    // Where the operator is not known, nothing says that another rank does the same.
    KernelUse& use =
        profile[key == StringId{} ? fmt::format("unknown on {}", rank) : std::to_string(key.value)];
    use.ns += static_cast<Nanos>(time.ns);
    use.count = std::max(use.count, launches_by_shape[time.shape] += time.count);
  }
  return profile;
}

double foreign_kernel_ns(const KernelProfile& own, const KernelProfile& peer) {
  double ns = 0;
  for (const auto& [name, use] : own) {
    const auto same = peer.find(name);
    const bool known = same != peer.end() && same_shape(use.longest, same->second.longest);
    ns += known ? 0 : static_cast<double>(use.ns - (same == peer.end() ? 0 : same->second.ns));
  }
  return ns;
}

SameWork same_work(const KernelProfile& own, const KernelProfile& peer) {
  SameWork work;
  for (const auto& [name, use] : own) {
    const auto same = peer.find(name);
    if (same != peer.end() && same_shape(use.longest, same->second.longest)) {
      const auto count = static_cast<double>(std::min(use.count, same->second.count));
      work.own_ns += count * mean_launch_ns(use);
      work.peer_ns += count * mean_launch_ns(same->second);
    }
  }
  return work;
}

bool same_work_is_slower(const KernelProfile& own, const KernelProfile& peer) {
  const SameWork work = same_work(own, peer);
  return 2 * (work.own_ns - work.peer_ns) > time_in(own) - time_in(peer);
}

double time_in(const KernelProfile& profile) {
  double ns = 0;
  for (const auto& [name, use] : profile) {
    ns += static_cast<double>(use.ns);
  }
  return ns;
}

std::int64_t launches_in(const KernelProfile& profile) {
  std::int64_t launches = 0;
  for (const auto& [name, use] : profile) {
    launches += use.count;
  }
  return launches;
}

}  // namespace dprof::analysis
