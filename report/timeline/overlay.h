// What the analysis adds to a run's own events on a timeline: aligned clocks, iterations, the
// critical path, and who took part in each matched operation. It lives in mapped files, because a
// large run has many millions of participants.
#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "analysis/analyse.h"
#include "report/timeline/record_file.h"
#include "trace/string_table.h"

namespace dprof::report {

struct OperationRecord {
  CommunicatorId communicator;
  std::int64_t sequence = kUnknown;
  std::int64_t bytes = kUnknown;
  float bus_bandwidth_gbps = kUnknown;
  std::uint32_t first_member = 0;
  std::uint32_t members = 0;  ///< Those on the chosen ranks.
  std::uint32_t calls = 0;
  Rank sender{kUnknown};  ///< Of a send with its receive.
  Rank receiver{kUnknown};
  Function function = Function::kUnknown;
};

/// One row's part in an operation.
struct MemberRecord {
  AlignedInterval interval;
  AlignedTime transfer_start;
  StreamId lane = 0;
  std::uint32_t operation = 0;
  analysis::RowIndex row : 30 = 0;
  std::uint32_t is_on_host : 1 = 0;  ///< An operation of MPI or of Gloo.
  std::uint32_t is_gloo : 1 = 0;
};

/// An iteration, one row's window of it, or a segment of its critical path.
struct SpanRecord {
  AlignedInterval interval;
  StringId name;
  std::int32_t iteration = 0;
  Rank rank{kUnknown};
  DeviceIndex device = kUnknown;
  analysis::PathKind kind = analysis::PathKind::kHost;
  analysis::IterationClass iteration_class = analysis::IterationClass::kSteady;  ///< Of the job's.
};

struct RowRecord {
  Rank rank;
  DeviceIndex device = kUnknown;
  bool measured_by_mpi = false;
  // Its shares of the files that are ordered by row.
  std::size_t first_window = 0;
  std::size_t windows = 0;
  std::size_t first_member = 0;
  std::size_t members = 0;
  Nanos longest_member_ns = 0;
};

/// Analyses the run and writes its overlay into `folder`. Throws as `analyse` does.
analysis::Analysis write_overlay(const Run& run, analysis::Options options,
                                 const RecordFolder& folder);

/// Thread-safe. Rows are those of the result.
class Overlay {
 public:
  /// Throws InputError.
  explicit Overlay(const RecordFolder& folder);

  /// From the run's first event to its last.
  AlignedInterval extent() const { return stretches_.as<AlignedInterval>().front(); }
  /// The chosen iterations as disjoint, ascending stretches; the whole run if all were chosen.
  std::span<const AlignedInterval> chosen() const {
    return stretches_.as<AlignedInterval>().subspan(1);
  }

  const clocksync::ClockModel& clocks() const { return clocks_; }
  const std::string& text(StringId id) const { return texts_[id]; }
  /// The full names of kernels that count as communication only by their behaviour.
  std::vector<std::string> inferred_kernels() const;
  std::span<const RowRecord> rows() const { return rows_.as<RowRecord>(); }
  std::optional<analysis::RowIndex> find_row(Rank rank, DeviceIndex device) const;

  // These give, in time order, what touches `within`.
  std::span<const SpanRecord> iterations(AlignedInterval within) const;
  std::span<const SpanRecord> windows(analysis::RowIndex row, AlignedInterval within) const;
  std::span<const SpanRecord> critical_path(AlignedInterval within) const;
  std::vector<const MemberRecord*> members(analysis::RowIndex row, AlignedInterval within) const;

  /// The matched operations that a kernel holds.
  std::vector<const MemberRecord*> members_in_kernel(analysis::RowIndex row, StreamId stream,
                                                     AlignedTime start) const;

  std::span<const OperationRecord> operations() const { return operations_.as<OperationRecord>(); }
  std::span<const MemberRecord> members_of(const OperationRecord& operation) const;
  /// What the member itself called: the two ends of a transfer differ.
  Function function_of(const MemberRecord& member) const;

 private:
  /// The row's members that start at or after `start`, as indices in order of start.
  std::span<const std::uint32_t> members_from(analysis::RowIndex row, AlignedTime start) const;

  MappedFile stretches_;
  MappedFile rows_;
  MappedFile iterations_;
  MappedFile windows_;
  MappedFile path_;
  MappedFile operations_;
  MappedFile members_;
  MappedFile members_by_row_;
  MappedFile inferred_kernels_;
  StringTable texts_;
  clocksync::ClockModel clocks_;
};

/// Whether an event belongs to a stretch of time. An event without length counts as a moment.
constexpr bool touches(AlignedInterval event, AlignedInterval within) {
  return event.start < within.end && (event.end > within.start || event.start >= within.start);
}

}  // namespace dprof::report
