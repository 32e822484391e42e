// What is left of one rank once a window of its events has been read: all that joining the ranks
// needs. Times are on the rank's own clock. Members marked "by the join" are filled in later.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model/roofline.h"
#include "analysis/model/stretches.h"
#include "trace/facts.h"

namespace dprof::analysis {

/// A longer delay is more than the latency of a launch or a wake-up.
constexpr Nanos kStallNs = 50 * kMicrosecond;

/// For any 32-bit index that refers to nothing.
constexpr std::uint32_t kNoIndex = std::numeric_limits<std::uint32_t>::max();

/// Index into RankSummary::spans.
using SpanIndex = std::uint32_t;

/// A stretch in which a rank communicates: a communication kernel, or an MPI operation from the
/// start of the call that began it to its completion. One that never finished is empty.
struct CallSpan {
  LocalInterval interval;
  /// By the join: it waits this long from its start and then transfers. kUnknown if unmatched.
  Nanos wait_ns = kUnknown;
  std::uint32_t lane = 0;  ///< Index into RankSummary::lanes.
  Library library = Library::kNccl;
  bool finished = true;
  bool fused = false;  ///< It holds more than one call.
};

/// Where spans run: a GPU stream, or a thread that calls MPI.
struct Lane {
  std::uint64_t id = 0;
  std::uint32_t row = 0;  ///< Index into RankSummary::rows. MPI belongs to the first row.
};

/// The arguments that many calls share. See Operation for their meaning.
struct Signature {
  CommunicatorId communicator;
  std::int64_t bytes = kUnknown;
  std::int32_t position = kUnknown;  ///< This member's, in the communicator.
  std::int32_t peer = kUnknown;
  std::int32_t tag = 0;
  std::uint32_t split = kNoIndex;  ///< Index into RankSummary::splits.
  Function function = Function::kUnknown;
  Library library = Library::kNccl;
  bool uneven = false;
  bool recorded = true;  ///< False without arguments: a mere name gave the function.

  friend auto operator<=>(const Signature&, const Signature&) = default;
};

/// One member's part in a collective, a send or a receive.
struct Call {
  LocalTime time;  ///< When the host entered or enqueued it.
  std::int64_t sequence = kUnknown;
  std::int64_t ordinal = kUnknown;
  std::uint32_t replay = 0;
  std::uint32_t signature = 0;          ///< Index into RankSummary::signatures.
  SpanIndex span = kNoIndex;            ///< None if its kernel was not recorded.
  std::uint32_t collective = kNoIndex;  ///< By the join: index into Job::collectives.
};

/// The figures that need no other rank. Each is kUnknown if it was not measured.
struct Busy {
  Nanos span_ns = kUnknown;
  Nanos compute_ns = kUnknown;
  Nanos comm_ns = kUnknown;
  Nanos overlap_ns = kUnknown;
  Nanos exposed_memory_ns = kUnknown;
  Nanos mpi_ns = kUnknown;

  bool measured() const { return comm_ns != kUnknown; }
};

/// A row's share of an iteration. They ascend, and touch except across a gap in the capture. One
/// with a Shortfall lasts as long as on the host, and so can overlap the next.
struct BusyInterval {
  LocalInterval interval;
  Busy busy;
  /// Until when it is early in an iteration: less is computed by then than a forward pass takes.
  std::optional<LocalTime> early_until{};
  ProductWork products{};
};

struct RowSummary {
  std::optional<DeviceIndex> device;
  Device hardware;                       ///< As far as it was recorded.
  bool from_mpi = false;                 ///< It has no GPU, so its figures come from MPI or Gloo.
  BusyInterval totals;                   ///< Within the core.
  std::vector<BusyInterval> iterations;  ///< One for each of RankSummary::iterations.
  LocalStretches exposed_comm;           ///< When it communicates and does not compute.
  std::string hardware_name;
  std::vector<OperatorUse> operators;  ///< Within the core.
};

/// Why a rank's figures for an iteration would mislead.
enum class Shortfall : std::uint8_t {
  kNone,
  kStub,         ///< Nothing was done in it.
  kCut,          ///< A capture began or ended within it.
  kLostRecords,  ///< The GPU left no record of work that it launched.
};

/// An iteration as the host ran it. They ascend and do not overlap.
struct HostIteration {
  LocalInterval interval;
  std::int64_t number = kUnknown;  ///< The step number at the end of its name.
  std::int32_t index = kUnknown;   ///< By the join: Iteration::index.
  /// Where all ranks take the iterations of one: its place among those.
  std::int32_t lenders_place = kUnknown;
  std::string name;
  LocalTime first_call;  ///< Only if it was found from a Cadence.
  Shortfall shortfall = Shortfall::kNone;
};

/// What recurs in each iteration of a rank that marks none.
struct Cadence {
  enum class Kind : std::uint8_t { kNone, kGraphs, kPeriod, kAnchor };

  Kind kind = Kind::kNone;
  std::size_t period = 0;  ///< The graph launches or the calls in an iteration.
  Signature anchor;        ///< The call that ends one, if it follows this much computation:
  Nanos least_computation_ns = 0;
};

/// Something that a thread did or was doing.
struct Activity {
  LocalInterval interval;
  std::string name;
};

/// How a rank was last seen, for telling a hang from a lost connection.
struct LastSeen {
  std::optional<LocalTime> heartbeat;
  std::optional<Ending> ending;
  std::optional<Activity> finished;  ///< The range or call that ended last.
  std::vector<Activity> open;        ///< Ranges and calls that never ended, outermost first.
};

/// One rank's part of a window. The defaults are those of a run that is one window.
struct RankSlice {
  /// The cores of all windows tile the run, so what is counted in a core is counted once.
  LocalInterval core = LocalInterval::everything();
  /// The core with its margins, in which lie the other ends of whatever crosses the core's edges.
  LocalInterval read = LocalInterval::everything();
  /// How far `read` may grow. What lasts longer, such as a persistent kernel, is not waited for.
  LocalInterval reach = LocalInterval::everything();
  /// The end and the first call of the last iteration that an earlier window counted.
  LocalTime counted_until = LocalTime::min();
  LocalTime counted_call = LocalTime::min();
  bool has_communicated = false;  ///< In an earlier window.
};

struct RankSummary {
  Rank rank;
  std::string host;
  std::string clock;
  bool complete = false;
  std::int64_t lost_events = 0;  ///< Those that its processes counted.
  std::string gpu_not_collected;

  RankSlice slice;
  std::optional<LocalInterval> extent;  ///< Of what was read.
  /// From the start to the end of the GPU work, MPI calls and requests that cross the end of the
  /// core.
  std::optional<LocalInterval> crossing;
  bool contradicts_survey = false;  ///< It has a GPU that the survey missed.

  /// When GPU work and CUDA calls were captured, and when at least operations were.
  std::vector<LocalInterval> full_capture;
  std::vector<LocalInterval> any_capture;

  std::vector<RowSummary> rows;  ///< By device; never empty.
  std::string iteration_source;
  Cadence cadence;  ///< If that is how they were found.

  std::vector<HostIteration> iterations;

  std::vector<Lane> lanes;
  std::vector<CallSpan> spans;  ///< In no particular order.
  std::vector<Signature> signatures;
  std::vector<std::vector<std::int64_t>> splits;  ///< The bytes for each position of an all-to-all.
  std::vector<Call> calls;                        ///< Ascending by time.
  /// When it communicates outside any call: by a kernel's identifier, or under kGlooPrefix.
  std::map<std::string, LocalStretches> unmatched_communication;

  std::vector<MemoryReading> memory_readings;         ///< Ascending by time.
  std::map<std::uint64_t, std::string> memory_texts;  ///< Theirs, by id.

  LastSeen last_seen;
  std::map<std::string, std::int64_t> quality;

  /// Widens `crossing` by it, if it crosses.
  void note_activity(LocalInterval interval) {
    if (holds(interval, slice.core.end) && hull(interval, slice.reach) == slice.reach) {
      crossing = hull(crossing.value_or(interval), interval);
    }
  }

  bool has_gpu() const {
    return std::ranges::any_of(rows, [](const RowSummary& row) { return row.device.has_value(); });
  }
  /// The library whose spans make up its figures: MPI only for a rank without a GPU.
  Library measured_library() const {
    return std::ranges::any_of(rows, &RowSummary::from_mpi) ? Library::kMpi : Library::kNccl;
  }
  /// Whether the span is of those. Gloo counts as MPI does.
  bool measures(const CallSpan& span) const {
    return runs_on_host(span.library) == runs_on_host(measured_library());
  }
  /// The GPU that its host's time counts towards. Null if it drives several.
  std::optional<DeviceIndex> sole_device() const {
    return rows.size() == 1 ? rows[0].device : std::nullopt;
  }

  /// How long its `k`-th iteration took on the row that took longest.
  Nanos length_of(std::size_t k) const {
    Nanos longest = 0;
    for (const RowSummary& row : rows) {
      longest = std::max(longest, row.iterations[k].interval.length());
    }
    return longest;
  }

  /// The iteration that the host was in, if any.
  const HostIteration* iteration_at(LocalTime time) const {
    const auto found = std::ranges::upper_bound(
        iterations, time, {}, [](const HostIteration& each) { return each.interval.end; });
    return found != iterations.end() && found->interval.start <= time ? &*found : nullptr;
  }
  /// Whether a capture began with it, so that nothing just before it was recorded.
  bool opens_capture(const HostIteration& iteration) const {
    return std::ranges::binary_search(any_capture, iteration.interval.start, {},
                                      &LocalInterval::start);
  }
  /// For each span, how many calls it holds.
  std::vector<int> calls_in_spans() const {
    std::vector<int> counts(spans.size());
    for (const Call& call : calls) {
      if (call.span != kNoIndex) {
        ++counts[call.span];
      }
    }
    return counts;
  }
  const Signature& signature_of(const Call& call) const { return signatures[call.signature]; }
  /// Null unless the call's kernel or MPI operation was seen to finish.
  const CallSpan* span_of(const Call& call) const {
    const bool seen = call.span != kNoIndex && spans[call.span].finished;
    return seen ? &spans[call.span] : nullptr;
  }
};

}  // namespace dprof::analysis
