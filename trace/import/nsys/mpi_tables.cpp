// MPI calls, with the operations that they start and complete.
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "trace/import/nsys/export_file.h"
#include "trace/import/ranks.h"
#include "trace/names.h"

namespace dprof::import::nsys {
namespace {

/// A row of any of the four tables. One call may have several: a wait has one for each request.
struct MpiRow {
  LocalInterval interval;
  ThreadId thread = 0;
  std::int64_t name = 0;
  std::optional<std::int64_t> communicator;
  std::optional<std::int64_t> request;
  std::int64_t peer = kUnknown;
  std::int64_t tag = 0;
  std::int64_t sent = kUnknown;
  std::int64_t received = kUnknown;
  /// nsys gives none for MPI_PROC_NULL. MPI_ANY_SOURCE is -1 in Open MPI and -2 in MPICH, and
  /// MPI_ANY_TAG is left out.
  bool names_peer = false;
};

/// nsys multiplies most sizes by the number of ranks that the data goes to or comes from.
std::int64_t one_share(const MpiRow& row, Function function, std::int64_t size) {
  switch (function) {
    case Function::kSend:
    case Function::kRecv:
    case Function::kReduce:
    case Function::kGather:
      return row.sent;
    case Function::kBroadcast:
    case Function::kScatter:
      return row.received;
    case Function::kAllReduce:
    case Function::kAllGather:
    case Function::kAllToAll:
    case Function::kReduceScatter:
      return size > 0 && row.sent >= 0 ? row.sent / size : kUnknown;
    default:
      return kUnknown;
  }
}

class MpiRank {
 public:
  MpiRank(ExportFile& file, TracedProcess& process) : file_(file), process_(process) {}

  void add_row(const MpiRow& row) { rows_.push_back(row); }

  void add_communicator(std::int64_t handle, const Communicator& communicator) {
    communicators_[handle] = communicator;
    process_.writer.facts().communicators.push_back(communicator);
  }

  void write() {
    std::stable_sort(rows_.begin(), rows_.end(), [](const MpiRow& a, const MpiRow& b) {
      return std::tie(a.interval.start, a.thread, a.interval.end) <
             std::tie(b.interval.start, b.thread, b.interval.end);
    });
    has_wildcards_ = std::any_of(rows_.begin(), rows_.end(), [](const MpiRow& row) {
      return row.names_peer && (row.peer < 0 || row.tag < 0);
    });
    for (auto first = rows_.begin(); first != rows_.end();) {
      const auto last = std::find_if(first, rows_.end(), [&](const MpiRow& row) {
        return row.interval.start != first->interval.start || row.thread != first->thread ||
               row.name != first->name;
      });
      write_call({first, last});
      first = last;
    }
    // MPI_Test is not always traced. Left open, these would look like a hang.
    for (const auto& [request, started] : in_flight_) {
      process_.writer.add(started);
    }
    if (!in_flight_.empty()) {
      process_.writer.facts().add_quality("unseen_mpi_completions", std::ssize(in_flight_));
    }
  }

 private:
  void write_call(std::span<const MpiRow> rows) {
    const std::string name = file_.text(rows[0].name);
    const MpiCall call{.start = rows[0].interval.start,
                       .end = rows.back().interval.end,
                       .name = process_.writer.intern(name),
                       .thread = rows[0].thread,
                       .id = ++calls_};
    process_.writer.add(call);
    saw_init_ = saw_init_ || name == "MPI_Init" || name == "MPI_Init_thread";
    const Function function =
        name.find("eighbor") == name.npos ? function_named(name) : Function::kUnknown;
    for (const MpiRow& row : rows) {
      if (function != Function::kUnknown && name.ends_with("_init") && row.request) {
        persistent_[*row.request] = {row, function};
      } else if (function == Function::kSendRecv) {
        start(row, &row == rows.data() ? Function::kSend : Function::kRecv, call, false);
      } else if (function != Function::kUnknown && row.communicator) {
        start(row, function, call, name.ends_with('v') || name.ends_with('w'));
      } else if (row.request && name.starts_with("MPI_Start")) {
        if (const auto found = persistent_.find(*row.request); found != persistent_.end()) {
          start(found->second.first, found->second.second, call, false);
        }
      } else if (row.request) {
        complete(*row.request, call);
      }
    }
  }

  void start(const MpiRow& row, Function function, const MpiCall& call, bool varies) {
    const bool is_transfer = is_point_to_point(function);
    if (is_transfer && (!row.names_peer || (function == Function::kSend && row.peer < 0))) {
      return;
    }
    const Communicator& communicator = communicators_[row.communicator.value_or(0)];
    Operation operation{.time = call.start,
                        .id = kFirstId + ++operations_,
                        .communicator = communicator.id,
                        .bytes = one_share(row, function, communicator.size),
                        .correlation = call.id,
                        .thread = call.thread,
                        .peer = as_rank(row.peer).value_or(kUnknown),
                        .tag = static_cast<std::int32_t>(row.tag),
                        .function = function,
                        .library = Library::kMpi,
                        .uneven = varies && !is_transfer};
    // Counting is sound only from the start, and only if each receive names its sender.
    if (saw_init_ && communicator.id != CommunicatorId{} &&
        !(function == Function::kRecv && has_wildcards_)) {
      operation.sequence =
          sequences_[{communicator.id, function, is_transfer ? row.peer : 0, row.tag}]++;
      operation.ordinal = is_transfer ? kUnknown : ordinals_[communicator.id]++;
    }
    process_.writer.add(operation);
    const Completion at_return{.time = call.end, .operation = operation.id, .call = call.id};
    if (row.request) {
      in_flight_.emplace(*row.request, at_return);
    } else {
      process_.writer.add(at_return);
    }
  }

  /// Open MPI gives one handle to all sends that were complete at once.
  void complete(std::int64_t request, const MpiCall& call) {
    for (auto started = in_flight_.extract(request); started;
         started = in_flight_.extract(request)) {
      process_.writer.add(
          Completion{.time = call.end, .operation = started.mapped().operation, .call = call.id});
    }
  }

  /// Clear of the ids of the process's NCCL operations.
  static constexpr std::uint64_t kFirstId = std::uint64_t{1} << 48;

  ExportFile& file_;
  TracedProcess& process_;
  std::vector<MpiRow> rows_;
  std::map<std::int64_t, Communicator> communicators_;
  std::map<std::int64_t, std::pair<MpiRow, Function>> persistent_;
  std::multimap<std::int64_t, Completion> in_flight_;
  std::map<std::tuple<CommunicatorId, Function, std::int64_t, std::int64_t>, std::int64_t>
      sequences_;
  std::map<CommunicatorId, std::int64_t> ordinals_;
  Correlation calls_ = 0;
  std::uint64_t operations_ = 0;
  bool saw_init_ = false;
  bool has_wildcards_ = false;
};

}  // namespace

void read_mpi_tables(ExportFile& file) {
  std::map<std::int64_t, MpiRank> by_pid;
  const auto rank_of = [&](GlobalId id) -> MpiRank& {
    TracedProcess& process = file.process(id);
    process.uses_mpi = true;
    return by_pid.try_emplace(id.pid(), file, process).first->second;
  };

  std::map<std::int64_t, GlobalId> by_rank;
  file.for_each("MPI_RANKS", "globalTid rank", [&](const TableRow& row) {
    by_rank[row.integer(1)] = {row.integer(0)};
    file.process({row.integer(0)}).recording.rank = as_rank(row.optional_integer(1));
  });
  file.for_each(
      "MPI_COMMUNICATORS", "rank commHandle localRank size groupRoot groupRootUid",
      [&](const TableRow& row) {
        const auto member = by_rank.find(row.integer(0));
        if (member == by_rank.end()) {
          return;
        }
        // A communicator is the n-th one whose first member is its root. The world has neither.
        TracedProcess& process = file.process(member->second);
        const auto size = as_rank(row.optional_integer(3));
        const bool is_world = !row.optional_integer(4) && !process.recording.world_size;
        const std::string name =
            is_world ? "MPI_COMM_WORLD"
                     : fmt::format("MPI {}.{}", row.optional_integer(4).value_or(row.integer(0)),
                                   row.optional_integer(5).value_or(kUnknown));
        process.recording.world_size = is_world ? size : process.recording.world_size;
        rank_of(member->second)
            .add_communicator(row.integer(1),
                              {.id = {string_id(name).value},
                               .name = process.writer.facts().strings.intern(name),
                               .size = size.value_or(kUnknown),
                               .position = as_rank(row.optional_integer(2)).value_or(kUnknown),
                               .library = Library::kMpi});
      });

  for (const char* table :
       {"MPI_P2P_EVENTS", "MPI_COLLECTIVES_EVENTS", "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS"}) {
    file.for_each(
        table,
        "start end globalTid textId commHandle requestHandle remoteRank rootRank tag size recvSize",
        [&](const TableRow& row) {
          const GlobalId thread{row.integer(2)};
          const auto or_unknown = [&](int column) {
            return row.optional_integer(column).value_or(kUnknown);
          };
          rank_of(thread).add_row(
              {.interval = {{row.integer(0)}, {row.optional_integer(1).value_or(row.integer(0))}},
               .thread = thread.thread(),
               .name = row.integer(3),
               .communicator = row.optional_integer(4),
               .request = row.optional_integer(5),
               .peer = row.optional_integer(6).value_or(or_unknown(7)),
               .tag = row.optional_integer(8).value_or(row.optional_integer(6) ? kUnknown : 0),
               .sent = or_unknown(9),
               .received = or_unknown(10),
               .names_peer = row.optional_integer(6).has_value()});
        });
  }
  for (auto& [pid, rank] : by_pid) {
    rank.write();
  }
}

}  // namespace dprof::import::nsys
