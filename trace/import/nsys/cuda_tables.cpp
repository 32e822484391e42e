// GPU work, CUDA calls, synchronisation and devices.
#include <fmt/format.h>

#include "trace/import/nsys/export_file.h"

namespace dprof::import::nsys {
namespace {

/// The columns with which every table of GPU work starts.
constexpr std::string_view kGpuWorkColumns =
    "start end deviceId streamId correlationId globalPid graphNodeId";

/// Visits each row with its process and with a `Work` that has those columns filled in.
template <class Work, class Visit>
void for_each_work(ExportFile& file, const std::string& table, std::string_view more, Visit visit) {
  file.for_each(table, fmt::format("{} {}", kGpuWorkColumns, more), [&](const TableRow& row) {
    Work work{.start = {row.integer(0)}, .end = {row.integer(1)}};
    work.device = static_cast<DeviceIndex>(row.integer(2) & INT32_MAX);
    work.stream = row.integer(3);
    work.correlation = row.integer(4);
    work.graph_node = row.integer(6);
    TracedProcess& process = file.process({row.integer(5)});
    process.devices.insert(work.device);
    visit(row, process, work);
  });
}

void read_kernels(ExportFile& file) {
  for_each_work<Kernel>(
      file, "CUPTI_ACTIVITY_KIND_KERNEL",
      "demangledName shortName gridX gridY gridZ blockX blockY blockZ registersPerThread "
      "staticSharedMemory dynamicSharedMemory",
      [&](const TableRow& row, TracedProcess& process, Kernel& kernel) {
        int column = 9;
        for (std::uint32_t* field :
             {&kernel.grid_x, &kernel.grid_y, &kernel.grid_z, &kernel.block_x, &kernel.block_y,
              &kernel.block_z, &kernel.registers, &kernel.static_shared_bytes,
              &kernel.dynamic_shared_bytes}) {
          *field = static_cast<std::uint32_t>(row.integer(column++));
        }
        const std::int64_t name = row.optional_integer(7).value_or(row.integer(8));
        process.writer.add(kernel, file.name(process, ProcessWriter::NameUse::kKernel, name));
      });
}

/// By default nsys records a CUDA graph as a whole. Leaving it out would show a busy GPU as idle.
void read_whole_graphs(ExportFile& file) {
  std::map<TracedProcess*, std::int64_t> counts;
  for_each_work<Kernel>(file, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "graphId",
                        [&](const TableRow&, TracedProcess& process, const Kernel& kernel) {
                          counts[&process] += 1;
                          process.writer.add(kernel, {.id = process.writer.intern("[CUDA graph]")});
                        });
  for (const auto& [process, count] : counts) {
    process->writer.facts().add_quality(
        "opaque_graphs", count,
        fmt::format("{}: CUDA graphs were recorded whole and count as compute, communication "
                    "included; record with nsys profile --cuda-graph-trace=node",
                    file.file_name()));
  }
}

MemoryKind nsys_memory_kind(std::optional<std::int64_t> number) {
  using enum MemoryKind;
  static constexpr MemoryKind kKinds[] = {kPageable, kPinned, kDevice, kArray,
                                          kManaged,  kDevice, kManaged};
  const auto index = static_cast<std::size_t>(number.value_or(-1));
  return index < std::size(kKinds) ? kKinds[index] : kUnknown;
}

MemoryOpKind nsys_copy_kind(std::uint64_t number) {
  using enum MemoryOpKind;
  // 3 to 7 involve arrays, and 11 to 13 unified memory.
  static constexpr MemoryOpKind kKinds[] = {
      kOtherCopy,      kHostToDevice,   kDeviceToHost,   kHostToDevice,   kDeviceToHost,
      kDeviceToDevice, kDeviceToDevice, kDeviceToDevice, kDeviceToDevice, kHostToHost,
      kPeerToPeer,     kHostToDevice,   kDeviceToHost,   kDeviceToDevice};
  return number < std::size(kKinds) ? kKinds[number] : kOtherCopy;
}

void read_memory_operations(ExportFile& file) {
  for_each_work<MemoryOp>(file, "CUPTI_ACTIVITY_KIND_MEMCPY", "bytes copyKind srcKind dstKind",
                          [](const TableRow& row, TracedProcess& process, MemoryOp& copy) {
                            copy.bytes = row.optional_integer(7).value_or(kUnknown);
                            copy.kind = nsys_copy_kind(row.integer(8));
                            copy.source = nsys_memory_kind(row.optional_integer(9));
                            copy.destination = nsys_memory_kind(row.optional_integer(10));
                            process.writer.add(copy);
                          });
  for_each_work<MemoryOp>(file, "CUPTI_ACTIVITY_KIND_MEMSET", "bytes memKind",
                          [](const TableRow& row, TracedProcess& process, MemoryOp& memset) {
                            memset.bytes = row.optional_integer(7).value_or(kUnknown);
                            memset.kind = MemoryOpKind::kMemset;
                            memset.destination = nsys_memory_kind(row.optional_integer(8));
                            process.writer.add(memset);
                          });
}

void read_calls(ExportFile& file) {
  file.for_each(
      "CUPTI_ACTIVITY_KIND_RUNTIME", "start end globalTid correlationId nameId",
      [&](const TableRow& row) {
        const GlobalId thread{row.integer(2)};
        TracedProcess& process = file.process(thread);
        const auto name = file.name(process, ProcessWriter::NameUse::kCall, row.integer(4));
        process.writer.add(CudaCall{.start = {row.integer(0)},
                                    .end = {row.integer(1)},
                                    .name = name.id,
                                    .thread = thread.thread(),
                                    .correlation = static_cast<Correlation>(row.integer(3)),
                                    .kind = name.call_kind});
      });
}

void read_syncs(ExportFile& file) {
  constexpr std::string_view kColumns =
      "globalPid correlationId deviceId streamId eventId syncType";
  const auto sync_in = [](const TableRow& row, SyncKind kind) {
    const bool has_stream = kind != SyncKind::kEventSync && kind != SyncKind::kDeviceSync;
    return Sync{.correlation = static_cast<Correlation>(row.integer(1)),
                .stream = static_cast<StreamId>(has_stream ? row.integer(3) : 0),
                .device = static_cast<DeviceIndex>(row.integer(2)),
                .kind = kind};
  };
  // Records are there only with --cuda-event-trace. Without its record an event's id says nothing.
  std::set<std::pair<std::int64_t, std::int64_t>> recorded;
  file.for_each("CUPTI_ACTIVITY_KIND_CUDA_EVENT", kColumns, [&](const TableRow& row) {
    Sync record = sync_in(row, SyncKind::kEventRecord);
    record.event = static_cast<std::uint64_t>(row.integer(4)) + 1;
    recorded.emplace(row.integer(0), row.integer(4));
    file.process({row.integer(0)}).writer.add(record);
  });
  file.for_each("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", kColumns, [&](const TableRow& row) {
    static constexpr SyncKind kKinds[] = {SyncKind::kEventSync, SyncKind::kStreamWaitEvent,
                                          SyncKind::kStreamSync, SyncKind::kDeviceSync};
    const std::uint64_t type = static_cast<std::uint64_t>(row.integer(5)) - 1;
    if (type < std::size(kKinds)) {
      Sync wait = sync_in(row, kKinds[type]);
      if (type < 2 && recorded.contains({row.integer(0), row.integer(4)})) {
        wait.event = static_cast<std::uint64_t>(row.integer(4)) + 1;
      }
      file.process({row.integer(0)}).writer.add(wait);
    }
  });
}

void read_devices(ExportFile& file) {
  // CUDA_VISIBLE_DEVICES makes a process's ordinals differ from the machine's.
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> gpu_of_ordinal;
  file.for_each("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", [&](const TableRow& row) {
    gpu_of_ordinal[{row.integer(0), row.integer(1)}] = row.integer(2);
  });
  file.for_each(
      "TARGET_INFO_GPU",
      "id name uuid busLocation totalMemory memoryBandwidth computeMajor computeMinor smCount "
      "threadsPerWarp maxWarpsPerSm maxBlocksPerSm maxRegistersPerSm maxShmemPerSm",
      [&](const TableRow& row) {
        const auto count = [&](int column) {
          return static_cast<std::uint32_t>(row.integer(column));
        };
        std::string uuid(row.bytes(2));
        uuid.insert(0, uuid.empty() || uuid.starts_with("GPU-") ? "" : "GPU-");
        for (auto& [pid, process] : file.processes()) {
          for (const DeviceIndex ordinal : process.devices) {
            const auto mapped = gpu_of_ordinal.find({pid, ordinal});
            const bool is_mapped = mapped != gpu_of_ordinal.end();
            if ((is_mapped ? mapped->second : ordinal) != row.integer(0)) {
              continue;
            }
            Batch& facts = process.writer.facts();
            facts.devices.push_back({.name = facts.strings.intern(row.bytes(1)),
                                     .uuid = facts.strings.intern(is_mapped ? uuid : ""),
                                     .pci_bus = facts.strings.intern(is_mapped ? row.bytes(3) : ""),
                                     .memory_bytes = row.integer(4),
                                     .memory_bytes_per_s = row.integer(5),
                                     .index = ordinal,
                                     .compute_major = count(6),
                                     .compute_minor = count(7),
                                     .multiprocessors = count(8),
                                     .warp_size = count(9),
                                     .threads_per_multiprocessor = count(9) * count(10),
                                     .blocks_per_multiprocessor = count(11),
                                     .registers_per_multiprocessor = count(12),
                                     .shared_bytes_per_multiprocessor = count(13)});
          }
        }
      });
}

}  // namespace

void read_cuda_tables(ExportFile& file) {
  read_kernels(file);
  read_whole_graphs(file);
  read_memory_operations(file);
  read_calls(file);
  read_syncs(file);
  read_devices(file);
}

}  // namespace dprof::import::nsys
