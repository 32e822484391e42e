#include "collector/inject/cupti/calls.h"

#include <unwind.h>

#include <cstdlib>
#include <utility>

#include "collector/inject/cupti/devices.h"
#include "collector/inject/cupti/graphs.h"
#include "collector/inject/cupti/guest.h"
#include "collector/inject/cupti/peer_copies.h"
#include "collector/inject/cupti/switches.h"
#include "collector/inject/launches.h"
#include "collector/inject/nccl/events.h"
#include "collector/inject/session.h"
#include "collector/ring/cuda_records.h"

namespace dprof::inject::cupti {
namespace {

using ring::StreamAction;

enum class Role : std::uint8_t {
  kUntraced,
  kLaunch,
  kPlain,
  kBlocking,
  kEventRecord,
  kStreamWaitEvent,
  kEventSync,
  kStreamSync,
  kDeviceSync,
  // These are traced at every level.
  kProfiler,
  kGraphLaunch,
  kCreateGraph,
  kBeginCapture,
  kEndCapture,
  kInstantiate,
  kUpdateGraph,
  kDestroyGraph,
};

/// Functions are chosen by name, which also covers their `_v2` and `_ptsz` forms and those of a
/// CUPTI newer than these headers. The first prefix that fits decides.
constexpr std::pair<std::string_view, Role> kRoles[] = {
    {"cuLaunchKernel", Role::kLaunch},
    {"cuLaunchCooperativeKernel", Role::kLaunch},
    {"cuMemcpy", Role::kBlocking},
    {"cuMemset", Role::kPlain},
    {"cuMemAlloc", Role::kBlocking},
    {"cuMemHostAlloc", Role::kBlocking},
    {"cuMemCreate", Role::kBlocking},
    {"cuMemFree", Role::kBlocking},
    {"cuMemRelease", Role::kBlocking},
    {"cuEventRecord", Role::kEventRecord},
    {"cuStreamWaitEvent", Role::kStreamWaitEvent},
    {"cuEventSynchronize", Role::kEventSync},
    {"cuStreamSynchronize", Role::kStreamSync},
    {"cuCtxSynchronize", Role::kDeviceSync},
    {"cuProfilerSt", Role::kProfiler},
    {"cuGraphLaunch", Role::kGraphLaunch},
    {"cuGraphCreate", Role::kCreateGraph},
    {"cuStreamBeginCapture", Role::kBeginCapture},
    {"cuStreamEndCapture", Role::kEndCapture},
    {"cuGraphInstantiate", Role::kInstantiate},
    {"cuGraphExecUpdate", Role::kUpdateGraph},
    {"cuGraphExecDestroy", Role::kDestroyGraph},
};

constexpr std::array kResourceCallbacks = {
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
    CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING};

struct DriverFunction {
  Role role = Role::kUntraced;
  bool per_thread_stream = false;
};

constinit std::array<DriverFunction, kCallbacksInDomain> driver_functions;
constinit bool with_backtraces = false;
constinit ring::BacktraceThresholds backtrace_thresholds{};

/// Where a call's entry left its time. Turning callbacks on during a call gives an exit alone.
struct Entry {
  std::int64_t time = 0;
  std::uint32_t correlation = 0;
};
/// The driver may call one traced function from another, but not deeply.
constinit thread_local std::array<Entry, 4> entries;

Entry& entry_of(const CUpti_CallbackData& call, CUpti_CallbackId function) {
  return entries[(call.correlationId + function) % entries.size()];
}

/// The leading parameters that are read are all pointers.
template <class Pointer>
Pointer parameter(const CUpti_CallbackData& call, int index) {
  return static_cast<const Pointer*>(call.functionParams)[index];
}

struct Backtrace {
  std::array<std::uint64_t, 48> addresses;
  std::size_t size = 0;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* into) {
  auto& trace = *static_cast<Backtrace*>(into);
  trace.addresses[trace.size++] = _Unwind_GetIP(frame);
  return trace.size < trace.addresses.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

ring::CallClass class_of(Role role) {
  switch (role) {
    case Role::kLaunch:
    case Role::kGraphLaunch:
      return ring::kKernelCall;
    case Role::kPlain:
    case Role::kBlocking:
      return ring::kMemoryCall;
    case Role::kStreamWaitEvent:
    case Role::kEventSync:
    case Role::kStreamSync:
    case Role::kDeviceSync:
      return ring::kSyncCall;
    default:
      return ring::kOtherCall;
  }
}

void read_backtrace_thresholds() {
  char* text = std::getenv(ring::kBacktraceVariable);
  for (std::int64_t& threshold : backtrace_thresholds) {
    threshold = text != nullptr ? std::strtoll(text + (*text == ',' ? 1 : 0), &text, 10) : 0;
  }
}

[[gnu::noinline]] void emit_with_backtrace(const ring::CallRecord& record) {
  Backtrace trace;
  _Unwind_Backtrace(add_frame, &trace);
  emit(record, ring::Weight::kEvent,
       {reinterpret_cast<const char*>(trace.addresses.data()), trace.size * sizeof(std::uint64_t)});
}

void emit_stream_action(const CUpti_CallbackData& call, DriverFunction function,
                        std::int64_t time) {
  const auto send = [&](StreamAction action, CUevent event, Place place) {
    emit(ring::StreamRecord{time, reinterpret_cast<std::uintptr_t>(event), call.correlationId,
                            place.stream, place.device, action});
  };
  const auto stream = [&](int index) {
    return place_of(call.context, parameter<CUstream>(call, index), function.per_thread_stream);
  };
  switch (function.role) {
    case Role::kEventRecord:
      return send(StreamAction::kEventRecord, parameter<CUevent>(call, 0), stream(1));
    case Role::kStreamWaitEvent:
      return send(StreamAction::kStreamWaitEvent, parameter<CUevent>(call, 1), stream(0));
    case Role::kEventSync:
      return send(StreamAction::kEventSync, parameter<CUevent>(call, 0), {});
    case Role::kStreamSync:
      return send(StreamAction::kStreamSync, nullptr, stream(0));
    case Role::kDeviceSync:
      return send(StreamAction::kDeviceSync, nullptr, {.device = device_of(call.context)});
    case Role::kBeginCapture:
      return send(StreamAction::kBeginCapture, nullptr, stream(0));
    case Role::kEndCapture:
      return send(StreamAction::kEndCapture, nullptr, stream(0));
    default:
      return;
  }
}

void on_entry(const CUpti_CallbackData& call, CUpti_CallbackId id, Role role) {
  const std::int64_t time = ring::now_ns();
  entry_of(call, id) = {time, call.correlationId};
  if (launches_are_seen.load(std::memory_order_relaxed)) {
    newest_correlation.store(call.correlationId, std::memory_order_relaxed);
  }
  switch (role) {
    case Role::kLaunch:
      last_launch = {call.correlationId};
      return;
    case Role::kBlocking:
      follow_contexts();
      [[fallthrough]];
    case Role::kEventSync:
    case Role::kStreamSync:
    case Role::kDeviceSync:
      emit(ring::CallEnteredRecord{time, id}, ring::Weight::kDetail);
      return;
    case Role::kGraphLaunch:
      return on_graph_launch(parameter<CUgraphExec>(call, 0), call.correlationId, time);
    case Role::kCreateGraph:
    case Role::kBeginCapture:
      return before_building_graph();
    case Role::kInstantiate:
      return on_graph_step(ring::GraphStep::kInstantiating, nullptr);
    case Role::kDestroyGraph:
      return on_graph_step(ring::GraphStep::kDestroyed, parameter<CUgraphExec>(call, 0));
    default:
      return;
  }
}

void on_success(const CUpti_CallbackData& call, Role role) {
  if (role == Role::kLaunch) {
    if (last_launch.graph_node == 0) {
      eager_launches.fetch_add(1, std::memory_order_relaxed);
    }
    nccl::after_launch();
  } else if (role == Role::kBeginCapture) {
    open_captures.fetch_add(1);
  } else if (role == Role::kInstantiate) {
    on_graph_step(ring::GraphStep::kInstantiated, *parameter<CUgraphExec*>(call, 0));
  } else if (role == Role::kUpdateGraph) {
    on_graph_step(ring::GraphStep::kUpdated, parameter<CUgraphExec>(call, 0));
  }
}

void on_return(const CUpti_CallbackData& call, CUpti_CallbackId id, DriverFunction function) {
  const std::int64_t end = ring::now_ns();
  const CUresult result = *static_cast<const CUresult*>(call.functionReturnValue);
  const bool ends_capture =
      function.role == Role::kEndCapture &&
      (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
       result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  if (ends_capture) {
    open_captures.fetch_sub(1);
  } else if (result == CUDA_SUCCESS) {
    on_success(call, function.role);
  }
  const Entry entry = std::exchange(entry_of(call, id), {});
  if (entry.time == 0 || entry.correlation != call.correlationId) {
    return;
  }
  // A stream is looked up only after success, when its handle is known to be sound.
  if (function.role > Role::kBlocking && (result == CUDA_SUCCESS || ends_capture)) {
    emit_stream_action(call, function, entry.time);
  }
  if (function.role > Role::kProfiler && !launches_are_seen.load(std::memory_order_relaxed)) {
    return;
  }
  const ring::CallRecord record{entry.time, end, id, call.correlationId};
  if (with_backtraces && function.role != Role::kEventRecord &&
      end - entry.time >= backtrace_thresholds[class_of(function.role)]) {
    emit_with_backtrace(record);
  } else {
    emit(record);
  }
}

void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
    add_context(resource.context);
    count_context();
  } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    remove_context(resource.context);
  } else if (resource.resourceDescriptor != nullptr) {
    on_graph_node(id, *static_cast<const CUpti_GraphData*>(resource.resourceDescriptor));
  }
}

void on_own_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) noexcept {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    return on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
  }
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (call.callbackSite == CUPTI_API_ENTER) {
    on_entry(call, id, driver_functions[id].role);
  } else {
    on_return(call, id, driver_functions[id]);
  }
}

void on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                 const void* data) {
  const std::uint8_t clients = clients_of(domain, id);
  if ((clients & kDprof) != 0) {
    on_own_callback(domain, id, data);
  }
  if ((clients & kGuest) != 0) {
    call_guest(domain, id, data);
  }
}

void classify_function(CUpti_CallbackId id) {
  const char* text = nullptr;
  if (library.callback_name(CUPTI_CB_DOMAIN_DRIVER_API, id, &text) != CUPTI_SUCCESS ||
      text == nullptr) {
    return;
  }
  const std::string_view name = text;
  for (const auto& [prefix, role] : kRoles) {
    if (name.starts_with(prefix)) {
      driver_functions[id] = {role, name.ends_with("_ptsz")};
      emit(ring::CallNameRecord{id}, ring::Weight::kFact, name);
      return;
    }
  }
}

}  // namespace

CUptiResult subscribe() {
  const CUptiResult result = library.subscribe(&subscription, on_callback, nullptr);
  if (result != CUPTI_SUCCESS) {
    return result;
  }
  with_backtraces = settings().backtraces;
  read_backtrace_thresholds();
  for (CUpti_CallbackId id = 1; id < driver_functions.size(); ++id) {
    classify_function(id);
    if (driver_functions[id].role >= Role::kProfiler) {
      want_callback(kDprof, CUPTI_CB_DOMAIN_DRIVER_API, id, true);
    }
  }
  for (const CUpti_CallbackId id : kResourceCallbacks) {
    want_callback(kDprof, CUPTI_CB_DOMAIN_RESOURCE, id, true);
  }
  return CUPTI_SUCCESS;
}

void trace_calls(bool on) {
  launches_are_seen.store(false);
  for (CUpti_CallbackId id = 1; id < driver_functions.size(); ++id) {
    const Role role = driver_functions[id].role;
    if (role != Role::kUntraced && role < Role::kProfiler) {
      want_callback(kDprof, CUPTI_CB_DOMAIN_DRIVER_API, id, on);
    }
  }
  newest_correlation.store(0);
  launches_are_seen.store(on);
  if (!on) {
    emit(ring::CallsOffRecord{ring::now_ns()}, ring::Weight::kDetail);
  }
}

void unsubscribe() {
  launches_are_seen.store(false);
  library.unsubscribe(subscription);
}

}  // namespace dprof::inject::cupti
