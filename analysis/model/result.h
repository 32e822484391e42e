// What the analysis of a run found. Text, JSON, CSV and HTML only format this.
// Whatever was not measured is null, never zero.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model/fabric_summary.h"
#include "analysis/model/finding.h"
#include "analysis/model/gpu_memory.h"
#include "analysis/model/iteration_graph.h"
#include "analysis/model/parallelism.h"
#include "analysis/model/roofline.h"
#include "analysis/model/serving.h"
#include "analysis/model/verdict.h"
#include "clocksync/clock_model.h"
#include "trace/events.h"

namespace dprof::analysis {

/// Lengths of unions of intervals. span = compute + exposed_comm + exposed_memory + idle.
struct Figures {
  std::optional<Nanos> span_ns;
  std::optional<Nanos> compute_ns;
  std::optional<Nanos> comm_ns;
  std::optional<Nanos> overlap_ns;
  std::optional<Nanos> exposed_comm_ns;
  std::optional<Nanos> exposed_memory_ns;
  std::optional<Nanos> idle_ns;
  std::optional<Nanos> transfer_ns;
  std::optional<Nanos> wait_ns;
  std::optional<Nanos> unmatched_comm_ns;
  std::optional<Nanos> mpi_ns;
  std::optional<double> overlap_pct;
};

/// A (rank, device) pair.
struct Row {
  Rank rank;
  std::optional<DeviceIndex> device;
  std::string host;
  std::string clock;
  bool complete = false;                ///< Its process was seen to end by itself.
  bool overlap_is_upper_bound = false;  ///< Its figures come from MPI calls, not from a GPU.
  std::string gpu_not_collected;        ///< The reason, if it has a GPU that could not be traced.
  Figures totals;
};

/// Index into Result::rows.
using RowIndex = std::uint32_t;

struct RowIteration {
  RowIndex row = 0;
  AlignedInterval interval;
  Figures figures;
  Nanos exposed_wait_ns = 0;      ///< Of its waiting, what no compute overlaps.
  Nanos exposed_transfer_ns = 0;  ///< The same for its transfers.
  MemoryUse memory{};
  ProductWork products{};
};

enum class PathKind : std::uint8_t { kCompute, kTransfer, kMemory, kHost };

/// The name of a stretch that lies before a rank's trace or outside a capture.
constexpr std::string_view kNotRecorded = "not recorded";

/// Names its rank rather than a row, since the path can cross ranks that a filter left out.
struct PathSegment {
  Rank rank;
  std::optional<DeviceIndex> device;
  PathKind kind = PathKind::kHost;
  std::string name;
  AlignedInterval interval;
};

/// A part of an iteration named by its ranges or operators: medians over the rows.
struct Phase {
  std::string name;
  Nanos host_ns = 0;
  std::optional<Nanos> gpu_ns;
};

enum class IterationClass : std::uint8_t {
  kWarmup,   ///< Comes before the step time settles.
  kSteady,   ///< Ordinary for this job, however much ordinary ones vary.
  kSlow,     ///< Stands out from the steady ones: an evaluation, a checkpoint, a stall.
  kPartial,  ///< Cut by the capture, an empty stub, or lacking records that it should have.
};

constexpr std::string_view name_of(IterationClass iteration_class) {
  constexpr std::array<std::string_view, 4> kNames{"warmup", "steady", "slow", "partial"};
  return kNames.at(static_cast<std::size_t>(iteration_class));
}

struct Iteration {
  int index = 0;  ///< From 0 over the whole run; filters do not renumber.
  std::string name;
  AlignedInterval interval;        ///< Between the latest ends of its rows and of the one before.
  Figures mean;                    ///< Over the rows.
  std::vector<RowIteration> rows;  ///< Those that ran it, in order.
  std::vector<PathSegment> critical_path;  ///< In time order; covers `interval` exactly.
  std::vector<Phase> phases;
  IterationClass iteration_class = IterationClass::kSteady;
};

/// Where a steady step goes: means over all rows, which sum to Steady::mean_step_ns.
struct Budget {
  std::optional<Nanos> compute_ns;
  std::optional<Nanos> exposed_transfer_ns;
  std::optional<Nanos> exposed_memory_ns;
  std::optional<Nanos> imbalance_ns;  ///< Waiting for a later rank.
  std::optional<Nanos> bubble_ns;     ///< A pipeline's fill and drain.
  std::optional<Nanos> host_ns;       ///< The GPU is idle for want of work.
  Nanos unknown_ns = 0;
};

/// How many iterations a class has, and how long they took together.
struct ClassTotal {
  std::int64_t iterations = 0;
  Nanos ns = 0;
};

/// The usual step, from the steady iterations alone.
struct Steady {
  std::int64_t iterations = 0;
  Nanos step_ns = 0;  ///< The median.
  Nanos mean_step_ns = 0;
  Nanos p95_step_ns = 0;
  Budget budget;
  Figures mean;  ///< Over the rows and iterations.
  // These three are of the rows and iterations in which some product had a model.
  std::optional<double> flops{};           ///< Those of one row's products in one step.
  std::optional<double> mfu_pct{};         ///< Null on a GPU whose peaks are not known.
  std::optional<double> unmodelled_pct{};  ///< Of the compute time.
};

struct ClockSummary {
  std::string host;
  std::vector<Rank> ranks;
  std::optional<Nanos> offset_ns;  ///< This clock minus the lowest rank's, at the run's middle.
  std::optional<double> drift_ppm;
  std::optional<Nanos> bound_ns;
  clocksync::Method method = clocksync::Method::kNone;
  std::optional<Nanos> round_trip_ns;  ///< The median of its probes.
};

/// An operation counts once for all of its ranks.
struct MatchCounts {
  std::int64_t matched = 0;
  std::int64_t partial = 0;
  std::int64_t unmatched = 0;
};

/// The operations with one communicator, function and size, or with all the sizes that vary.
struct OperationSummary {
  std::string communicator;
  Function function = Function::kUnknown;
  std::optional<std::int64_t> bytes;
  std::optional<int> ranks;
  std::int64_t count = 0;
  std::optional<Nanos> median_transfer_ns;
  std::optional<double> bus_bandwidth_gbps;
  /// The time that the average member spent in them, and how much of that it waited.
  std::optional<Nanos> total_ns{};
  std::optional<Nanos> wait_ns{};
  std::optional<std::int64_t> least_bytes{};
  std::optional<std::int64_t> most_bytes{};
};

/// How long one row waited in operations at which another arrived last.
struct WaitEdge {
  RowIndex waiter = 0;
  std::optional<RowIndex> awaited;  ///< Null if that row was not chosen.
  Rank awaited_rank;
  std::optional<DeviceIndex> awaited_device;
  Nanos wait_ns = 0;
};

/// A kind of data that some host or rank could not collect.
struct UnavailableSource {
  std::string source;
  std::string reason;
};

struct Quality {
  std::int64_t events = 0;
  std::int64_t lost_events = 0;
  std::vector<Rank> missing_ranks;
  std::vector<Rank>
      failed_ranks;     ///< The first to end badly, and those that ended in the same way.
  std::string failure;  ///< "rank 1 exited with status 3", or "" if none failed.
  std::optional<double> replay_error_pct;
  /// The share of the steady step's critical path that no recorded work or wait accounts for.
  std::optional<double> unexplained_pct;
  std::map<std::string, std::int64_t>
      counters;  ///< The others of `trace/quality.h` that are not 0.
  std::vector<UnavailableSource> unavailable;
  std::vector<std::string> warnings;
};

/// The answer to one --what-if question.
struct WhatIfAnswer : Price {
  std::string question;
  bool is_upper_bound = false;
};

/// Where the critical paths of the steady iterations ran, as far as they were recorded.
struct PathTotals {
  std::map<PathKind, Nanos> by_kind;
  std::map<Rank, Nanos> by_rank;
};

/// What the findings' gains are shares of: the iterations with full detail, or all of a run that
/// has no iterations.
struct Judged {
  Nanos whole_ns = 0;
  ClassTotal settled;  ///< Without warm-up.
  ClassTotal steady;
};

/// A lasting change in the length of a step.
struct PaceChange {
  int iteration = 0;    ///< The first of the new length.
  Nanos before_ns = 0;  ///< Medians, up to the changes on either side.
  Nanos after_ns = 0;
  std::string cause;        ///< "gpu", "host" or "network"; "" if the figures do not tell.
  std::vector<Rank> ranks;  ///< Those whose time changed; empty if it did on all alike.
  std::string message;
};

/// Which iterations of a long run came from its history, and which from its events.
struct HistoryUse {
  int first_iteration = 0;  ///< The first that the figures cover. Above 0 only in a quick report.
  int first_read = 0;       ///< From this one on, the events were read.
  std::vector<int> kept_iterations;  ///< Earlier ones whose events were spared from eviction.
  /// Of a quick report on a job that outran its history: how many of the last events it left out.
  std::int64_t unread_events = 0;
};

using IterationVisitor = std::function<void(const Iteration&)>;

struct Result {
  std::string name;
  AlignedInterval extent;        ///< From the run's first event to its last.
  std::string iteration_source;  ///< How iterations were found, as a phrase; "" if none were.
  std::optional<Nanos> median_iteration_ns;
  std::optional<Steady> steady;  ///< Null without a steady iteration.
  std::map<IterationClass, ClassTotal> classes;
  Figures typical;  ///< Each figure's mean over all rows and iterations.
  std::vector<Row> rows;
  /// All of them, unless they exceed Options::most_iteration_bytes. Then this is an even sample
  /// with the first, last, shortest and longest, and without their rows and paths.
  std::vector<Iteration> iterations;
  std::size_t iterations_left_out = 0;
  /// Set for such a sample. It reads the run again, which must still be open.
  std::function<void(const IterationVisitor&)> revisit_iterations;
  PathTotals path;
  std::vector<ClockSummary> clocks;
  MatchCounts collectives;
  std::vector<OperationSummary> operations;  ///< By total time, longest first.
  Parallelism parallelism;
  std::vector<ServingSteps> serving;
  std::optional<Roofline> roofline;
  std::vector<WaitEdge> waits;
  FabricSummary fabric;
  GpuMemory memory;
  std::vector<Finding> findings;  ///< What stops the job first, then by gain.
  Judged judged;
  std::vector<PaceChange> changes;    ///< In order.
  std::optional<HistoryUse> history;  ///< Null if all of the run was read from its events.
  std::vector<WhatIfAnswer> what_ifs;
  std::optional<IterationGraph> graph;  ///< Only with Options::graph_iteration.
  Quality quality;
  std::vector<BlindSpot> blind_spots;
  bool is_from_dumps = false;  ///< Of a flight recorder, which time nothing and so give no figures.

  /// It means nothing without Options::diagnose.
  Verdict verdict() const {
    return !findings.empty()     ? Verdict::kFindings
           : blind_spots.empty() ? Verdict::kHealthy
                                 : Verdict::kInconclusive;
  }
  std::size_t iteration_count() const { return iterations.size() + iterations_left_out; }
  /// Visits every iteration in order and in full, whether or not it was kept.
  void for_each_iteration(const IterationVisitor& visit) const {
    if (revisit_iterations) {
      revisit_iterations(visit);
    } else {
      std::ranges::for_each(iterations, visit);
    }
  }
};

struct Analysis {
  Result result;
  clocksync::ClockModel clocks;
};

}  // namespace dprof::analysis
