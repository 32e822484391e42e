// callbacks ORDERS ANSWERS, under dprof-wrap: for each name read from the first pipe, answers with
// the nanoseconds that one such event costs its thread. NCCL's side is simulated.

#include <array>
#include <fstream>
#include <string>

#include "collector/inject/api.h"
#include "collector/inject/nccl/abi.h"
#include "examples/nvtx_client.h"

namespace nccl = dprof::inject::nccl;
namespace ring = dprof::ring;

extern "C" nccl::Plugin<5> ncclProfiler_v5;

namespace {

/// Few enough for the ring to hold, so that no write is a cheap drop.
constexpr int kEvents = 20'000;

template <class Event>
double cost_of(Event event) {
  const std::int64_t start = ring::now_ns();
  for (int i = 0; i < kEvents; ++i) {
    event();
  }
  return static_cast<double>(ring::now_ns() - start) / kEvents;
}

/// The twelve callbacks of one eager all-reduce, in NCCL 2.28's order.
void all_reduce(void* context) {
  const auto& plugin = ncclProfiler_v5;
  const auto start = [&](nccl::Descriptor<5> event) {
    void* handle = nullptr;
    plugin.start_event(context, &handle, &event);
    return handle;
  };
  constexpr std::array<int, 2> kGroupStates = {23, 24};
  void* group = start({.type = nccl::kGroupApi, .group_api = {}});
  plugin.record_state(group, static_cast<nccl::State>(kGroupStates[0]), nullptr);
  void* call = start(
      {.type = nccl::kCollApi, .parent = group, .coll_api = {"AllReduce", 1024, "ncclFloat32"}});
  plugin.stop_event(call);
  plugin.record_state(group, static_cast<nccl::State>(kGroupStates[1]), nullptr);
  plugin.stop_event(start({.type = nccl::kKernelLaunch, .parent = group}));
  void* plan = start({.type = nccl::kGroup});
  plugin.stop_event(
      start({.type = nccl::kColl,
             .parent = call,
             .coll = {.function = "AllReduce", .algorithm = "RING", .protocol = "SIMPLE"}}));
  plugin.stop_event(plan);
  plugin.stop_event(group);
}

double measure(const std::string& name, void* context) {
  if (name == "nvtx") {
    return cost_of([] {
      example::nvtxRangePushA("forward");
      example::nvtxRangePop();
    });
  }
  if (name == "ring") {
    return cost_of([] { dprof::inject::write_record(ring::NvtxPopRecord{}); });
  }
  if (name == "nccl") {
    return cost_of([context] { all_reduce(context); });
  }
  return cost_of(ring::now_ns);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::ifstream orders(argv[1]);
  std::ofstream answers(argv[2]);
  void* context = nullptr;
  int mask = 0;
  ncclProfiler_v5.init(&context, 1, &mask, nullptr, 1, 1, 0, nullptr);
  for (std::string name; orders >> name;) {
    answers << measure(name, context) << '\n' << std::flush;
  }
}
