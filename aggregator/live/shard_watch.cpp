#include "aggregator/live/shard_watch.h"

#include <algorithm>

#include "analysis/match/groups.h"
#include "trace/chunk.h"
#include "trace/window_reader.h"

namespace dprof::aggregator {
namespace {

/// With one more process, a group still fits a frame.
constexpr std::size_t kGroupBytes = 4 << 20;
/// A large shard looks, and so sends, every 20 s or so.
constexpr std::chrono::seconds kStandstillLasts{60};

}  // namespace

bool stands_still(const Run& run, Nanos length) {
  return std::ranges::all_of(run.processes, [&](const Process& process) {
    const std::optional<LocalInterval> extent = process.extent();
    return !extent || process.ending ||
           read_events(process, {Table::kOperations}, {extent->end - length, LocalTime::max()})
               .operations.empty();
  });
}

std::vector<std::vector<std::string>> pack_standstill(const Run& run) {
  std::vector<std::vector<std::string>> groups;
  std::size_t bytes = kGroupBytes;
  for (const Process& process : run.processes) {
    if (bytes >= kGroupBytes) {
      groups.emplace_back();
      bytes = 0;
    }
    Batch rows = process.rank ? read_events(process) : Batch();
    rows.append(process.facts);
    for (std::string& chunk :
         ChunkEncoder(process.id, process.rank.value_or(Rank{kUnknown}).value).encode(rows)) {
      bytes += chunk.size();
      groups.back().push_back(std::move(chunk));
    }
  }
  return groups;
}

void OtherShards::add(const std::vector<std::vector<std::string>>& groups) {
  const Clock::time_point now = Clock::now();
  std::erase_if(processes_,
                [&](const auto& entry) { return now - entry.second.at > kStandstillLasts; });
  for (const std::vector<std::string>& group : groups) {
    for (const std::string& chunk : group) {
      if (const std::optional<ChunkHeader> header = verify_chunk(chunk)) {
        Heard& heard = processes_[header->process];
        if (header->sequence == 0) {
          heard = {now};
        }
        heard.chunks.push_back(chunk);
      }
    }
  }
}

std::optional<Run> OtherShards::join(Run own) {
  RunBuilder builder(0);
  for (const auto& [id, heard] : processes_) {
    for (const std::string& chunk : heard.chunks) {
      if (Batch rows; decode_chunk(chunk, rows)) {
        builder.add(id, std::move(rows));
      }
    }
  }
  std::ranges::move(builder.finish(own.name).processes, std::back_inserter(own.processes));
  std::ranges::stable_sort(own.processes, {}, [](const Process& process) {
    return std::pair(!process.rank, process.rank);
  });
  const bool is_whole =
      !processes_.empty() && std::ssize(own.ranks()) >= analysis::world_size_of(own);
  return is_whole ? std::optional(std::move(own)) : std::nullopt;
}

}  // namespace dprof::aggregator
