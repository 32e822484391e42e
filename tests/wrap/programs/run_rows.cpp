// Prints the stored rows of a run as JSON, a process a line, for tests of what was recorded.

#include <fmt/format.h>

#include "trace/names.h"
#include "trace/run_directory.h"

namespace {

using namespace dprof;

template <class Row, class Describe>
void print_table(const char* name, const std::vector<Row>& rows, Describe describe) {
  fmt::print(R"(, "{}": [)", name);
  for (const Row& row : rows) {
    fmt::print("{}{{{}}}", &row == rows.data() ? "" : ", ", describe(row));
  }
  fmt::print("]");
}

void print_facts(const Batch& rows) {
  print_table("endings", rows.endings, [](const Ending& row) {
    return fmt::format(R"("signalled": {}, "code": {})", row.kind == EndKind::kSignalled, row.code);
  });
  print_table("captures", rows.capture_changes, [](const CaptureChange& row) {
    constexpr const char* kLevels[] = {"off", "light", "full"};
    return fmt::format(R"("time": {}, "level": "{}")", row.time.ns,
                       kLevels[static_cast<int>(row.level)]);
  });
  print_table("sources", rows.sources, [&](const SourceStatus& row) {
    return fmt::format(R"("source": "{}", "available": {})", rows.strings[row.source],
                       row.available);
  });
  print_table("communicators", rows.communicators, [&](const Communicator& row) {
    return fmt::format(R"("id": {}, "name": "{}", "size": {}, "position": {})", row.id.value,
                       rows.strings[row.name], row.size, row.position);
  });
  print_table("members", rows.members, [](const Member& row) {
    return fmt::format(R"("id": {}, "position": {}, "rank": {})", row.communicator.value,
                       row.position, row.rank.value);
  });
}

void print_events(const Batch& rows) {
  const auto named_stretch = [&](const auto& row) {
    return fmt::format(R"("name": "{}", "start": {}, "end": {})", rows.strings[row.name],
                       row.start.ns, row.end.ns);
  };
  print_table("ranges", rows.ranges, [&](const Range& row) {
    return fmt::format(R"({}, "kind": "{}")", named_stretch(row), to_string(row.kind));
  });
  print_table("calls", rows.mpi_calls, [&](const MpiCall& row) {
    return fmt::format(R"({}, "id": {})", named_stretch(row), row.id);
  });
  print_table("open", rows.open_ranges, [&](const OpenRange& row) {
    return fmt::format(R"("name": "{}")", rows.strings[row.name]);
  });
  print_table("operations", rows.operations, [](const Operation& row) {
    return fmt::format(
        R"("id": {}, "function": "{}", "communicator": {}, "sequence": {}, "ordinal": {}, )"
        R"("bytes": {}, "peer": {}, "tag": {}, "uneven": {}, "call": {})",
        row.id, to_string(row.function), row.communicator.value, row.sequence, row.ordinal,
        row.bytes, row.peer, row.tag, row.uneven, row.correlation);
  });
  print_table("completions", rows.completions, [](const Completion& row) {
    return fmt::format(
        R"("operation": {}, "call": {}, "sequence": {}, "bytes": {}, "peer": {}, "tag": {})",
        row.operation, row.call, row.sequence, row.bytes, row.peer, row.tag);
  });
}

}  // namespace

int main(int count, char** words) {
  constexpr const char* kRoles[] = {"rank", "helper", "host", "aggregator"};
  try {
    for (const Process& process : open_run_directories({words + 1, words + count}).processes) {
      Batch rows = process.facts;
      for (const auto& block : process.blocks) {
        block->read(rows, TableSet::all());
      }
      fmt::print(R"({{"role": "{}", "rank": {}, "world_size": {}, "pid": {}, "kernels": {}, )"
                 R"("counters": {}, "stacks": {}, "states": {})",
                 kRoles[static_cast<int>(process.role)], process.rank.value_or(Rank{-1}).value,
                 process.world_size.value_or(-1), process.pid, rows.kernels.size(),
                 rows.counters.size(), rows.stack_samples.size(), rows.thread_states.size());
      print_facts(rows);
      print_events(rows);
      fmt::print("}}\n");
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
  return 0;
}
