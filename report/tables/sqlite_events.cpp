// The export's tables of events, a row for each.
#include "analysis/reduce/kernel_classifier.h"
#include "report/tables/sql_table.h"
#include "report/tables/sqlite_export.h"
#include "trace/names.h"
#include "trace/origin.h"

namespace dprof::report {
namespace {

/// Every table of events with a start and an end opens with these.
constexpr std::string_view kEventColumns =
    "rank INTEGER, process INTEGER, start_ns INTEGER, end_ns INTEGER, ";

/// The tables of GPU work have these too.
constexpr std::string_view kOriginColumns =
    ", module TEXT, operator TEXT, shapes TEXT, is_backward INTEGER, origin_is_inferred INTEGER";

template <class Row>
constexpr bool kHasOrigin = requires(Row row) {
  row.origin;
};

/// Null for 0, which the model uses for "none" in these fields.
std::optional<std::int64_t> if_set(std::uint64_t value) {
  return value == 0 ? std::nullopt : std::optional<std::int64_t>(value);
}

template <class Row>
std::optional<DeviceIndex> device_of(const Row& row) {
  if constexpr (requires { row.device; }) {
    return row.device;
  } else {
    return std::nullopt;
  }
}

class EventTables {
 public:
  EventTables(const analysis::stats::Selection& selection, const clocksync::ClockModel& clocks,
              const IterationIndex& iterations, sqlite::Database& database)
      : selection_(selection), clocks_(clocks), iterations_(iterations), database_(database) {}

  /// `insert(add, row, strings)` passes `add` the values of `columns`.
  template <class Row, class Insert>
  void write(const std::string& name, const std::string& columns, Table table,
             std::vector<Row> Batch::*rows, Insert insert) {
    SqlTable sql(database_, name,
                 std::string(kEventColumns) + columns +
                     std::string(kHasOrigin<Row> ? kOriginColumns : "") + ", iteration INTEGER");
    for (const Process* process : selection_.processes()) {
      const clocksync::ClockFit& clock = clocks_[process->clock];
      analysis::stats::scan_events(*process, {table}, [&](const Batch& batch) {
        for (const Row& row : batch.*rows) {
          const auto add = [&](const auto&... values) {
            const AlignedTime start = clock.to_aligned(start_of(row));
            const auto add_with = [&](const auto&... more) {
              sql.insert(process->rank, number_of(*process), start, clock.to_aligned(end_of(row)),
                         values..., more..., iterations_.at(process->rank, device_of(row), start));
            };
            if constexpr (kHasOrigin<Row>) {
              const Origin origin = Origin::read(batch.strings[row.origin]);
              const auto if_any = [&](bool flag) {
                return row.origin == StringId{} ? std::nullopt : std::optional(flag);
              };
              add_with(origin.module, origin.operator_name, origin.shapes,
                       if_any(origin.is_backward), if_any(origin.is_inferred));
            } else {
              add_with();
            }
          };
          if (selection_.includes(*process, start_of(row))) {
            insert(add, row, batch.strings);
          }
        }
      });
    }
  }

  void write_processes() {
    SqlTable processes(database_, "processes",
                       "process INTEGER PRIMARY KEY, rank INTEGER, host TEXT, pid INTEGER, "
                       "program TEXT, is_helper INTEGER");
    SqlTable threads(database_, "threads", "process INTEGER, thread INTEGER, name TEXT");
    for (const Process* process : selection_.processes()) {
      processes.insert(number_of(*process), process->rank, process->host, process->pid,
                       process->program, process->role == ProcessRole::kHelper);
      for (const ThreadName& thread : process->facts.thread_names) {
        threads.insert(number_of(*process), thread.thread, process->facts.strings[thread.name]);
      }
    }
  }

  void write_counters() {
    SqlTable counters(
        database_, "counters",
        "host TEXT, port TEXT, metric TEXT, time_ns INTEGER, value INTEGER, iteration INTEGER");
    for (const Process& process : selection_.run().processes) {
      const clocksync::ClockFit& clock = clocks_[process.clock];
      analysis::stats::scan_events(process, {Table::kCounters}, [&](const Batch& batch) {
        for (const CounterSample& sample : batch.counters) {
          if (selection_.includes(process, sample.time)) {
            const AlignedTime time = clock.to_aligned(sample.time);
            counters.insert(process.host, batch.strings[sample.port], batch.strings[sample.metric],
                            time, sample.value, iterations_.at({}, {}, time));
          }
        }
      });
    }
  }

 private:
  std::int64_t number_of(const Process& process) const {
    return &process - selection_.run().processes.data();
  }

  const analysis::stats::Selection& selection_;
  const clocksync::ClockModel& clocks_;
  const IterationIndex& iterations_;
  sqlite::Database& database_;
};

void write_gpu_events(EventTables& tables, const std::string& comm_pattern) {
  analysis::KernelClassifier classifier(comm_pattern);
  tables.write("kernels",
               "name TEXT, device INTEGER, stream INTEGER, correlation INTEGER, "
               "is_communication INTEGER, grid_x INTEGER, grid_y INTEGER, grid_z INTEGER, "
               "block_x INTEGER, block_y INTEGER, block_z INTEGER, registers INTEGER, "
               "shared_bytes INTEGER",
               Table::kKernels, &Batch::kernels,
               [&](const auto& add, const Kernel& row, const StringTable& strings) {
                 const std::int64_t shared =
                     std::int64_t{row.static_shared_bytes} + row.dynamic_shared_bytes;
                 add(strings[row.name], row.device, row.stream, if_set(row.correlation),
                     classifier.communicates(row.name, strings), if_set(row.grid_x),
                     if_set(row.grid_y), if_set(row.grid_z), if_set(row.block_x),
                     if_set(row.block_y), if_set(row.block_z), if_set(row.registers),
                     if_known(row.registers > 0 ? shared : kUnknown));
               });
  tables.write("memory_ops",
               "kind TEXT, device INTEGER, stream INTEGER, correlation INTEGER, bytes INTEGER, "
               "source TEXT, destination TEXT",
               Table::kMemoryOps, &Batch::memory_ops,
               [](const auto& add, const MemoryOp& row, const StringTable&) {
                 const auto memory = [](MemoryKind kind) {
                   return kind == MemoryKind::kUnknown ? "" : to_string(kind);
                 };
                 add(to_string(row.kind), row.device, row.stream, if_set(row.correlation),
                     if_known(row.bytes), memory(row.source), memory(row.destination));
               });
}

void write_host_events(EventTables& tables) {
  tables.write("cuda_calls", "name TEXT, thread INTEGER, correlation INTEGER, stack TEXT",
               Table::kCudaCalls, &Batch::cuda_calls,
               [](const auto& add, const CudaCall& row, const StringTable& strings) {
                 add(strings[row.name], row.thread, if_set(row.correlation), strings[row.stack]);
               });
  tables.write("ranges", "name TEXT, thread INTEGER, kind TEXT, domain TEXT", Table::kRanges,
               &Batch::ranges, [](const auto& add, const Range& row, const StringTable& strings) {
                 add(strings[row.name], row.thread, to_string(row.kind), strings[row.domain]);
               });
  tables.write("mpi_calls", "name TEXT, thread INTEGER", Table::kMpiCalls, &Batch::mpi_calls,
               [](const auto& add, const MpiCall& row, const StringTable& strings) {
                 add(strings[row.name], row.thread);
               });
  tables.write("network_transfers", "is_send INTEGER, peer INTEGER, channel INTEGER, bytes INTEGER",
               Table::kNetworkTransfers, &Batch::network_transfers,
               [](const auto& add, const NetworkTransfer& row, const StringTable&) {
                 add(row.is_send, if_known(row.peer), row.channel, if_known(row.bytes));
               });
  tables.write("stack_samples", "thread INTEGER, stack TEXT", Table::kStackSamples,
               &Batch::stack_samples,
               [](const auto& add, const StackSample& row, const StringTable& strings) {
                 add(row.thread, strings[row.stack]);
               });
  tables.write("python_samples", "thread INTEGER, stack TEXT, state TEXT", Table::kPythonSamples,
               &Batch::python_samples,
               [](const auto& add, const PythonSample& row, const StringTable& strings) {
                 add(row.thread, strings[row.stack], to_string(row.activity));
               });
  tables.write("model_inputs", "module TEXT, shapes TEXT, is_evaluating INTEGER",
               Table::kModelInputs, &Batch::model_inputs,
               [](const auto& add, const ModelInput& row, const StringTable& strings) {
                 add(strings[row.module], strings[row.shapes], row.evaluating);
               });
  tables.write("memory_readings",
               "device INTEGER, phase TEXT, allocated_bytes INTEGER, peak_bytes INTEGER, "
               "reserved_bytes INTEGER, capacity_bytes INTEGER, requested_bytes INTEGER, "
               "holders TEXT, stack TEXT",
               Table::kMemoryReadings, &Batch::memory_readings,
               [](const auto& add, const MemoryReading& row, const StringTable& strings) {
                 add(row.device, strings[row.phase], row.allocated_bytes, row.peak_bytes,
                     row.reserved_bytes, if_known(row.capacity_bytes),
                     if_known(row.requested_bytes), strings[row.holders], strings[row.stack]);
               });
  tables.write("gpu_samples",
               "gpu_uuid TEXT, sm_active_pct REAL, warps_active_pct REAL, tensor_active_pct REAL, "
               "dram_throughput_pct REAL, shared_memory_pct REAL, bank_conflicts_pct REAL, "
               "l1_lookups INTEGER, l1_hits INTEGER, l2_lookups INTEGER, l2_hits INTEGER",
               Table::kGpuSamples, &Batch::gpu_samples,
               [](const auto& add, const GpuSample& row, const StringTable& strings) {
                 const auto pct = [](std::int64_t thousandths) {
                   return thousandths < 0 ? std::nullopt
                                          : std::optional(static_cast<double>(thousandths) / 10);
                 };
                 add(strings[row.gpu], pct(row.sm_active), pct(row.warps_active),
                     pct(row.tensor_active), pct(row.dram_throughput), pct(row.shared_wavefronts),
                     pct(row.bank_conflicts), if_known(row.l1_lookups), if_known(row.l1_hits),
                     if_known(row.l2_lookups), if_known(row.l2_hits));
               });
  tables.write("thread_states", "thread INTEGER, state TEXT", Table::kThreadStates,
               &Batch::thread_states,
               [](const auto& add, const ThreadState& row, const StringTable&) {
                 add(row.thread, to_string(row.activity));
               });
}

}  // namespace

void export_events(const analysis::stats::Selection& selection, const clocksync::ClockModel& clocks,
                   const IterationIndex& iterations, sqlite::Database& database) {
  EventTables tables(selection, clocks, iterations, database);
  tables.write_processes();
  write_gpu_events(tables, selection.comm_pattern());
  write_host_events(tables);
  tables.write_counters();
}

}  // namespace dprof::report
