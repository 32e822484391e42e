#include "trace/import/nsys/nsys.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/errors.h"
#include "trace/import/nsys/export_file.h"
#include "trace/import/ranks.h"
#include "trace/units.h"

namespace dprof::import::nsys {
namespace {

void read_os_calls(ExportFile& file) {
  file.for_each("OSRT_API", "start end globalTid nameId eventClass", [&](const TableRow& row) {
    constexpr std::int64_t kOsRuntimeClass = 27;
    if (row.optional_integer(4).value_or(kOsRuntimeClass) != kOsRuntimeClass) {
      return;
    }
    const GlobalId thread{row.integer(2)};
    TracedProcess& process = file.process(thread);
    process.writer.add(
        Range{.start = {row.integer(0)},
              .end = {row.integer(1)},
              .name = file.name(process, ProcessWriter::NameUse::kRange, row.integer(3)).id,
              .thread = thread.thread(),
              .kind = RangeKind::kOsCall});
  });
}

void read_thread_names(ExportFile& file) {
  file.for_each("ThreadNames", "globalTid nameId", [&](const TableRow& row) {
    const GlobalId thread{row.integer(0)};
    if (file.processes().contains(thread.pid())) {
      Batch& facts = file.process(thread).writer.facts();
      facts.thread_names.push_back(
          {thread.thread(), facts.strings.intern(file.text(row.integer(1)))});
    }
  });
}

struct LauncherRank {
  std::optional<int> rank;
  std::optional<int> size;
};

/// The export holds the whole environment, secrets included. Only these numbers are taken from it.
LauncherRank launcher_rank(ExportFile& file) {
  // Launchers nest, so the innermost comes first.
  static constexpr std::pair<std::string_view, std::string_view> kVariables[] = {
      {"RANK", "WORLD_SIZE"},     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},   {"SLURM_PROCID", "SLURM_NTASKS"},
      {"PMIX_RANK", "PMIX_SIZE"},
  };
  LauncherRank found[std::size(kVariables)];
  file.for_each("META_DATA_CAPTURE", "name value", [&](const TableRow& row) {
    const std::string_view setting = row.bytes(1);
    const std::size_t equals = setting.find('=');
    if (!row.bytes(0).ends_with("ENVIRONMENT_VARIABLE") || equals == setting.npos) {
      return;
    }
    std::string value(setting.substr(equals + 1));
    std::erase(value, '"');
    for (std::size_t i = 0; i < std::size(kVariables); ++i) {
      if (setting.substr(0, equals) == kVariables[i].first) {
        found[i].rank = as_rank(parse_decimal(value));
      } else if (setting.substr(0, equals) == kVariables[i].second) {
        found[i].size = as_rank(parse_decimal(value));
      }
    }
  });
  const auto* first = std::find_if(std::begin(found), std::end(found),
                                   [](const LauncherRank& each) { return each.rank.has_value(); });
  return first == std::end(found) ? LauncherRank{} : *first;
}

/// The processes that do a rank's work, in the order of their GPUs. Launchers and loaders help.
std::vector<TracedProcess*> choose_rank_processes(ExportFile& file) {
  const auto standing = [](const TracedProcess& process) {
    return !process.devices.empty() || process.uses_mpi ? 2 : process.uses_nvtx ? 1 : 0;
  };
  int highest = 0;
  for (const auto& [pid, process] : file.processes()) {
    highest = std::max(highest, standing(process));
  }
  std::vector<TracedProcess*> chosen;
  for (auto& [pid, process] : file.processes()) {
    if (standing(process) == highest) {
      chosen.push_back(&process);
    } else {
      process.recording.role = ProcessRole::kHelper;
    }
  }
  std::stable_sort(chosen.begin(), chosen.end(),
                   [](const auto* a, const auto* b) { return a->devices < b->devices; });
  return chosen;
}

/// Takes ranks from the positions in the largest NCCL communicator, unless any would clash. A
/// process that drives several GPUs has a position for each, and its peers are taken to have as
/// many.
void rank_by_communicator(const std::vector<TracedProcess*>& processes) {
  struct Place {
    int rank;
    int world_size;
  };
  std::vector<Place> places;
  std::set<int> taken;
  for (TracedProcess* process : processes) {
    const auto& rows = process->writer.facts().communicators;
    const auto row = std::ranges::max_element(rows, {}, &Communicator::size);
    if (row == rows.end() || row->position == kUnknown) {
      return;
    }
    const int gpus = static_cast<int>(std::ranges::count(rows, row->id, &Communicator::id));
    const Place place{row->position / gpus, row->size / gpus};
    if (row->size % gpus != 0 || !taken.insert(place.rank).second) {
      return;
    }
    places.push_back(place);
  }
  for (std::size_t i = 0; i < processes.size(); ++i) {
    processes[i]->recording.rank = places[i].rank;
    processes[i]->recording.world_size = places[i].world_size;
  }
}

void find_ranks(ExportFile& file, const std::vector<TracedProcess*>& processes) {
  if (processes[0]->recording.rank) {
    return;
  }
  const LauncherRank launcher = launcher_rank(file);
  if (processes.size() == 1 && launcher.rank) {
    processes[0]->recording.rank = launcher.rank;
    processes[0]->recording.world_size = launcher.size;
    return;
  }
  processes[0]->recording.file_rank = launcher.rank;
  rank_by_communicator(processes);
}

}  // namespace

std::vector<Recording> read_export(const std::filesystem::path& database, const ImportedFile& input,
                                   RunBuilder& builder) {
  ExportFile file(database, input, builder);
  if (!file.has_table("StringIds") && !file.has_table("META_DATA_EXPORT")) {
    return {};
  }
  read_cuda_tables(file);
  read_nvtx_tables(file);
  read_mpi_tables(file);
  read_os_calls(file);
  read_thread_names(file);
  if (file.processes().empty()) {
    throw InputError(fmt::format(
        "{}: {}", file.file_name(),
        file.damaged_tables().empty()
            ? "it holds no CUDA, NVTX or MPI event; record with nsys profile -t cuda,nvtx,mpi"
            : "it is cut off or damaged; export it again"));
  }

  std::string host;
  file.for_each("TARGET_INFO_SYSTEM_ENV", "name value", [&](const TableRow& row) {
    host = row.bytes(0) == "Hostname" ? valid_utf8(row.bytes(1)) : host;
  });
  Nanos base_ns = 0;
  file.for_each("TARGET_INFO_SESSION_START_TIME", "utcEpochNs",
                [&](const TableRow& row) { base_ns = row.integer(0); });
  std::vector<TracedProcess*> processes = choose_rank_processes(file);
  find_ranks(file, processes);

  const std::set<std::string>& damaged = file.damaged_tables();
  if (!damaged.empty()) {
    processes[0]->writer.facts().add_quality(
        "cut_off_files", 1,
        fmt::format("{}: it is cut off or damaged, and {} table(s), such as {}, were read only in "
                    "part; export it again",
                    file.file_name(), damaged.size(), *damaged.begin()));
  }
  for (auto& [pid, process] : file.processes()) {
    if (process.recording.role == ProcessRole::kHelper) {
      processes.push_back(&process);
    }
  }
  std::vector<Recording> recordings;
  for (TracedProcess* process : processes) {
    for (const Operation& operation : process->writer.link_operations(process->recording.rank)) {
      process->writer.add(operation);
    }
    process->writer.finish(damaged.empty(), base_ns);
    // Without its session's start, a file's times are not comparable with the host's others.
    process->recording.host = host;
    process->recording.on_host_clock = base_ns != 0;
    recordings.push_back(process->recording);
  }
  return recordings;
}

}  // namespace dprof::import::nsys
