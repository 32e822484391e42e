// A batch: some rows of one process, a table for each kind, with the texts that they name.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "trace/events.h"
#include "trace/facts.h"
#include "trace/string_table.h"

namespace dprof {

/// The numbers are part of the file format.
enum class Table : std::uint8_t {
  kKernels = 0,
  kMemoryOps = 1,
  kCudaCalls = 2,
  kSyncs = 3,
  kRanges = 4,
  kOpenRanges = 5,
  kOperations = 6,
  kMpiCalls = 7,
  kCompletions = 8,
  kNetworkTransfers = 9,
  kCounters = 10,
  kStackSamples = 11,
  kThreadStates = 12,
  kHeartbeats = 13,
  kFlightRecords = 14,
  kPythonSamples = 15,
  kModelInputs = 16,
  kMemoryReadings = 17,
  kGpuSamples = 18,

  kIdentities = 32,
  kEndings = 33,
  kDevices = 34,
  kThreadNames = 35,
  kCommunicators = 36,
  kMembers = 37,
  kPorts = 38,
  kSources = 39,
  kQuality = 40,
  kCaptureChanges = 41,
  kSummaries = 42,
  kWorkers = 43,

  kProbes = 48,
};

class TableSet {
 public:
  constexpr TableSet(std::initializer_list<Table> tables) {
    for (const Table table : tables) {
      bits_ |= bit(table);
    }
  }
  static constexpr TableSet all() { return TableSet(~std::uint64_t{0}); }
  constexpr bool contains(Table table) const { return (bits_ & bit(table)) != 0; }

 private:
  explicit constexpr TableSet(std::uint64_t bits) : bits_(bits) {}
  static constexpr std::uint64_t bit(Table table) {
    return std::uint64_t{1} << static_cast<unsigned>(table);
  }
  std::uint64_t bits_ = 0;
};

/// Rows are in no particular order unless their source says so.
struct Batch {
  StringTable strings;

  std::vector<Kernel> kernels;
  std::vector<MemoryOp> memory_ops;
  std::vector<CudaCall> cuda_calls;
  std::vector<Sync> syncs;
  std::vector<Range> ranges;
  std::vector<OpenRange> open_ranges;
  std::vector<Operation> operations;
  std::vector<MpiCall> mpi_calls;
  std::vector<Completion> completions;
  std::vector<NetworkTransfer> network_transfers;
  std::vector<CounterSample> counters;
  std::vector<StackSample> stack_samples;
  std::vector<ThreadState> thread_states;
  std::vector<Heartbeat> heartbeats;
  std::vector<FlightRecord> flight_records;
  std::vector<PythonSample> python_samples;
  std::vector<ModelInput> model_inputs;
  std::vector<MemoryReading> memory_readings;
  std::vector<GpuSample> gpu_samples;

  std::vector<Identity> identities;
  std::vector<Ending> endings;
  std::vector<Device> devices;
  std::vector<ThreadName> thread_names;
  std::vector<Communicator> communicators;
  std::vector<Member> members;
  std::vector<Port> ports;
  std::vector<SourceStatus> sources;
  std::vector<QualityCount> quality;
  std::vector<CaptureChange> capture_changes;
  std::vector<IterationSummary> summaries;
  std::vector<Worker> workers;

  std::vector<ClockProbe> probes;

  // Defined out of line: inline, their many vectors would be compiled again in every file.
  Batch();
  Batch(const Batch& other);
  Batch(Batch&& other) noexcept;
  Batch& operator=(const Batch& other);
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  /// Rows in the tables of `events.h`.
  std::size_t event_count() const;
  bool empty() const;
  /// Removes all rows and keeps the texts, so that a producer may remember their ids.
  void clear_rows();
  void append(const Batch& other);

  void add_quality(std::string_view counter, std::int64_t count, std::string_view detail = {});
  void add_source(std::string_view source, bool available, std::string_view reason = {});
};

/// Those of `texts` that the rows name.
StringTable texts_named_by(const Batch& rows, const StringTable& texts);

template <class Row>
constexpr LocalTime start_of(const Row& row) {
  if constexpr (requires { row.start; }) {
    return row.start;
  } else {
    return row.time;
  }
}

template <class Row>
constexpr LocalTime end_of(const Row& row) {
  if constexpr (requires { row.end; }) {
    return row.end;
  } else {
    return row.time;
  }
}

}  // namespace dprof
