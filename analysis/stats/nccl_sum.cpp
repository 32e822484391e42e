// The time of communication kernels on the GPU, waiting included, by the function that they ran.
#include "analysis/reduce/kernel_classifier.h"
#include "analysis/stats/reports.h"
#include "trace/communication_kernels.h"
#include "trace/names.h"

namespace dprof::analysis::stats {
namespace {

/// What one kernel held.
struct KernelContent {
  std::optional<Function> function;  ///< Null for a mix of collectives.
  std::int64_t bytes = kUnknown;
};

struct FunctionTimes {
  Distribution durations;
  std::int64_t bytes = 0;
  bool lacks_sizes = false;

  void merge(const FunctionTimes& other) {
    durations.merge(other.durations);
    bytes += other.bytes;
    lacks_sizes = lacks_sizes || other.lacks_sizes;
  }
};

using ContentByLaunch = std::map<std::pair<Correlation, std::uint64_t>, KernelContent>;

ContentByLaunch kernel_contents(const Process& process) {
  ContentByLaunch contents;
  scan_events(process, {Table::kOperations}, [&](const Batch& batch) {
    for (const Operation& operation : batch.operations) {
      if (operation.library != Library::kNccl || operation.correlation == 0) {
        continue;
      }
      const auto [entry, is_new] =
          contents.try_emplace({operation.correlation, operation.graph_node},
                               KernelContent{operation.function, operation.bytes});
      auto& [function, bytes] = entry->second;
      if (is_new) {
        continue;
      }
      bytes = bytes < 0 || operation.bytes < 0 ? kUnknown : bytes + operation.bytes;
      if (function != operation.function) {
        const bool are_transfers =
            function && is_point_to_point(*function) && is_point_to_point(operation.function);
        function = are_transfers ? std::optional(Function::kSendRecv) : std::nullopt;
      }
    }
  });
  return contents;
}

void add_communication(const Selection& selection, const Process& process,
                       std::map<std::string, FunctionTimes>& groups) {
  const ContentByLaunch contents = kernel_contents(process);
  KernelClassifier classifier(selection.comm_pattern());
  scan_events(process, {Table::kKernels}, [&](const Batch& batch) {
    for (const Kernel& kernel : batch.kernels) {
      if (!classifier.communicates(kernel.name, batch.strings) ||
          !selection.includes(process, kernel.start)) {
        continue;
      }
      const auto found = contents.find({kernel.correlation, kernel.graph_node});
      const auto [function, bytes] =
          found != contents.end() ? found->second
                                  : KernelContent{function_of_kernel(batch.strings[kernel.name])};
      FunctionTimes& group = groups[std::string(function ? to_string(*function) : "Group")];
      group.durations.add(kernel.end - kernel.start);
      group.bytes += bytes;
      group.lacks_sizes = group.lacks_sizes || bytes < 0;
    }
  });
}

}  // namespace

StatsTable nccl_sum(const Selection& selection) {
  const auto groups = selection.gather<std::string, FunctionTimes>(
      [&](const Process& process, auto& own) { add_communication(selection, process, own); });
  std::vector<TimedRow> rows;
  rows.reserve(groups.size());
  for (const auto& [name, group] : groups) {
    rows.push_back({group.durations.statistics(),
                    {group.lacks_sizes ? Cell() : megabytes(group.bytes), name}});
  }
  return time_table(rows, "Instances", {"Total (MB)", "Name"});
}

}  // namespace dprof::analysis::stats
