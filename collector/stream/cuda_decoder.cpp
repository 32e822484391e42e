#include "collector/stream/cuda_decoder.h"

#include <fmt/format.h>

#include "trace/names.h"

namespace dprof::collector {
namespace {

using ring::StreamAction;

static_assert(static_cast<int>(ring::Direction::kSet) == static_cast<int>(MemoryOpKind::kMemset));
static_assert(static_cast<int>(ring::Memory::kManaged) == static_cast<int>(MemoryKind::kManaged));
static_assert(static_cast<int>(StreamAction::kDeviceSync) ==
              static_cast<int>(SyncKind::kDeviceSync));

/// CUPTI places GPU times on the host's clock to within microseconds. Work that lies this far
/// before tracing began, or in the future, was timed on some other clock.
constexpr Nanos kImpossibleNs = kSecond;
constexpr std::size_t kMaxRememberedStacks = 1 << 14;

std::string uuid_text(const std::array<std::uint8_t, 16>& uuid) {
  if (uuid == std::array<std::uint8_t, 16>{}) {
    return "";
  }
  std::string text = "GPU";
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    const bool opens_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", opens_group ? "-" : "", uuid[i]);
  }
  return text;
}

void add_device(const ring::DeviceRecord& record, Batch& batch) {
  // Memory moves data on both edges of its clock.
  const std::int64_t bytes_per_s =
      std::int64_t{2'000} * record.memory_clock_khz * (record.memory_bus_bits / 8);
  batch.devices.push_back({batch.strings.intern(ring::text_of(record.name)),
                           batch.strings.intern(uuid_text(record.uuid)),
                           batch.strings.intern(ring::text_of(record.pci_bus)), record.memory_bytes,
                           bytes_per_s, record.index, record.compute_major, record.compute_minor,
                           record.multiprocessors, record.warp_size,
                           record.threads_per_multiprocessor, record.blocks_per_multiprocessor,
                           record.registers_per_multiprocessor,
                           record.shared_bytes_per_multiprocessor, record.is_under_mps != 0});
}

}  // namespace

void CudaDecoder::decode(const ring::Record& record, Batch& batch) {
  switch (record.type) {
    case ring::CallRecord::kType:
      return add_call(record, batch);
    case ring::KernelRecord::kType:
      return add_kernel(record.as<ring::KernelRecord>(), batch);
    case ring::MemoryRecord::kType:
      return add_memory_op(record.as<ring::MemoryRecord>(), batch);
    case ring::WholeGraphRecord::kType:
      return add_whole_graph(record.as<ring::WholeGraphRecord>().span, batch);
    case ring::StreamRecord::kType:
      return stream_actions_.push_back(record.as<ring::StreamRecord>());
    case ring::DeviceRecord::kType:
      return add_device(record.as<ring::DeviceRecord>(), batch);
    case ring::CallEnteredRecord::kType:
      entered_[record.thread] = record.as<ring::CallEnteredRecord>();
      return;
    case ring::CudaStartRecord::kType:
      started_ns_ = record.as<ring::CudaStartRecord>().time;
      return;
    case ring::CallsOffRecord::kType:
      calls_off_ns_ = record.as<ring::CallsOffRecord>().time;
      return;
    case ring::CallNameRecord::kType: {
      const std::string name(record.tail<ring::CallNameRecord>());
      functions_[record.as<ring::CallNameRecord>().function] = {Text(name), cuda_call_kind(name)};
      return;
    }
    case ring::KernelNameRecord::kType:
      kernel_names_[record.as<ring::KernelNameRecord>().name] =
          Text(demangle(record.tail<ring::KernelNameRecord>()));
      return;
    default:
      return;
  }
}

void CudaDecoder::add_call(const ring::Record& record, Batch& batch) {
  const auto call = record.as<ring::CallRecord>();
  const std::string_view addresses = record.tail<ring::CallRecord>();
  if (!entered_.empty()) {
    entered_.erase(record.thread);
  }
  unnamed_calls_.emplace_back(batch.cuda_calls.size(), call.function);
  batch.cuda_calls.push_back(
      {.start = {call.start},
       .end = {call.end},
       .stack = addresses.empty() ? StringId{} : stack_of(addresses).in(batch),
       .thread = record.thread,
       .correlation = call.correlation});
}

const CudaDecoder::Text& CudaDecoder::stack_of(std::string_view addresses) {
  if (stacks_.size() >= kMaxRememberedStacks) {
    stacks_.clear();
  }
  const auto [entry, is_new] = stacks_.try_emplace(std::string(addresses));
  if (is_new) {
    std::vector<std::uint64_t> frames((addresses.size() + 7) / sizeof(std::uint64_t));
    std::memcpy(frames.data(), addresses.data(), addresses.size());
    if (!symboliser_) {
      symboliser_.emplace(pid_);
    }
    entry->second = Text(symboliser_->describe(frames));
  }
  return entry->second;
}

template <class Row>
std::optional<Row> CudaDecoder::timed_row(const ring::GpuSpan& span) {
  const auto start = static_cast<std::int64_t>(span.start);
  const auto end = static_cast<std::int64_t>(span.end);
  if (start <= 0 || end < start) {
    ++untimed_;
    return std::nullopt;
  }
  if (end > clock_ns_) {
    clock_ns_ = ring::now_ns();
  }
  if (start + kImpossibleNs < started_ns_ || end - kImpossibleNs > clock_ns_) {
    ++mistimed_;
    return std::nullopt;
  }
  return Row{.start = {start},
             .end = {end},
             .stream = span.stream,
             .correlation = span.correlation,
             .graph_node = span.graph_node,
             .device = static_cast<DeviceIndex>(span.device)};
}

void CudaDecoder::add_kernel(const ring::KernelRecord& record, Batch& batch) {
  if (auto kernel = timed_row<Kernel>(record.span)) {
    kernel->name = kernel_names_[record.name].in(batch);
    kernel->grid_x = record.grid[0];
    kernel->grid_y = record.grid[1];
    kernel->grid_z = record.grid[2];
    kernel->block_x = record.block[0];
    kernel->block_y = record.block[1];
    kernel->block_z = record.block[2];
    kernel->registers = record.registers;
    kernel->static_shared_bytes = record.static_shared_bytes;
    kernel->dynamic_shared_bytes = record.dynamic_shared_bytes;
    batch.kernels.push_back(*kernel);
  }
}

void CudaDecoder::add_memory_op(const ring::MemoryRecord& record, Batch& batch) {
  if (auto op = timed_row<MemoryOp>(record.span)) {
    op->bytes = static_cast<std::int64_t>(record.bytes);
    op->kind = static_cast<MemoryOpKind>(std::min(record.direction, ring::Direction::kSet));
    op->source = static_cast<MemoryKind>(std::min(record.source, ring::Memory::kManaged));
    op->destination = static_cast<MemoryKind>(std::min(record.destination, ring::Memory::kManaged));
    batch.memory_ops.push_back(*op);
  }
}

void CudaDecoder::add_whole_graph(const ring::GpuSpan& span, Batch& batch) {
  if (auto kernel = timed_row<Kernel>(span)) {
    kernel->name = batch.strings.intern("CUDA graph");
    batch.kernels.push_back(*kernel);
    if (!std::exchange(said_whole_graphs_, true)) {
      batch.add_quality("graphs_traced_whole", 1);
    }
  }
}

/// Within a capture, events and waits only shape the graph, and order nothing that runs.
bool CudaDecoder::is_captured(const ring::StreamRecord& record) {
  const Stream stream{record.device, record.stream};
  const auto capturing = capturing_streams_.find(stream);
  if (record.action == StreamAction::kBeginCapture) {
    capturing_streams_[stream] = stream;
  } else if (record.action == StreamAction::kEndCapture) {
    const auto began_here = [&](const auto& entry) { return entry.second == stream; };
    std::erase_if(capturing_streams_, began_here);
    std::erase_if(captured_events_, began_here);
    return true;
  } else if (record.action == StreamAction::kEventRecord) {
    captured_events_.erase(record.event);
    if (capturing != capturing_streams_.end()) {
      captured_events_[record.event] = capturing->second;
    }
  } else if (record.action == StreamAction::kStreamWaitEvent &&
             captured_events_.contains(record.event)) {
    capturing_streams_[stream] = captured_events_[record.event];
  }
  return capturing_streams_.contains(stream);
}

void CudaDecoder::settle(LocalTime cut, Batch& batch) {
  for (const auto& [row, id] : unnamed_calls_) {
    const Function& function = functions_[id];
    batch.cuda_calls[row].name = function.name.in(batch);
    batch.cuda_calls[row].kind = function.kind;
  }
  unnamed_calls_.clear();

  std::ranges::stable_sort(stream_actions_, {}, &ring::StreamRecord::time);
  std::erase_if(stream_actions_, [&](const ring::StreamRecord& record) {
    const bool due = LocalTime{record.time} < cut;
    if (due && !is_captured(record) && record.action <= StreamAction::kDeviceSync) {
      batch.syncs.push_back({{record.time},
                             record.correlation,
                             record.event,
                             record.stream,
                             record.device,
                             static_cast<SyncKind>(record.action)});
    }
    return due;
  });

  if (untimed_ > 0) {
    batch.add_quality("untimed_gpu_records", std::exchange(untimed_, 0));
  }
  if (mistimed_ > 0) {
    batch.add_quality("mistimed_gpu_records", std::exchange(mistimed_, 0));
  }
}

void CudaDecoder::list_open(LocalTime now, Batch& batch) {
  // The return of a call that was open when callbacks went off is never seen.
  std::erase_if(entered_, [this](const auto& entry) { return entry.second.time < calls_off_ns_; });
  for (const auto& [thread, call] : entered_) {
    if (const LocalTime start{call.time}; start <= now) {
      batch.open_ranges.push_back(
          {now, now - start, functions_[call.function].name.in(batch), thread});
    }
  }
}

}  // namespace dprof::collector
