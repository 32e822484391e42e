// Lets the CUPTI callbacks tell the NCCL plugin about launches, because NCCL itself does not say
// which kernel runs a call.
#pragma once

#include <atomic>
#include <cstdint>

namespace dprof::inject {

struct Launch {
  std::uint32_t correlation = 0;
  std::uint64_t graph_node = 0;  ///< Set if the launch was captured.
};

/// This thread's latest kernel launch.
inline constinit thread_local Launch last_launch;

/// False below the full level, when `last_launch.correlation` goes stale.
inline constinit std::atomic<bool> launches_are_seen{false};
inline constinit std::atomic<int> open_captures{0};
inline constinit std::atomic<bool> graphs_were_launched{false};

}  // namespace dprof::inject
