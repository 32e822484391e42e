#include "trace/import/xspace/gpu_events.h"

#include <charconv>

#include "trace/import/as_name.h"
#include "trace/import/copy_names.h"
#include "trace/import/ranks.h"
#include "trace/origin.h"

namespace dprof::import::xspace {
namespace {

/// ROCm's tracer has written an uninitialised count of registers, and of shared memory with it.
constexpr std::uint32_t kMostRegisters = 1024;

/// Takes the number at the start of `text`, and the separator after it. 0 if there is none.
std::uint32_t take_count(std::string_view& text) {
  std::uint32_t count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
  text.remove_prefix(std::min<std::size_t>(end - text.begin() + 1, text.size()));
  return count;
}

/// "regs:32 static_shared:0 dynamic_shared:0 grid:8192,1,1 block:128,1,1 occ_pct:100"
void read_launch_shape(std::string_view details, Kernel& kernel) {
  for (std::size_t colon = details.find(':'); colon != details.npos; colon = details.find(':')) {
    const std::string_view key = details.substr(0, colon);
    details.remove_prefix(colon + 1);
    if (key.ends_with("regs")) {
      kernel.registers = take_count(details);
    } else if (key.ends_with("static_shared") || key.ends_with("group_mem")) {
      kernel.static_shared_bytes = take_count(details);
    } else if (key.ends_with("dynamic_shared")) {
      kernel.dynamic_shared_bytes = take_count(details);
    } else if (key.ends_with("grid")) {
      kernel.grid_x = take_count(details);
      kernel.grid_y = take_count(details);
      kernel.grid_z = take_count(details);
    } else if (key.ends_with("block")) {
      kernel.block_x = take_count(details);
      kernel.block_y = take_count(details);
      kernel.block_z = take_count(details);
    }
  }
  if (kernel.registers > kMostRegisters) {
    kernel.registers = 0;
    kernel.static_shared_bytes = 0;
  }
}

/// "kind_src:pinned kind_dst:device size:1024 dest:0 async:1" and "kind:device num_bytes:4 async:1"
void read_memory_details(const TimedEvent& event, bool is_memset, MemoryOp& operation) {
  const std::string_view details =
      event.text(is_memset ? StatKey::kMemsetDetails : StatKey::kCopyDetails);
  const auto bytes = parse_decimal(detail_of(details, is_memset ? "num_bytes:" : "size:"));
  operation.bytes = std::max<std::int64_t>(bytes.value_or(kUnknown), kUnknown);
  operation.kind = is_memset ? MemoryOpKind::kMemset : copy_kind(event.name->text);
  operation.source = memory_kind(detail_of(details, "kind_src:"));
  operation.destination = memory_kind(detail_of(details, is_memset ? "kind:" : "kind_dst:"));
}

}  // namespace

std::optional<DeviceIndex> gpu_of(const Plane& plane) {
  constexpr std::string_view kPrefix = "/device:GPU:";
  return plane.name.starts_with(kPrefix)
             ? as_rank(parse_decimal(std::string_view(plane.name).substr(kPrefix.size())))
             : std::nullopt;
}

bool is_stream(const Line& line) {
  return line.name.starts_with("Stream");
}

Device describe_gpu(const Plane& plane, DeviceIndex gpu, StringTable& strings) {
  const auto number = [&](std::string_view name) {
    return std::max<std::int64_t>(plane.number_of(plane.stat(name)).value_or(0), 0);
  };
  return {.name = strings.intern(as_name(plane.text_of(plane.stat("gpu_device_name")))),
          .memory_bytes = number("memory_size"),
          .memory_bytes_per_s = number("memory_bandwidth"),
          .index = gpu,
          .compute_major = static_cast<std::uint32_t>(number("compute_cap_major")),
          .compute_minor = static_cast<std::uint32_t>(number("compute_cap_minor")),
          .multiprocessors = static_cast<std::uint32_t>(number("core_count"))};
}

void write_gpu_event(const TimedEvent& event, DeviceIndex gpu, StreamId stream,
                     XlaCollectives& collectives, ProcessWriter& writer) {
  const std::string& text = event.name->text;
  const bool may_be_memory = !event.has(StatKey::kKernelDetails);
  if (may_be_memory && (event.has(StatKey::kAllocationDetails) || text.starts_with("Memory"))) {
    return;
  }
  const auto origin = [&] {
    return writer.intern(
        Origin{event.text(StatKey::kHloModule), event.text(StatKey::kHloOp)}.text());
  };
  const bool is_memset = event.has(StatKey::kMemsetDetails) || text.starts_with("Memset");
  if (may_be_memory &&
      (is_memset || event.has(StatKey::kCopyDetails) || text.starts_with("Memcpy"))) {
    MemoryOp operation{.start = event.interval.start,
                       .end = event.interval.end,
                       .stream = stream,
                       .correlation = event.id(StatKey::kCorrelation),
                       .graph_node = event.id(StatKey::kGraphNode),
                       .device = gpu};
    read_memory_details(event, is_memset, operation);
    operation.origin = origin();
    writer.add(operation);
    return;
  }
  Kernel kernel{.start = event.interval.start,
                .end = event.interval.end,
                .stream = stream,
                .correlation = event.id(StatKey::kCorrelation),
                .graph_node = event.id(StatKey::kGraphNode),
                .device = gpu};
  read_launch_shape(event.text(StatKey::kKernelDetails), kernel);
  kernel.origin = origin();
  const auto name = writer.name(ProcessWriter::NameUse::kKernel, event.name->id.value,
                                [&] { return DecodedString{text}; });
  writer.add(kernel, name,
             name.communicates ? std::optional(collectives.placeholder(event, gpu)) : std::nullopt);
}

}  // namespace dprof::import::xspace
