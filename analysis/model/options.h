// What a caller asks of the analysis.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/model/result.h"
#include "trace/units.h"

namespace dprof::analysis {

/// One row's kernel, or MPI request, in a matched operation.
struct ParticipantView {
  RowIndex row = 0;
  Rank rank;
  std::optional<DeviceIndex> device;
  Library library = Library::kNccl;
  StreamId lane = 0;  ///< The kernel's stream, or the thread that started the MPI operation.
  AlignedInterval interval;
  AlignedTime transfer_start;  ///< It waits before this moment and transfers after it.
};

/// A collective, or a send with its receive, across its ranks.
struct CollectiveView {
  CommunicatorId communicator;
  Function function = Function::kUnknown;
  std::int64_t sequence = kUnknown;
  std::optional<std::int64_t> bytes;
  std::optional<double> bus_bandwidth_gbps;
  std::span<const ParticipantView> participants;  ///< For a send, the sender comes first.
  // These hold whichever ranks were chosen.
  std::uint32_t calls = 0;
  std::optional<Rank> sender;  ///< Null for a collective.
  std::optional<Rank> receiver;
};

/// What a rule of the user's found.
struct UserFinding {
  Finding finding;
  std::string what_if;  ///< The change that prices it, as --what-if takes it; or "".
  std::string source;   ///< For warnings: "rules.py:12, in rule_slow_gemm".
};

struct Options {
  std::string iteration_range;  ///< --iteration; "" to detect iterations.
  std::string comm_pattern;     ///< A regular expression for more communication kernels.
  NumberSet ranks;              ///< Filters apply after matching.
  NumberSet iterations;
  std::vector<std::string> what_ifs;
  std::vector<UserFinding> user_findings;  ///< To be priced and listed with dprof's own.
  bool diagnose = true;  ///< False skips the graph, the critical path and the findings.
  /// --hang-timeout. Unset, it is 5 s or ten median iterations, whichever is longer.
  std::optional<Nanos> hang_timeout_ns;
  /// Which iteration's graph to put in Result::graph; -1 for one of median length.
  std::optional<int> graph_iteration;
  /// About how many events are analysed at a time; 0 for a number that suits the job.
  std::size_t window_events = 0;
  /// Past this, the result keeps only a sample of its iterations. See Result::iterations.
  std::size_t most_iteration_bytes = SIZE_MAX;
  /// Bounds the time and memory, however long the run: takes the earlier iterations from its
  /// history, even if their events are still there.
  bool is_quick = false;
  unsigned threads = 0;  ///< 0: one per usable core.
  /// If set, called on the caller's thread for each matched operation that passes the filters.
  /// Rows are indices into the result's; the participants are valid only during the call.
  std::function<void(const CollectiveView&)> on_collective;
  bool visits_all_iterations = false;  ///< Whether that is called outside `iterations` too.
};

}  // namespace dprof::analysis
