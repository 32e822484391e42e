// A run: the processes of one job, whatever recorded them. Facts are in memory; events stay in
// their chunks until they are read, so a run may be far larger than memory.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/batch.h"

namespace dprof {

/// Where some events of one process are kept. Reading is thread-safe.
class EventBlock {
 public:
  EventBlock(LocalTime first, LocalTime last, std::size_t events)
      : first_(first), last_(last), events_(events) {}
  EventBlock(const EventBlock&) = delete;
  EventBlock& operator=(const EventBlock&) = delete;
  virtual ~EventBlock() = default;

  LocalTime first() const { return first_; }  ///< The earliest start.
  LocalTime last() const { return last_; }    ///< The latest end.
  std::size_t events() const { return events_; }

  /// Appends its rows and their texts. False if the block turns out to be damaged or gone.
  virtual bool read(Batch& into, TableSet tables) const = 0;
  /// Its rows as one sound chunk, if it holds that in memory. Otherwise empty.
  virtual std::string_view held_chunk() const { return {}; }

 private:
  LocalTime first_;
  LocalTime last_;
  std::size_t events_;
};

struct Process {
  ProcessId id;
  ProcessRole role = ProcessRole::kRank;
  std::optional<Rank> rank;
  std::optional<int> world_size;
  std::string host;
  std::string clock;  ///< Never empty: a process that names no clock has one of its own.
  std::string program;
  std::string recorder;
  std::int64_t pid = 0;
  std::optional<Ending> ending;
  int attempt = 0;  ///< Counted from 0. A process without a rank serves every attempt.

  /// All of its facts and probes, in the order written, with their texts.
  Batch facts;
  std::vector<std::shared_ptr<const EventBlock>> blocks;  ///< In the order written.

  std::size_t event_count() const;
  /// From its first event's start to its last event's end.
  std::optional<LocalInterval> extent() const;
};

/// What an aggregator worked out while the job ran. `history_files.h` has the files, and
/// `analysis/history/` gives them their meaning.
struct StoredHistory {
  std::string index;
  std::filesystem::path rows;
};

/// A job's options by name, as typed.
using Settings = std::map<std::string, std::string>;

struct Run {
  std::string name;
  /// By rank, with kRank processes before helpers, then those without a rank.
  std::vector<Process> processes;
  /// Totals of the processes' QualityCounts, and of what opening the run found missing or damaged.
  std::map<std::string, std::int64_t> quality;
  /// Sentences for the user, from the same two sources.
  std::vector<std::string> warnings;
  /// A job that was restarted is opened one attempt at a time; see `attempts.h`.
  int attempt = 0;
  std::shared_ptr<const Run> all_attempts;  ///< Null unless there are several.
  Settings settings{};  ///< Those that it was recorded with, and that its analysis needs too.
  std::int64_t unread_events = 0;          ///< See RunPart.
  std::vector<StoredHistory> histories{};  ///< Of all attempts, and of each shard.

  std::size_t event_count() const;
  /// The ranks that have a process, ascending.
  std::vector<Rank> ranks() const;
  std::vector<const Process*> processes_of(Rank rank) const;
};

/// The origins of a process's GPU work, for a file in which they follow that work.
struct LaunchOrigins {
  std::unordered_map<Correlation, StringId> by_correlation;
  StringTable texts;
};

/// Assembles a run in memory, for importers and tests. Thread-safe.
class RunBuilder {
 public:
  /// Past `raw_bytes` of rows in memory, further batches are kept compressed.
  explicit RunBuilder(std::size_t raw_bytes = std::size_t{256} << 20);
  ~RunBuilder();

  /// Adds rows of any kind. A process's Identity may come in any of its batches; the last one
  /// holds. Batches of at most some 64,000 events keep windowed reading cheap.
  void add(ProcessId process, Batch batch);
  /// Moves all of a process's events by a constant, for a file whose base time follows its events.
  void shift(ProcessId process, Nanos offset_ns);
  /// Gives these to the process's kernels and copies that have none.
  void set_origins(ProcessId process, LaunchOrigins origins);
  Run finish(std::string name);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof
