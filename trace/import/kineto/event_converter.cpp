#include "trace/import/kineto/event_converter.h"

#include <fmt/format.h>

#include "trace/import/copy_names.h"
#include "trace/import/json_object.h"
#include "trace/names.h"

namespace dprof::import::kineto {
namespace {

using NameUse = ProcessWriter::NameUse;

/// For 7, -7, "7" and "stream 7". Some releases drop the sign of a thread id and others keep it.
std::uint64_t identifier(std::string_view text) {
  const auto number = parse_decimal(text.substr(text.find_last_of(" -") + 1));
  return number ? *number : string_id(text).value & INT32_MAX;
}

DeviceIndex device_of(const Event& event) {
  return static_cast<DeviceIndex>((event.gpu.device ? *event.gpu.device : identifier(event.pid)) &
                                  INT32_MAX);
}

StreamId stream_of(const Event& event) {
  return event.gpu.stream ? *event.gpu.stream : identifier(event.tid);
}

std::uint64_t positive(Number number) {
  return std::max<std::int64_t>(number.value_or(0), 0);
}

/// Until 2022 these were filed with the operators.
bool is_annotation_name(std::string_view name) {
  return name.starts_with("ProfilerStep#") || name.starts_with("nccl:") ||
         name.starts_with("Optimizer.") || name.starts_with("enumerate(DataLoader)");
}

}  // namespace

ProcessWriter::Name EventConverter::name_of(const Event& event, NameUse use) {
  const auto name = writer_.name(use, string_id(event.name).value,
                                 [&] { return decode_json_string(event.name); });
  repaired_ = name.repaired;
  return name;
}

ThreadId EventConverter::host_thread(const Event& event) {
  if (event.pid != last_pid_ && event.category != Category::kPythonFunction) {
    // Python frames that were entered before the profiler started can have pid 0.
    last_pid_ = event.pid;
    host_pids_.insert(static_cast<std::int64_t>(identifier(event.pid)));
  }
  if (event.tid != last_tid_) {
    last_tid_ = event.tid;
    last_thread_ = identifier(event.tid);
  }
  return last_thread_;
}

bool EventConverter::convert(const Event& event) {
  repaired_ = false;
  if (event.phase == 'M' && event.name == "thread_name") {
    add_thread_name(event);
  }
  if (event.phase == 'i' && (event.name == "[memory]" || event.name == "[OutOfMemory]")) {
    add_memory_reading(event);
  }
  if ((event.phase != 'X' && event.phase != 'B') || event.category == Category::kIgnored) {
    return false;
  }
  if (event.category == Category::kUnknown || event.phase == 'B') {
    if (unknown_events_++ == 0) {
      unknown_category_ = decode_json_string(event.category_name).text;
    }
    return false;
  }
  LocalInterval interval{{event.start_ns.value_or(0)}, {}};
  if (!event.start_ns || !event.duration_ns ||
      __builtin_add_overflow(*event.start_ns, *event.duration_ns, &interval.end.ns)) {
    writer_.count_untimed();
    return false;
  }
  epoch_times_ += interval.start.ns > kEarliestEpochTimeNs ? 1 : -1;
  switch (event.category) {
    case Category::kCall:
      add_call(event, interval);
      break;
    case Category::kKernel:
      add_kernel(event, interval);
      break;
    case Category::kCopy:
    case Category::kMemset:
      add_memory_operation(event, interval);
      break;
    case Category::kSync:
      add_sync(event);
      break;
    default:
      add_range(event, interval);
  }
  return repaired_;
}

/// With profile_memory=True, each allocation and release has one. Until 2022 they had no totals.
void EventConverter::add_memory_reading(const Event& event) {
  constexpr std::int64_t kCudaDeviceType = 1;
  const JsonObject args(event.args);
  const Number allocated = args.number("Total Allocated");
  const Number reserved = args.number("Total Reserved");
  if (event.start_ns && allocated >= 0 && reserved >= allocated &&
      args.number("Device Type") == kCudaDeviceType) {
    MemoryReading reading{
        .time = {*event.start_ns},
        .allocated_bytes = allocated.value_or(0),
        .reserved_bytes = reserved.value_or(0),
        .peak_bytes = allocated.value_or(0),
        .device = static_cast<DeviceIndex>(positive(args.number("Device Id")) & INT32_MAX)};
    if (event.name == "[OutOfMemory]") {
      reading.requested_bytes = static_cast<std::int64_t>(positive(args.number("Bytes")));
    }
    writer_.add(reading);
  }
}

void EventConverter::add_range(const Event& event, LocalInterval interval) {
  Range range{.start = interval.start,
              .end = interval.end,
              .name = name_of(event, NameUse::kRange).id,
              .thread = host_thread(event),
              .kind = RangeKind::kOperator};
  if (event.category == Category::kPythonFunction) {
    range.kind = RangeKind::kPythonFunction;
  } else if (event.category == Category::kAnnotation || is_annotation_name(event.name)) {
    range.kind = RangeKind::kAnnotation;
  }
  if (const auto scope = range.kind != RangeKind::kAnnotation
                             ? scopes_.read(event, writer_.text(range.name))
                             : std::nullopt) {
    writer_.add_scope(range, *scope);
  }
  add_request(event, range);
  writer_.add(range);
  if (event.name.starts_with(kGlooPrefix)) {
    const Function function = function_named(event.name);
    // An all-to-all takes all ranks' shares as input, and a range does not say how many there are.
    const bool uneven = function == Function::kAllToAll;
    writer_.add_gloo(interval,
                     {.bytes = uneven ? kUnknown : first_input_bytes(event.args).value_or(kUnknown),
                      .thread = range.thread,
                      .function = function,
                      .uneven = uneven});
  }
}

void EventConverter::add_request(const Event& event, const Range& range) {
  const LocalInterval interval{range.start, range.end};
  if (event.name == "record_param_comms") {
    const auto operation = groups_.read_operation(event.args, writer_.facts().strings);
    // A barrier wraps an all-reduce that has its own record, and one member launches nothing.
    if (operation && operation->function != Function::kUnknown &&
        operation->function != Function::kBarrier &&
        !groups_.has_one_member(operation->communicator)) {
      writer_.add(Request{interval, range.thread, RequestSource::kArguments, *operation});
    }
  } else if (auto request = request_from_label(event.name, interval, range.thread)) {
    // These two take all ranks' shares as input, and a label does not say how many there are.
    const Function function = request->operation.function;
    if (function != Function::kAllToAll && function != Function::kReduceScatter) {
      request->operation.bytes = first_input_bytes(event.args).value_or(kUnknown);
    }
    writer_.add(*request);
  }
}

void EventConverter::add_call(const Event& event, LocalInterval interval) {
  const auto name = name_of(event, NameUse::kCall);
  writer_.add(CudaCall{.start = interval.start,
                       .end = interval.end,
                       .name = name.id,
                       .thread = host_thread(event),
                       .correlation = positive(event.gpu.correlation),
                       .kind = name.call_kind});
}

void EventConverter::add_kernel(const Event& event, LocalInterval interval) {
  has_gpu_work_ = true;
  const GpuArguments& gpu = event.gpu;
  const auto name = name_of(event, NameUse::kKernel);
  // Kineto gives only the sum of static and dynamic shared memory.
  const Kernel kernel{.start = interval.start,
                      .end = interval.end,
                      .stream = stream_of(event),
                      .correlation = positive(gpu.correlation),
                      .graph_node = positive(gpu.graph_node),
                      .device = device_of(event),
                      .grid_x = gpu.grid[0],
                      .grid_y = gpu.grid[1],
                      .grid_z = gpu.grid[2],
                      .block_x = gpu.block[0],
                      .block_y = gpu.block[1],
                      .block_z = gpu.block[2],
                      .registers = gpu.registers,
                      .dynamic_shared_bytes = gpu.shared_bytes};
  writer_.add(kernel, name,
              name.communicates ? groups_.read_operation(event.args, writer_.facts().strings)
                                : std::nullopt);
}

void EventConverter::add_memory_operation(const Event& event, LocalInterval interval) {
  MemoryOp operation{.start = interval.start,
                     .end = interval.end,
                     .stream = stream_of(event),
                     .correlation = positive(event.gpu.correlation),
                     .graph_node = positive(event.gpu.graph_node),
                     .bytes = std::max<std::int64_t>(event.gpu.bytes.value_or(kUnknown), kUnknown),
                     .device = device_of(event),
                     .kind = MemoryOpKind::kMemset};
  // "Memcpy HtoD (Pageable -> Device)" and "Memset (Device)"
  const std::string_view memories = event.name.substr(event.name.find('(') + 1);
  operation.destination = memory_kind(memories);
  if (event.category == Category::kCopy) {
    operation.kind = copy_kind(event.name);
    operation.source = operation.destination;
    operation.destination = memory_kind(memories.substr(memories.rfind(' ') + 1));
  }
  writer_.add(operation);
}

void EventConverter::add_sync(const Event& event) {
  static constexpr std::pair<std::string_view, SyncKind> kKinds[] = {
      {"Event Sync", SyncKind::kEventSync},
      {"Stream Wait Event", SyncKind::kStreamWaitEvent},
      {"Stream Sync", SyncKind::kStreamSync},
      {"Context Sync", SyncKind::kDeviceSync},
  };
  const GpuArguments& gpu = event.gpu;
  // CUDA reuses an event, so the correlation of its record names each use better than its id.
  const std::uint64_t record = gpu.awaited_stream >= 0 ? positive(gpu.awaited_record) : 0;
  for (const auto& [name, kind] : kKinds) {
    if (event.name == name) {
      const bool has_stream = kind == SyncKind::kStreamWaitEvent || kind == SyncKind::kStreamSync;
      writer_.add(Sync{.correlation = positive(gpu.correlation),
                       .event = record,
                       .stream = has_stream ? stream_of(event) : 0,
                       .device = device_of(event),
                       .kind = kind});
    }
  }
  if (record != 0) {
    writer_.add(Sync{.correlation = record,
                     .event = record,
                     .stream = positive(gpu.awaited_stream),
                     .device = device_of(event),
                     .kind = SyncKind::kEventRecord});
  }
}

void EventConverter::add_thread_name(const Event& event) {
  // "thread 1138 (pt_autograd_0)", or "stream 7" on a GPU's row.
  const std::string label = JsonObject(event.args).text("name");
  const std::size_t open = label.find('(');
  if (label.starts_with("thread ") && open != std::string::npos && label.ends_with(')')) {
    Batch& facts = writer_.facts();
    const std::string name = label.substr(open + 1, label.size() - open - 2);
    facts.thread_names.push_back({identifier(event.tid), facts.strings.intern(name)});
  }
}

void EventConverter::report_omissions(const std::string& file) {
  if (unknown_events_ > 0) {
    writer_.facts().add_quality(
        "unknown_events", unknown_events_,
        fmt::format("{}: left out {} event(s) of kinds that dprof does not know, such as \"{}\"",
                    file, unknown_events_, unknown_category_));
  }
  if (has_several_processes()) {
    writer_.facts().add_quality(
        "merged_processes", std::ssize(host_pids_),
        fmt::format("{}: its {} processes are read as one rank; give each rank's own file instead",
                    file, host_pids_.size()));
  }
}

}  // namespace dprof::import::kineto
