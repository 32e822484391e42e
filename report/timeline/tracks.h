// How a run looks on a timeline, whatever draws it: groups of tracks that hold slices or values.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "report/timeline/overlay.h"
#include "trace/run.h"

namespace dprof::report {

enum class GroupKind : std::uint8_t { kJob, kRank, kHost };

/// The whole job's iterations and critical path, one rank's activity, or one host's counters.
struct Group {
  GroupKind kind = GroupKind::kJob;
  std::string name;
  std::string host;
  Rank rank{kUnknown};
  std::vector<analysis::RowIndex> rows;
  std::vector<const Process*> processes;
};

/// In the order in which a group shows its tracks.
enum class Section : std::uint8_t {
  kIterations,
  kCriticalPath,
  kGpu,
  kCpu,
  kGpuLinks,  ///< NVLink, NVSwitch and PCIe.
  kNetwork,
  kGpuMetrics,
};

std::string_view to_string(Section section);
/// Where the counters of such a port go.
Section section_of(PortKind kind);

enum class TrackShape : std::uint8_t {
  kFlat,    ///< Slices that overlap are neighbours, as on a stream.
  kNested,  ///< A slice within another is its child, as on a thread.
  kCounter,
};

struct Track {
  std::size_t index = 0;  ///< Counts the tracks of one reading from 0, as they first appear.
  std::string name;       ///< Unique within the group.
  Section section = Section::kCpu;
  TrackShape shape = TrackShape::kFlat;
  std::string unit;  ///< Of a counter: "bytes/s", "%"…
};

enum class SliceKind : std::uint8_t {
  kCompute,
  kCommunication,  ///< Split into waiting and transfer if it has members.
  kMemory,
  kTransfer,
  kHost,
  kIteration,
  kRange,
  kOperator,
  kCudaCall,
  kCudaWait,
  kMpiCall,
  kPause,  ///< Garbage collection, or a blocking call of the C library.
  kSample,
  kRunning,
  kBlocked,
  kDescheduled,
  kUnfinished,
  kNotCaptured,
  kPythonLine,
};

std::string_view to_string(SliceKind kind);

struct SampledLine {
  const PythonSample* sample = nullptr;
  std::string_view lasting_line;  ///< "" unless the next sample is at the same line.
};

/// Its pointers and views are valid only while a sink is being given it.
struct Slice {
  AlignedInterval interval;
  std::string_view name;
  SliceKind kind = SliceKind::kRange;
  /// The same, and not 0, on a launch and on the GPU work that it caused. Unique in the run.
  std::uint64_t launch = 0;
  /// Its part in each matched operation that it holds. They share one start of transfer.
  std::span<const MemberRecord* const> members;
  std::variant<std::monostate, const Kernel*, const MemoryOp*, const CudaCall*, const Range*,
               const StackSample*, const NetworkTransfer*, const SpanRecord*, const SampledLine*>
      source;
  const Process* process = nullptr;
  const StringTable* strings = nullptr;

  /// A kernel's with its namespaces and arguments, which `name` leaves out.
  std::string_view full_name() const;
  /// Equal for slices of one kind whose `name` and `full_name` are both equal.
  std::uint64_t name_key() const;
};

/// Each track's slices come in order of start, longest first, and its values in order of time.
class TrackSink {
 public:
  virtual ~TrackSink() = default;
  virtual void add_slice(const Track& track, const Slice& slice) = 0;
  /// The value holds from `time` until the next one.
  virtual void add_value(const Track& track, AlignedTime time, double value) = 0;
  /// Nothing was measured after `time`. A format that cannot say so gets a last value of 0.
  virtual void end_values(const Track& track, AlignedTime time) { add_value(track, time, 0); }
};

}  // namespace dprof::report
