#include "trace/storage/columns.h"

#include <bit>
#include <cstring>
#include <type_traits>

namespace dprof::storage {
namespace {

static_assert(std::endian::native == std::endian::little);

/// The greatest value that a field of this type may hold.
template <class Field>
constexpr Field highest_of() = delete;
// clang-format off
template <> constexpr bool highest_of() { return true; }
template <> constexpr MemoryOpKind highest_of() { return MemoryOpKind::kMemset; }
template <> constexpr MemoryKind highest_of() { return MemoryKind::kManaged; }
template <> constexpr CudaCallKind highest_of() { return CudaCallKind::kDeviceSync; }
template <> constexpr SyncKind highest_of() { return SyncKind::kDeviceSync; }
template <> constexpr RangeKind highest_of() { return RangeKind::kOsCall; }
template <> constexpr Library highest_of() { return Library::kGloo; }
template <> constexpr Function highest_of() { return Function::kSendRecv; }
template <> constexpr ThreadActivity highest_of() { return ThreadActivity::kStopped; }
template <> constexpr ProcessRole highest_of() { return ProcessRole::kAggregator; }
template <> constexpr EndKind highest_of() { return EndKind::kReplaced; }
template <> constexpr PortKind highest_of() { return PortKind::kSlingshot; }
template <> constexpr CaptureLevel highest_of() { return CaptureLevel::kFull; }
template <> constexpr CallState highest_of() { return CallState::kReturned; }
// clang-format on

template <class Row, class Field>
void add_column(TableLayout& layout, Field Row::*member) {
  const Row row{};
  const auto* base = reinterpret_cast<const std::byte*>(&row);
  ColumnLayout column;
  column.offset = reinterpret_cast<const std::byte*>(&(row.*member)) - base;
  column.width = sizeof(Field);
  column.is_signed = std::is_signed_v<Field> || std::is_same_v<Field, Rank>;
  column.highest = UINT64_MAX;
  if constexpr (std::is_same_v<Field, StringId>) {
    column.role = ColumnRole::kText;
  } else if constexpr (std::is_same_v<Field, LocalTime>) {
    column.role = layout.columns.empty() ? ColumnRole::kStart : ColumnRole::kEnd;
  } else if constexpr (std::is_enum_v<Field> || std::is_same_v<Field, bool>) {
    column.highest = static_cast<std::uint64_t>(highest_of<Field>());
  }
  column.default_value = load_field(base, column);
  layout.columns.push_back(column);
}

template <auto Rows, class Row, class... Fields>
TableLayout layout_of(Table table, Fields Row::*... members) {
  static_assert(std::is_trivially_copyable_v<Row>);
  TableLayout layout;
  layout.table = table;
  layout.row_bytes = sizeof(Row);
  (add_column(layout, members), ...);
  layout.rows = [](const Batch& batch) {
    return std::span(reinterpret_cast<const std::byte*>((batch.*Rows).data()),
                     (batch.*Rows).size() * sizeof(Row));
  };
  layout.reserve = [](Batch& batch, std::size_t rows) {
    if (rows > (batch.*Rows).capacity()) {
      (batch.*Rows).reserve(2 * rows);
    }
  };
  layout.resize = [](Batch& batch, std::size_t rows) {
    (batch.*Rows).resize(rows);
    return reinterpret_cast<std::byte*>((batch.*Rows).data());
  };
  return layout;
}

std::vector<TableLayout> make_layouts() {
  return {
      layout_of<&Batch::kernels>(Table::kKernels, &Kernel::start, &Kernel::end, &Kernel::name,
                                 &Kernel::stream, &Kernel::correlation, &Kernel::graph_node,
                                 &Kernel::device, &Kernel::grid_x, &Kernel::grid_y, &Kernel::grid_z,
                                 &Kernel::block_x, &Kernel::block_y, &Kernel::block_z,
                                 &Kernel::registers, &Kernel::static_shared_bytes,
                                 &Kernel::dynamic_shared_bytes, &Kernel::origin),
      layout_of<&Batch::memory_ops>(
          Table::kMemoryOps, &MemoryOp::start, &MemoryOp::end, &MemoryOp::stream,
          &MemoryOp::correlation, &MemoryOp::graph_node, &MemoryOp::bytes, &MemoryOp::device,
          &MemoryOp::kind, &MemoryOp::source, &MemoryOp::destination, &MemoryOp::origin),
      layout_of<&Batch::cuda_calls>(Table::kCudaCalls, &CudaCall::start, &CudaCall::end,
                                    &CudaCall::name, &CudaCall::stack, &CudaCall::thread,
                                    &CudaCall::correlation, &CudaCall::kind),
      layout_of<&Batch::syncs>(Table::kSyncs, &Sync::time, &Sync::correlation, &Sync::event,
                               &Sync::stream, &Sync::device, &Sync::kind),
      layout_of<&Batch::ranges>(Table::kRanges, &Range::start, &Range::end, &Range::name,
                                &Range::domain, &Range::thread, &Range::kind),
      layout_of<&Batch::open_ranges>(Table::kOpenRanges, &OpenRange::time, &OpenRange::open_for_ns,
                                     &OpenRange::name, &OpenRange::thread),
      layout_of<&Batch::operations>(
          Table::kOperations, &Operation::time, &Operation::id, &Operation::communicator,
          &Operation::sequence, &Operation::ordinal, &Operation::bytes, &Operation::correlation,
          &Operation::graph_node, &Operation::thread, &Operation::datatype, &Operation::algorithm,
          &Operation::protocol, &Operation::replay, &Operation::peer, &Operation::tag,
          &Operation::function, &Operation::library, &Operation::uneven, &Operation::split),
      layout_of<&Batch::mpi_calls>(Table::kMpiCalls, &MpiCall::start, &MpiCall::end, &MpiCall::name,
                                   &MpiCall::thread, &MpiCall::id),
      layout_of<&Batch::completions>(Table::kCompletions, &Completion::time, &Completion::operation,
                                     &Completion::call, &Completion::sequence, &Completion::bytes,
                                     &Completion::peer, &Completion::tag),
      layout_of<&Batch::network_transfers>(
          Table::kNetworkTransfers, &NetworkTransfer::start, &NetworkTransfer::end,
          &NetworkTransfer::communicator, &NetworkTransfer::operation, &NetworkTransfer::bytes,
          &NetworkTransfer::gpu_wait_ns, &NetworkTransfer::peer_wait_ns, &NetworkTransfer::wire_ns,
          &NetworkTransfer::peer, &NetworkTransfer::channel, &NetworkTransfer::steps,
          &NetworkTransfer::is_send),
      layout_of<&Batch::counters>(Table::kCounters, &CounterSample::time, &CounterSample::port,
                                  &CounterSample::metric, &CounterSample::value),
      layout_of<&Batch::stack_samples>(Table::kStackSamples, &StackSample::time,
                                       &StackSample::thread, &StackSample::stack,
                                       &StackSample::place),
      layout_of<&Batch::thread_states>(Table::kThreadStates, &ThreadState::start, &ThreadState::end,
                                       &ThreadState::thread, &ThreadState::activity),
      layout_of<&Batch::heartbeats>(Table::kHeartbeats, &Heartbeat::time),
      layout_of<&Batch::flight_records>(
          Table::kFlightRecords, &FlightRecord::time, &FlightRecord::id,
          &FlightRecord::communicator, &FlightRecord::collectives, &FlightRecord::transfers,
          &FlightRecord::bytes, &FlightRecord::least_age_ns, &FlightRecord::most_age_ns,
          &FlightRecord::datatype, &FlightRecord::file, &FlightRecord::caller, &FlightRecord::line,
          &FlightRecord::peer, &FlightRecord::function, &FlightRecord::state),
      layout_of<&Batch::python_samples>(Table::kPythonSamples, &PythonSample::time,
                                        &PythonSample::thread, &PythonSample::stack,
                                        &PythonSample::activity),
      layout_of<&Batch::model_inputs>(Table::kModelInputs, &ModelInput::time, &ModelInput::module,
                                      &ModelInput::shapes, &ModelInput::evaluating),
      layout_of<&Batch::memory_readings>(
          Table::kMemoryReadings, &MemoryReading::time, &MemoryReading::allocated_bytes,
          &MemoryReading::reserved_bytes, &MemoryReading::peak_bytes, &MemoryReading::highest_bytes,
          &MemoryReading::capacity_bytes, &MemoryReading::requested_bytes, &MemoryReading::phase,
          &MemoryReading::origin, &MemoryReading::stack, &MemoryReading::holders,
          &MemoryReading::device),
      layout_of<&Batch::gpu_samples>(
          Table::kGpuSamples, &GpuSample::start, &GpuSample::end, &GpuSample::gpu,
          &GpuSample::l1_lookups, &GpuSample::l1_hits, &GpuSample::l2_lookups, &GpuSample::l2_hits,
          &GpuSample::shared_wavefronts, &GpuSample::bank_conflicts, &GpuSample::sm_active,
          &GpuSample::warps_active, &GpuSample::tensor_active, &GpuSample::dram_throughput),
      layout_of<&Batch::identities>(Table::kIdentities, &Identity::host, &Identity::clock,
                                    &Identity::program, &Identity::recorder, &Identity::pid,
                                    &Identity::rank, &Identity::world_size, &Identity::role),
      layout_of<&Batch::endings>(Table::kEndings, &Ending::time, &Ending::code, &Ending::kind),
      layout_of<&Batch::devices>(
          Table::kDevices, &Device::name, &Device::uuid, &Device::pci_bus, &Device::memory_bytes,
          &Device::memory_bytes_per_s, &Device::index, &Device::compute_major,
          &Device::compute_minor, &Device::multiprocessors, &Device::warp_size,
          &Device::threads_per_multiprocessor, &Device::blocks_per_multiprocessor,
          &Device::registers_per_multiprocessor, &Device::shared_bytes_per_multiprocessor,
          &Device::is_under_mps),
      layout_of<&Batch::thread_names>(Table::kThreadNames, &ThreadName::thread, &ThreadName::name),
      layout_of<&Batch::communicators>(
          Table::kCommunicators, &Communicator::id, &Communicator::name, &Communicator::size,
          &Communicator::position, &Communicator::device, &Communicator::library,
          &Communicator::hash, &Communicator::made_unix_ns, &Communicator::last_finished),
      layout_of<&Batch::members>(Table::kMembers, &Member::communicator, &Member::position,
                                 &Member::rank),
      layout_of<&Batch::ports>(Table::kPorts, &Port::name, &Port::gpu_uuid, &Port::remote,
                               &Port::measured_at, &Port::line_bytes_per_s, &Port::kind),
      layout_of<&Batch::sources>(Table::kSources, &SourceStatus::source, &SourceStatus::reason,
                                 &SourceStatus::available),
      layout_of<&Batch::quality>(Table::kQuality, &QualityCount::counter, &QualityCount::detail,
                                 &QualityCount::count),
      layout_of<&Batch::capture_changes>(Table::kCaptureChanges, &CaptureChange::time,
                                         &CaptureChange::level),
      layout_of<&Batch::summaries>(
          Table::kSummaries, &IterationSummary::start, &IterationSummary::end,
          &IterationSummary::name, &IterationSummary::rank, &IterationSummary::device,
          &IterationSummary::compute_ns, &IterationSummary::comm_ns, &IterationSummary::overlap_ns,
          &IterationSummary::exposed_memory_ns, &IterationSummary::transfer_ns,
          &IterationSummary::wait_ns, &IterationSummary::mpi_ns, &IterationSummary::iteration,
          &IterationSummary::hidden_transfer_ns, &IterationSummary::hidden_wait_ns,
          &IterationSummary::bubble_ns, &IterationSummary::host_lead_ns,
          &IterationSummary::calling_ns, &IterationSummary::is_partial,
          &IterationSummary::allocated_bytes, &IterationSummary::peak_bytes,
          &IterationSummary::reserved_bytes),
      layout_of<&Batch::workers>(Table::kWorkers, &Worker::time, &Worker::pid, &Worker::restarts),
      layout_of<&Batch::probes>(Table::kProbes, &ClockProbe::start, &ClockProbe::end,
                                &ClockProbe::peer_clock, &ClockProbe::peer_received_ns,
                                &ClockProbe::peer_replied_ns),
  };
}

}  // namespace

const std::vector<TableLayout>& table_layouts() {
  static const std::vector<TableLayout> layouts = make_layouts();
  return layouts;
}

const TableLayout* find_table_layout(unsigned id) {
  for (const TableLayout& layout : table_layouts()) {
    if (static_cast<unsigned>(layout.table) == id) {
      return &layout;
    }
  }
  return nullptr;
}

std::uint64_t load_field(const std::byte* row, const ColumnLayout& column) {
  const std::byte* field = row + column.offset;
  if (column.width == sizeof(std::uint64_t)) {
    std::uint64_t value = 0;
    std::memcpy(&value, field, sizeof value);
    return value;
  }
  if (column.width == sizeof(std::uint32_t)) {
    std::uint32_t value = 0;
    std::memcpy(&value, field, sizeof value);
    return column.is_signed ? static_cast<std::uint64_t>(static_cast<std::int32_t>(value)) : value;
  }
  return std::to_integer<std::uint64_t>(*field);
}

}  // namespace dprof::storage
