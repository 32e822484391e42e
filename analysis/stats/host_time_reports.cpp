// Time on the host, by the name of the call or range.
#include "analysis/stats/reports.h"
#include "trace/names.h"

namespace dprof::analysis::stats {
namespace {

/// Rows with equal keys have equal labels, which are then made only once.
template <class Row>
std::uint64_t label_key(const Row& row) {
  if constexpr (requires { row.domain; }) {
    return row.name.value + 31 * row.domain.value + static_cast<std::uint64_t>(row.kind);
  } else {
    return row.name.value;
  }
}

/// `labels_of(row, strings)` is empty for a row that does not count.
template <class Row, class LabelsOf>
std::map<Labels, Distribution> durations_by_label(const Selection& selection, Table table,
                                                  std::vector<Row> Batch::*rows,
                                                  LabelsOf labels_of) {
  return selection.gather<Labels, Distribution>([&](const Process& process, auto& groups) {
    std::unordered_map<std::uint64_t, Distribution*> known;
    scan_events(process, {table}, [&](const Batch& batch) {
      for (const Row& row : batch.*rows) {
        if (!selection.includes(process, row.start)) {
          continue;
        }
        const auto [entry, is_new] = known.try_emplace(label_key(row));
        if (is_new) {
          const Labels labels = labels_of(row, batch.strings);
          entry->second = labels.empty() ? nullptr : &groups[labels];
        }
        if (entry->second != nullptr) {
          entry->second->add(row.end - row.start);
        }
      }
    });
  });
}

StatsTable calls_of_kind(const Selection& selection, RangeKind kind) {
  const auto labels_of = [kind](const Range& range, const StringTable& strings) {
    return range.kind == kind ? Labels{strings[range.name]} : Labels{};
  };
  return time_table(durations_by_label(selection, Table::kRanges, &Batch::ranges, labels_of),
                    "Num Calls", {"Name"});
}

/// The table in which nsys files the call.
std::string mpi_source(std::string_view name) {
  const Function function = function_named(name);
  if (name.starts_with("MPI_Wait") || name.starts_with("MPI_Start") ||
      name.starts_with("MPI_Test")) {
    return "start-wait";
  }
  if (is_point_to_point(function) || name.ends_with("robe")) {
    return "p2p";
  }
  return function == Function::kUnknown ? "other" : "collectives";
}

}  // namespace

std::string api_name(std::string_view recorded) {
  constexpr std::size_t kSuffixBytes = sizeof "_v7000" - 1;
  const std::size_t stem = recorded.size() - std::min(recorded.size(), kSuffixBytes);
  return std::string(recorded.substr(stem).starts_with("_v") ? recorded.substr(0, stem) : recorded);
}

Labels nvtx_labels(const Range& range, const StringTable& strings) {
  const bool nests = range.kind == RangeKind::kNvtx || range.kind == RangeKind::kAnnotation;
  if (!nests && range.kind != RangeKind::kNvtxStartEnd) {
    return {};
  }
  return {nests ? "PushPop" : "StartEnd", strings[range.domain] + ":" + strings[range.name]};
}

StatsTable cuda_api_sum(const Selection& selection) {
  const auto labels_of = [](const CudaCall& call, const StringTable& strings) {
    return Labels{api_name(strings[call.name])};
  };
  return time_table(durations_by_label(selection, Table::kCudaCalls, &Batch::cuda_calls, labels_of),
                    "Num Calls", {"Name"});
}

StatsTable nvtx_sum(const Selection& selection) {
  return time_table(durations_by_label(selection, Table::kRanges, &Batch::ranges, nvtx_labels),
                    "Instances", {"Style", "Range"});
}

StatsTable operator_sum(const Selection& selection) {
  return calls_of_kind(selection, RangeKind::kOperator);
}

StatsTable osrt_sum(const Selection& selection) {
  return calls_of_kind(selection, RangeKind::kOsCall);
}

StatsTable mpi_event_sum(const Selection& selection) {
  const auto labels_of = [](const MpiCall& call, const StringTable& strings) {
    return Labels{mpi_source(strings[call.name]), strings[call.name]};
  };
  return time_table(durations_by_label(selection, Table::kMpiCalls, &Batch::mpi_calls, labels_of),
                    "Instances", {"Source", "Name"});
}

}  // namespace dprof::analysis::stats
