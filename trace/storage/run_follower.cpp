#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>

#include "trace/attempts.h"
#include "trace/errors.h"
#include "trace/history_files.h"
#include "trace/quality.h"
#include "trace/run_directory.h"
#include "trace/storage/assemble.h"
#include "trace/storage/manifest.h"
#include "trace/storage/segment.h"

namespace dprof {
namespace {

namespace fs = std::filesystem;

/// Up to this size, opening a run checks every byte. A larger one would take seconds to open, so
/// its event chunks are checked when they are read.
constexpr std::uintmax_t kCheckedRunBytes = std::uintmax_t{128} << 20;

/// The size limit evicts a sixteenth at a time, so this covers far longer than a report takes.
constexpr std::size_t kMostHeldOpen = 64;

struct SegmentFile {
  fs::path path;
  bool is_excerpt = false;
  std::unique_ptr<storage::File> held;  ///< See RunPart::outlasts_eviction.
};
using SharedSegment = std::shared_ptr<const SegmentFile>;

class StoredBlock : public EventBlock {
 public:
  StoredBlock(const ChunkHeader& header, SharedSegment segment, std::uint64_t offset)
      : EventBlock(header.first, header.last, header.events),
        segment_(std::move(segment)),
        offset_(offset),
        bytes_(header.chunk_bytes()) {}

  // Most files are opened for each read, since a run can have more segments than we have
  // descriptors.
  bool read(Batch& into, TableSet tables) const override {
    std::string chunk;
    if (segment_->held) {
      segment_->held->read(offset_, bytes_, chunk);
    } else {
      storage::File(segment_->path, O_RDONLY).read(offset_, bytes_, chunk);
    }
    return decode_chunk(chunk, into, tables);
  }

  const SharedSegment& segment() const { return segment_; }

 private:
  SharedSegment segment_;
  std::uint64_t offset_;
  std::size_t bytes_;
};

/// Which of a process's chunks have been seen, as runs of consecutive sequence numbers.
class SequenceSet {
 public:
  /// False if it was already there.
  bool insert(std::uint64_t sequence) {
    auto after = runs_.upper_bound(sequence);
    auto run = after == runs_.begin() ? runs_.end() : std::prev(after);
    if (run != runs_.end() && sequence <= run->second) {
      return false;
    }
    if (run == runs_.end() || run->second + 1 != sequence) {
      run = runs_.emplace_hint(after, sequence, sequence);
    }
    run->second = sequence;
    if (after != runs_.end() && after->first == sequence + 1) {
      run->second = after->second;
      runs_.erase(after);
    }
    return true;
  }

 private:
  std::map<std::uint64_t, std::uint64_t> runs_;  ///< First to last.
};

struct FollowedProcess {
  std::int32_t rank = kUnknown;
  SequenceSet seen;
  std::uint64_t events_produced = 0;  ///< As far as its latest chunk tells.
  std::map<std::uint64_t, std::shared_ptr<const StoredBlock>> blocks;
  std::map<std::uint64_t, std::string> new_facts;  ///< Held until they can be decoded in order.
  Batch facts;

  StringId clock() const {
    return facts.identities.empty() ? StringId{} : facts.identities.back().clock;
  }
};

struct FollowedSegment {
  SharedSegment file;
  storage::ScanPosition position;
  std::string error;
};

/// Facts come before events, so that while a job runs no fact tells of events not yet seen. The
/// count of evicted events comes last: it is written before they go, so none can pass for lost.
std::vector<fs::path> segments_in_reading_order(const std::vector<fs::path>& directories) {
  std::vector<fs::path> all;
  for (const fs::path& directory : directories) {
    const auto segments = list_segments(directory);
    all.insert(all.end(), segments.begin(), segments.end());
  }
  std::ranges::stable_sort(all, {}, [](const fs::path& segment) {
    return std::tuple(is_eviction_record(segment), is_history_file(segment),
                      is_event_segment(segment));
  });
  return all;
}

std::uintmax_t total_bytes(const std::vector<fs::path>& segments) {
  std::uintmax_t total = 0;
  for (const fs::path& segment : segments) {
    std::error_code gone;
    const std::uintmax_t size = fs::file_size(segment, gone);
    total += gone ? 0 : size;
  }
  return total;
}

/// Names the run, and refuses directories of different jobs or of a later format.
void read_manifests(const std::vector<fs::path>& directories, Run& run) {
  std::optional<std::pair<fs::path, std::string>> first_job;
  for (const fs::path& directory : directories) {
    if (!storage::find_manifest(directory)) {
      // The chunks carry their own version, so whatever is sound can be read all the same.
      run.warnings.push_back(directory.string() + ": its manifest.json is missing or damaged");
      continue;
    }
    const Manifest manifest = read_manifest(directory);
    run.name = run.name.empty() ? manifest.name : run.name;
    run.settings.insert(manifest.settings.begin(), manifest.settings.end());
    if (first_job && first_job->second != manifest.job_id) {
      throw InputError(fmt::format(
          "{} and {} hold different jobs; give one at a time, or compare them with dprof diff",
          first_job->first.string(), directory.string()));
    }
    first_job.emplace(directory, manifest.job_id);
  }
  if (run.name.empty() && !directories.empty()) {
    std::error_code unnamed;
    run.name = fs::weakly_canonical(directories[0], unnamed).stem();
  }
}

}  // namespace

struct RunFollower::State {
  std::vector<fs::path> directories;
  RunPart part;
  std::map<fs::path, FollowedSegment> segments;
  std::map<ProcessId, FollowedProcess> processes;
  std::uint64_t undecodable_bytes = 0;
  std::size_t held_open = 0;

  /// False if a segment was evicted after it was listed. Its excerpts and its count may then be in
  /// files that were not.
  bool scan_all() {
    auto listed = segments_in_reading_order(directories);
    if (part.has_segment) {
      std::erase_if(listed, std::not_fn(part.has_segment));
    }
    forget_all_but(listed);
    const bool check_events = total_bytes(listed) <= kCheckedRunBytes;
    bool found_all = true;
    for (const fs::path& path : listed) {
      found_all = scan(path, check_events) && found_all;
    }
    return found_all;
  }

  void catch_up() {
    if (!scan_all()) {
      scan_all();
    }
    for (auto& [id, process] : processes) {
      for (const auto& [sequence, chunk] : process.new_facts) {
        undecodable_bytes += decode_chunk(chunk, process.facts) ? 0 : chunk.size();
      }
      process.new_facts.clear();
      forget_oldest(process);
    }
    if (part.leading_probes != SIZE_MAX) {
      forget_early_probes();
    }
  }

  void forget_early_probes() {
    std::map<StringId, LocalTime> earliest;
    for (const auto& [id, process] : processes) {
      if (!process.blocks.empty()) {
        const LocalTime first = process.blocks.begin()->second->first();
        LocalTime& known = earliest.try_emplace(process.clock(), first).first->second;
        known = std::min(known, first);
      }
    }
    for (auto& [id, process] : processes) {
      if (const auto first = earliest.find(process.clock()); first != earliest.end()) {
        auto& probes = process.facts.probes;
        const auto late = std::ranges::find_if(
            probes, [&](const ClockProbe& probe) { return probe.end >= first->second; });
        const auto early = static_cast<std::size_t>(late - probes.begin());
        probes.erase(probes.begin(), late - std::min(early, part.leading_probes));
      }
    }
  }

  void forget_oldest(FollowedProcess& process) const {
    while (process.blocks.size() >
           std::max<std::size_t>(1, part.newest_blocks / processes.size())) {
      process.blocks.erase(process.blocks.begin());
    }
    auto& probes = process.facts.probes;
    probes.erase(probes.begin(), probes.end() - std::min(probes.size(), part.newest_probes));
  }

  void forget_all_but(const std::vector<fs::path>& listed) {
    const std::set<fs::path> present(listed.begin(), listed.end());
    std::set<SharedSegment> gone;
    std::erase_if(segments, [&](const auto& entry) {
      return !present.contains(entry.first) && gone.insert(entry.second.file).second;
    });
    if (gone.empty()) {
      return;
    }
    for (auto& [id, process] : processes) {
      std::erase_if(process.blocks,
                    [&](const auto& entry) { return gone.contains(entry.second->segment()); });
    }
  }

  /// False if it is gone.
  bool scan(const fs::path& path, bool check_events) {
    FollowedSegment& segment = segments[path];
    auto opened = std::make_unique<storage::File>(path, O_RDONLY);
    const storage::File& file = *opened;
    const bool is_gone = !file.is_open() && errno == ENOENT;
    segment.error = file.is_open() || is_gone ? "" : std::strerror(errno);
    if (!segment.file) {
      const bool holds = part.outlasts_eviction && file.is_open() && is_event_segment(path) &&
                         held_open++ < kMostHeldOpen;
      segment.file = std::make_shared<const SegmentFile>(
          SegmentFile{path, is_history_file(path), holds ? std::move(opened) : nullptr});
    }
    storage::scan_segment(
        file, segment.position, check_events,
        [&](const ChunkHeader& header, std::uint64_t offset, std::string_view bytes) {
          FollowedProcess& process = processes[header.process];
          const bool is_new = process.seen.insert(header.sequence);
          process.rank = header.rank;
          process.events_produced =
              std::max(process.events_produced, header.events_before + header.events);
          // The segment that an excerpt was copied from is about to go.
          if (header.kind == ChunkKind::kEvents &&
              (segment.file->is_excerpt || !process.blocks.contains(header.sequence))) {
            process.blocks[header.sequence] =
                std::make_shared<StoredBlock>(header, segment.file, offset);
          } else if (is_new) {
            process.new_facts.emplace(header.sequence, bytes);
          }
        });
    return !is_gone;
  }

  /// `absent` events were produced and are in no block, and `in_excerpts` were spared from
  /// eviction.
  void count_loss(std::int64_t absent, std::int64_t in_excerpts, Run& run) const {
    std::int64_t evicted = 0;
    if (const auto count = run.quality.find(std::string(kEvictedEvents));
        count != run.quality.end()) {
      evicted = count->second = std::max<std::int64_t>(0, count->second - in_excerpts);
    }
    run.unread_events = part.unread_events.value_or(0);
    const std::int64_t lost = absent - evicted - run.unread_events;
    if (lost > 0 && (!part.has_segment || part.unread_events) && part.newest_blocks == SIZE_MAX) {
      run.quality[std::string(kLostEvents)] += lost;
      run.warnings.push_back(fmt::format(
          "{} events are in chunks that are missing or damaged; if any stayed on their hosts, add "
          "them with dprof merge",
          lost));
    }
  }

  void count_damage(Run& run) const {
    std::uint64_t damaged = undecodable_bytes;
    for (const auto& [path, segment] : segments) {
      const std::uint64_t bytes = segment.position.skipped_bytes + segment.position.tail_bytes;
      damaged += bytes;
      if (!segment.error.empty()) {
        run.quality["unreadable_segments"] += 1;
        run.warnings.push_back(fmt::format("cannot read {}: {}", path.string(), segment.error));
      } else if (bytes != 0) {
        run.warnings.push_back(
            fmt::format("{}: skipped {} bytes that are damaged or cut off", path.string(), bytes));
      }
    }
    if (damaged != 0) {
      run.quality["damaged_bytes"] += static_cast<std::int64_t>(damaged);
    }
  }
};

RunFollower::RunFollower(std::vector<fs::path> directories, RunPart part)
    : state_(std::make_unique<State>()) {
  state_->directories = std::move(directories);
  state_->part = std::move(part);
}

RunFollower::~RunFollower() = default;

Run RunFollower::snapshot() {
  Run run;
  read_manifests(state_->directories, run);
  state_->catch_up();
  state_->count_damage(run);

  std::uint64_t absent = 0;
  std::uint64_t in_excerpts = 0;
  for (const auto& [id, followed] : state_->processes) {
    Process& process = run.processes.emplace_back();
    process.id = id;
    process.rank = followed.rank >= 0 ? std::optional(Rank{followed.rank}) : std::nullopt;
    process.role = process.rank ? ProcessRole::kRank : ProcessRole::kHost;
    process.facts = followed.facts;
    for (const auto& [sequence, block] : followed.blocks) {
      process.blocks.push_back(block);
      in_excerpts += block->segment()->is_excerpt ? block->events() : 0;
    }
    absent += followed.events_produced - std::min(followed.events_produced, process.event_count());
  }
  storage::assemble(run);
  state_->count_loss(static_cast<std::int64_t>(absent), static_cast<std::int64_t>(in_excerpts),
                     run);
  // Only now, so that they tell of every eviction that the segments have shown.
  for (const fs::path& directory : state_->directories) {
    if (!state_->part.has_segment || state_->part.has_segment(history_folder(directory))) {
      std::ranges::move(read_histories(directory, run.warnings), std::back_inserter(run.histories));
    }
  }
  run = split_attempts(std::move(run));
  return state_->part.attempt ? select_attempt(run, *state_->part.attempt) : std::move(run);
}

Run open_run_directories(const std::vector<fs::path>& directories, RunPart part) {
  part.outlasts_eviction = true;
  Run run = RunFollower(directories, std::move(part)).snapshot();
  if (run.processes.empty()) {
    const std::string cause = run.warnings.empty() ? "nothing was recorded" : run.warnings[0];
    throw InputError(fmt::format("{} holds no readable trace: {}",
                                 directories.empty() ? "" : directories[0].string(), cause));
  }
  return run;
}

}  // namespace dprof
