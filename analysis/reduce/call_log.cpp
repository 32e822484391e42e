#include "analysis/reduce/call_log.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "trace/communication_kernels.h"

namespace dprof::analysis {

namespace {

/// The collector numbers a cancelled receive from here on. Nothing was communicated.
constexpr std::int64_t kCancelledSequence = std::int64_t{1} << 62;

}  // namespace

void CallLog::begin_process(const Process& process) {
  positions_.clear();
  for (const Communicator& communicator : process.facts.communicators) {
    positions_[communicator.id][communicator.device] = communicator.position;
  }
}

std::uint32_t CallLog::intern(const Signature& signature) {
  const auto [known, is_new] = signatures_.try_emplace(signature, summary_.signatures.size());
  if (is_new) {
    summary_.signatures.push_back(signature);
  }
  return known->second;
}

std::uint32_t CallLog::intern_split(StringId split, const StringTable& strings) {
  if (split == StringId{}) {
    return kNoIndex;
  }
  const auto [known, is_new] = splits_.try_emplace(split, summary_.splits.size());
  if (is_new) {
    std::istringstream numbers(strings[split]);
    summary_.splits.emplace_back(std::istream_iterator<std::int64_t>(numbers),
                                 std::istream_iterator<std::int64_t>());
  }
  return known->second;
}

std::uint32_t CallLog::lane_for(DeviceIndex device, std::uint64_t id) {
  const auto [known, is_new] = lanes_.try_emplace({device, id}, summary_.lanes.size());
  if (is_new) {
    summary_.lanes.push_back({.id = id});
    lane_devices_.push_back(device);
  }
  return known->second;
}

// A process that drives several GPUs holds several positions, and only the kernel tells which.
std::int32_t CallLog::position_in(CommunicatorId communicator, DeviceIndex device) const {
  const auto memberships = positions_.find(communicator);
  if (memberships == positions_.end()) {
    return kUnknown;
  }
  const auto& by_device = memberships->second;
  const auto found = by_device.size() == 1 ? by_device.begin() : by_device.find(device);
  return found == by_device.end() ? kUnknown : found->second;
}

SpanIndex CallLog::add(const Kernel& kernel, const StringTable& strings) {
  const auto [function, is_new] = kernel_functions_.try_emplace(kernel.name);
  if (is_new) {
    function->second = function_of_kernel(strings[kernel.name]);
  }
  const auto index = static_cast<SpanIndex>(summary_.spans.size());
  summary_.spans.push_back(
      {.interval = {kernel.start, kernel.end}, .lane = lane_for(kernel.device, kernel.stream)});
  kernels_.push_back({kernel.correlation, kernel.graph_node, index, function->second});
  return index;
}

SpanIndex CallLog::add_copy(std::uint32_t call, const MemoryOp& copy, LocalTime ready) {
  Call& own = summary_.calls[call];
  if (own.span == kNoIndex) {
    summary_.spans.push_back(
        {.interval = {ready, copy.end}, .lane = lane_for(copy.device, copy.stream)});
    tie_to_kernel(own, static_cast<SpanIndex>(summary_.spans.size() - 1));
  }
  LocalTime& end = summary_.spans[own.span].interval.end;
  end = std::max(end, copy.end);
  return own.span;
}

SpanIndex CallLog::add(const Operation& operation, const StringTable& strings) {
  const auto index = static_cast<std::uint32_t>(summary_.calls.size());
  Call call{.time = operation.time,
            .sequence = operation.sequence,
            .ordinal = operation.ordinal,
            .replay = operation.replay,
            .signature = intern(
                {.communicator = operation.communicator,
                 .bytes = operation.bytes,
                 .position = position_in(operation.communicator, kUnknown),
                 .peer = operation.peer,
                 .tag = operation.tag,
                 .split = intern_split(operation.split, strings),
                 .function = operation.function,
                 .library = operation.library,
                 .uneven = operation.uneven,
                 .recorded = operation.communicator.value != 0 || operation.bytes != kUnknown})};
  if (runs_on_host(operation.library)) {
    call.span = static_cast<SpanIndex>(summary_.spans.size());
    summary_.spans.push_back({.interval = {operation.time, operation.time},
                              .lane = lane_for(kUnknown, operation.thread),
                              .library = operation.library,
                              .finished = false});
    in_flight_[operation.id] = index;
  } else if (operation.correlation != 0) {
    enqueued_.push_back({operation.correlation, operation.graph_node, index, operation.function});
  }
  summary_.calls.push_back(call);
  return call.span;
}

void CallLog::add(const Completion& completion) {
  const auto request = in_flight_.find(completion.operation);
  if (request == in_flight_.end()) {
    return;  // It began before the capture did.
  }
  Call& call = summary_.calls[request->second];
  in_flight_.erase(request);
  if (completion.sequence >= kCancelledSequence) {
    call.sequence = kCancelledSequence;
    return;
  }

  CallSpan& span = summary_.spans[call.span];
  span.interval.end = std::max(span.interval.start, completion.time);
  span.finished = true;
  summary_.note_activity(span.interval);

  const auto learn = [](auto& field, auto value) { field = value == kUnknown ? field : value; };
  Signature signature = summary_.signature_of(call);
  learn(call.sequence, completion.sequence);
  learn(signature.bytes, completion.bytes);
  learn(signature.peer, completion.peer);
  learn(signature.tag, completion.tag);
  if (signature != summary_.signature_of(call)) {
    call.signature = intern(signature);
  }
}

void CallLog::tie_to_kernel(Call& call, SpanIndex kernel) {
  call.span = kernel;
  Signature signature = summary_.signature_of(call);
  if (signature.position == kUnknown) {
    const DeviceIndex device = lane_devices_[summary_.spans[kernel].lane];
    signature.position = position_in(signature.communicator, device);
    call.signature = intern(signature);
  }
}

void CallLog::end_process(LaunchTimes& launches) {
  for (std::vector<Link>* links : {&kernels_, &enqueued_}) {
    if (!std::ranges::is_sorted(*links, {}, &Link::key)) {
      std::ranges::stable_sort(*links, {}, &Link::key);
    }
  }
  auto operation = enqueued_.begin();
  for (const Link& kernel : kernels_) {
    while (operation != enqueued_.end() && operation->key() < kernel.key()) {
      ++operation;
    }
    CallSpan& span = summary_.spans[kernel.index];
    const LocalTime* launch = launches.find(kernel.correlation);
    int held = 0;
    for (; operation != enqueued_.end() && operation->key() == kernel.key(); ++operation, ++held) {
      Call& call = summary_.calls[operation->index];
      call.time = launch != nullptr ? *launch : call.time;
      tie_to_kernel(call, kernel.index);
    }
    span.fused = held > 1;
    if (held == 0) {
      summary_.calls.push_back(
          {.time = launch != nullptr ? *launch : span.interval.start,
           .signature = intern({.function = kernel.named_function, .recorded = false}),
           .span = kernel.index});
    }
  }
  kernels_ = {};
  enqueued_ = {};
  in_flight_.clear();
}

void CallLog::assign_rows() {
  for (std::size_t lane = 0; lane < summary_.lanes.size(); ++lane) {
    const auto row =
        std::ranges::find(summary_.rows, std::optional(lane_devices_[lane]), &RowSummary::device);
    summary_.lanes[lane].row = row == summary_.rows.end() ? 0 : row - summary_.rows.begin();
  }
}

void CallLog::order_calls() {
  std::erase_if(summary_.calls,
                [](const Call& call) { return call.sequence == kCancelledSequence; });
  if (!std::ranges::is_sorted(summary_.calls, {}, &Call::time)) {
    std::ranges::stable_sort(summary_.calls, {}, &Call::time);
  }
  summary_.calls.shrink_to_fit();
  summary_.spans.shrink_to_fit();
}

}  // namespace dprof::analysis
