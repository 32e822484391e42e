// A stand-in for CUPTI, with `fake_*` functions through which a test plays the driver and the GPU.
// Like the real one, it holds a buffer back while any of its records is unfinished, and writes
// their times on the clock that its client registered.

#include <cupti.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

namespace {

using FakeKernel = CUpti_ActivityKernel9;

constexpr std::array kFakeFunctions = {"invalid",
                                       "cuLaunchKernelEx",
                                       "cuGraphLaunch",
                                       "cuEventRecord",
                                       "cuStreamWaitEvent",
                                       "cuStreamSynchronize",
                                       "cuProfilerStart",
                                       "cuStreamBeginCapture_v2",
                                       "cuStreamEndCapture",
                                       "cuGraphExecDestroy",
                                       "cuGraphInstantiateWithFlags",
                                       "cuMemcpyPeerAsync"};

struct FakeCupti {
  std::recursive_mutex mutex;
  CUpti_CallbackFunc callback = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<std::pair<int, std::uint32_t>> callbacks;
  std::set<int> kinds;
  std::uint64_t clock_offset = 0;  ///< Of the registered clock from CLOCK_MONOTONIC_RAW.
  std::uint8_t* buffer = nullptr;
  std::size_t size = 0;
  std::size_t filled = 0;
  int unfinished = 0;
  CUresult result = CUDA_SUCCESS;

  void notify(CUpti_CallbackDomain domain, std::uint32_t id, const void* data) {
    std::unique_lock lock(mutex);
    if (callbacks.contains({domain, id})) {
      lock.unlock();
      callback(nullptr, domain, id, data);
    }
  }

  std::uint64_t stamp(std::uint64_t time) const { return time != 0 ? time + clock_offset : 0; }

  void deliver() {
    if (buffer != nullptr) {
      complete(nullptr, 0, std::exchange(buffer, nullptr), size, std::exchange(filled, 0));
    }
  }
};

FakeCupti& fake = *new FakeCupti;

std::uint32_t function_id(std::string_view name) {
  std::uint32_t id = 0;
  while (kFakeFunctions.at(id) != name) {
    ++id;
  }
  return id;
}

CUptiResult set_kind(CUpti_ActivityKind kind, bool on) {
  const std::lock_guard lock(fake.mutex);
  fake.kinds.erase(kind);
  if (on) {
    fake.kinds.insert(kind);
  }
  return CUPTI_SUCCESS;
}

}  // namespace

extern "C" {

int fake_subscribers = 0;
int fake_clocks = 0;
int fake_enable_ms = 0;
int fake_taken_over = 0;
int fake_dropped = 0;  ///< Negative to fail the query.

int fake_callbacks_on(const char* name) {
  const std::lock_guard lock(fake.mutex);
  return fake.callbacks.contains({CUPTI_CB_DOMAIN_DRIVER_API, function_id(name)}) ? 1 : 0;
}

int fake_kind_on(int kind) {
  const std::lock_guard lock(fake.mutex);
  return fake.kinds.contains(kind) ? 1 : 0;
}

void fake_context() {
  const CUpti_ResourceData resource{.context = reinterpret_cast<CUcontext>(&fake)};
  fake.notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &resource);
}

void fake_call(const char* name, int is_exit, const void* parameters, std::uint32_t correlation) {
  const CUpti_CallbackData call{.callbackSite = is_exit != 0 ? CUPTI_API_EXIT : CUPTI_API_ENTER,
                                .functionParams = parameters,
                                .functionReturnValue = &fake.result,
                                .context = reinterpret_cast<CUcontext>(&fake),
                                .correlationId = correlation};
  fake.notify(CUPTI_CB_DOMAIN_DRIVER_API, function_id(name), &call);
}

/// A node's handle is its id. Without an original, the node is created rather than cloned.
void fake_node(CUgraphNode node, CUgraphNode original) {
  CUpti_GraphData graph{.node = node, .originalNode = original};
  const CUpti_ResourceData resource{.resourceDescriptor = &graph};
  fake.notify(CUPTI_CB_DOMAIN_RESOURCE,
              original != nullptr ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED
                                  : CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
              &resource);
}

void fake_destroy_node(CUgraphNode node) {
  CUpti_GraphData graph{.node = node};
  const CUpti_ResourceData resource{.resourceDescriptor = &graph};
  fake.notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, &resource);
}

/// With `running`, the record stays unfinished until `fake_finish`.
FakeKernel* fake_kernel(const char* name, std::uint32_t correlation, std::uint64_t node,
                        std::uint64_t start, std::uint64_t end, int running) {
  const std::lock_guard lock(fake.mutex);
  if (fake_kind_on(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == 0 || fake_taken_over != 0) {
    return nullptr;
  }
  if (fake.filled + sizeof(FakeKernel) > fake.size) {
    fake.deliver();
  }
  if (std::size_t most = 0; fake.buffer == nullptr) {
    fake.request(&fake.buffer, &fake.size, &most);
  }
  const FakeKernel kernel{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                          .registersPerThread = 32,
                          .start = fake.stamp(start),
                          .end = fake.stamp(end),
                          .streamId = 7,
                          .gridX = 3,
                          .blockX = 64,
                          .correlationId = correlation,
                          .name = name,
                          .graphNodeId = node};
  fake.unfinished += running;
  void* place = fake.buffer + std::exchange(fake.filled, fake.filled + sizeof(kernel));
  return static_cast<FakeKernel*>(std::memcpy(place, &kernel, sizeof(kernel)));
}

/// As another client would, when it is handed a buffer that it did not lend.
void fake_take_buffer_away() {
  const std::lock_guard lock(fake.mutex);
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  const auto start = reinterpret_cast<std::uintptr_t>(std::exchange(fake.buffer, nullptr));
  mprotect(reinterpret_cast<void*>(start / page * page), page, PROT_NONE);
  fake_taken_over = 1;
}

void fake_finish(FakeKernel* kernel, std::uint64_t start, std::uint64_t end) {
  const std::lock_guard lock(fake.mutex);
  kernel->start = fake.stamp(start);
  kernel->end = fake.stamp(end);
  --fake.unfinished;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
  fake.callback = callback;
  return fake_subscribers++ == 0 ? CUPTI_SUCCESS : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  --fake_subscribers;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(std::uint32_t on, CUpti_SubscriberHandle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const std::lock_guard lock(fake.mutex);
  fake.callbacks.erase({domain, id});
  if (on != 0) {
    fake.callbacks.insert({domain, id});
  }
  return CUPTI_SUCCESS;
}

// dprof answers these itself. Reaching one here would be the end of its recording.

CUptiResult cuptiEnableDomain(std::uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain) {
  return CUPTI_ERROR_UNKNOWN;
}

CUptiResult cuptiGetTimestamp(std::uint64_t*) {
  return CUPTI_ERROR_UNKNOWN;
}

CUptiResult cuptiFinalize() {
  return CUPTI_ERROR_UNKNOWN;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, std::uint32_t id, const char** name) {
  *name = id < kFakeFunctions.size() ? kFakeFunctions[id] : nullptr;
  return *name != nullptr ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetResultString(CUptiResult, const char**) {
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, std::uint8_t, std::uint32_t* id) {
  *id = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(stream));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext, std::uint32_t* id) {
  *id = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, std::uint64_t* id) {
  *id = reinterpret_cast<std::uintptr_t>(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  ++fake_clocks;
  timespec raw{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &raw);
  // The second reading is the later, by far less than the minutes that this rounds away.
  fake.clock_offset = (clock() - (raw.tv_sec * 1'000'000'000ULL + raw.tv_nsec)) >> 40 << 40;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  fake.request = request;
  fake.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, std::size_t*, void*) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  usleep(kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? fake_enable_ms * 1000 : 0);
  return set_kind(kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return set_kind(kind, false);
}

CUptiResult cuptiActivityFlushAll(std::uint32_t flags) {
  const std::lock_guard lock(fake.mutex);
  if (fake.unfinished == 0 || flags != 0) {
    fake.deliver();
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t size,
                                       CUpti_Activity** record) {
  const std::lock_guard lock(fake.mutex);
  std::uint8_t* next =
      *record != nullptr ? reinterpret_cast<std::uint8_t*>(*record) + sizeof(FakeKernel) : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  const bool exists =
      next + sizeof(FakeKernel) <= buffer + size && (*record)->kind != CUPTI_ACTIVITY_KIND_INVALID;
  return exists ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, std::uint32_t, std::size_t* dropped) {
  if (fake_dropped < 0) {
    return CUPTI_ERROR_UNKNOWN;
  }
  *dropped = __atomic_exchange_n(&fake_dropped, 0, __ATOMIC_SEQ_CST);
  return CUPTI_SUCCESS;
}

}  // extern "C"
