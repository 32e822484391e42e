// Records the operations of PyTorch's Gloo backend, which opens a range such as "gloo:all_reduce"
// around each one. DistributedDataParallel calls it from C++, so no Python hook would see them all.
//
// A range says nothing of its group. But each group has threads of its own, which take its
// collectives in the order of the calls, so the thread gives the group and a count the number.
// Sends and receives run on the caller's thread, and are left to be matched by their times.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "collector/inject/api.h"
#include "collector/inject/python/record_function.h"
#include "collector/ring/mpi_records.h"

namespace dprof::inject::torch {
namespace {

using ring::MpiFunction;

/// Apart from the ids of NCCL's operations, and from MPI's.
constexpr std::uint64_t kFirstGlooId = std::uint64_t{1} << 61;

struct GlooGroup {
  std::uint64_t id = 0;
  std::array<std::atomic<std::int64_t>, static_cast<std::size_t>(MpiFunction::kSend)> counts{};
};

struct GlooWorker {
  pid_t thread = 0;
  GlooGroup* group = nullptr;
};

struct GlooCall {
  std::atomic<const void*> range{nullptr};
  std::uint64_t id = 0;
  std::int64_t start = 0;
};

using NameOfRange = const char* (*)(const void* range);

constinit NameOfRange name_of_range = nullptr;
constinit std::array<GlooGroup, 1024> gloo_groups{};
constinit std::size_t gloo_group_count = 0;
constinit std::array<GlooWorker, 4096> gloo_workers{};
constinit std::atomic<std::size_t> gloo_worker_count{0};
constinit std::array<GlooCall, 256> gloo_calls{};
constinit std::atomic<std::uint64_t> gloo_calls_made{0};

/// Null for any range but Gloo's.
const MpiFunction* gloo_function(std::string_view name) {
  using enum MpiFunction;
  static constexpr std::pair<std::string_view, MpiFunction> kPrefixes[] = {
      {"gloo:all_reduce", kAllReduce},
      {"gloo:sparse_all_reduce", kAllReduce},
      {"gloo:all_gather", kAllGather},
      {"gloo:reduce_scatter", kReduceScatter},
      {"gloo:all_to_all", kAllToAll},
      {"gloo:broadcast", kBroadcast},
      {"gloo:reduce", kReduce},
      {"gloo:gather", kGather},
      {"gloo:scatter", kScatter},
      {"gloo:barrier", kBarrier},
      {"gloo:send", kSend},
      {"gloo:recv", kRecv}};
  for (const auto& [prefix, function] : kPrefixes) {
    if (name.starts_with(prefix)) {
      return &function;
    }
  }
  return nullptr;
}

/// The newest entry holds, since the kernel uses a thread's id again.
GlooGroup* group_of_this_thread() {
  const pid_t thread = gettid();
  for (std::size_t index = gloo_worker_count; index-- > 0;) {
    if (gloo_workers[index].thread == thread) {
      return gloo_workers[index].group;
    }
  }
  return nullptr;
}

GlooCall* exchange_call(const void* held, const void* range) {
  for (GlooCall& call : gloo_calls) {
    if (const void* expected = held; call.range.load(std::memory_order_relaxed) == held &&
                                     call.range.compare_exchange_strong(expected, range)) {
      return &call;
    }
  }
  return nullptr;
}

NoContext on_gloo_start(const void* range) {
  const MpiFunction* function = gloo_function(name_of_range(range));
  if (function == nullptr) {
    return {};
  }
  ring::MpiOperationRecord record{.time = ring::now_ns(), .function = *function, .is_gloo = true};
  // Collectives are counted whether or not they are recorded.
  if (GlooGroup* group = *function < MpiFunction::kSend ? group_of_this_thread() : nullptr) {
    record.communicator = group->id;
    record.sequence = group->counts[static_cast<std::size_t>(*function)]++;
  }
  if (dprof_level(ring::kPythonSource) == ring::Level::kOff) {
    return {};
  }
  if (GlooCall* call = exchange_call(nullptr, range)) {
    call->id = record.id = kFirstGlooId + gloo_calls_made++;
    call->start = record.time;
    write_record(record);
  } else {
    dprof_count("lost_events", 1, "");
  }
  return {};
}

void on_gloo_end(const void* range, void* /*context*/) {
  const char* name = name_of_range(range);
  if (GlooCall* call = gloo_function(name) != nullptr ? exchange_call(range, range) : nullptr) {
    const std::int64_t now = ring::now_ns();
    write_record(ring::MpiCompletionRecord{.time = now, .operation = call->id});
    dprof_range(ring::RangeClass::kAnnotation, name, "gloo", call->start, now);
    call->range = nullptr;
  }
}

}  // namespace

/// Adds the callbacks, once. `library` is the path of the loaded torch._C. False if it lacks them.
DPROF_EXPORT bool dprof_hook_gloo(const char* library) noexcept {
  if (name_of_range != nullptr) {
    return true;
  }
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  std::uint64_t (*add)(Callback) = nullptr;
  if (loaded == nullptr || !find_in_pytorch(loaded, add, kAddCallback) ||
      !find_in_pytorch(loaded, name_of_range, kNameOfCall)) {
    return false;
  }
  Callback callback{
      .start = on_gloo_start, .end = on_gloo_end, .scopes = {}, .needs_inputs = false};
  callback.scopes[kUserScope] = true;
  add(callback);
  return true;
}

/// Announces a group before its first operation. The caller holds Python's lock. The operations of
/// a group that finds no room are matched by their order.
DPROF_EXPORT void dprof_add_gloo_group(std::uint64_t id, const char* name, std::int32_t size,
                                       std::int32_t position, const pid_t* threads,
                                       std::size_t thread_count) noexcept {
  dprof_level(ring::kPythonSource);
  dprof_source("gloo", nullptr);
  if (gloo_group_count == gloo_groups.size() ||
      gloo_worker_count + thread_count > gloo_workers.size()) {
    return;
  }
  GlooGroup& group = gloo_groups[gloo_group_count++];
  group.id = id;
  for (std::size_t index = 0; index < thread_count; ++index) {
    gloo_workers[gloo_worker_count] = {threads[index], &group};
    ++gloo_worker_count;
  }
  write_record(ring::MpiCommunicatorRecord{id, size, position, true}, ring::Weight::kFact, name);
}

}  // namespace dprof::inject::torch
