#include "analysis/reduce/survey.h"

#include <algorithm>

#include "analysis/iterations/marker_finder.h"
#include "analysis/reduce/gpu_log.h"
#include "analysis/reduce/reduce_rank.h"
#include "trace/window_reader.h"

namespace dprof::analysis {
namespace {

/// A reader keeps every text that it has met, so each gets only this many blocks.
constexpr std::size_t kBlocksAtATime = 16;
/// Where most ranges have names of their own, decoding those is most of the work, and a sample of
/// the stretches shows the marker as well.
constexpr std::size_t kStretchesPerSample = 8;
constexpr std::size_t kBlocksPerSample = 32;
/// The work of about this many stretches shows which ranges hold most of it.
constexpr std::size_t kStretchesWithWork = 16;
/// Several steps of the largest models, or their layers would pass for steps.
constexpr std::size_t kEventsForPeriod = 1 << 20;

using Blocks = std::vector<std::shared_ptr<const EventBlock>>;

bool is_init(const MpiCall& call) {
  static const StringId plain = string_id("MPI_Init");
  static const StringId threaded = string_id("MPI_Init_thread");
  return call.name == plain || call.name == threaded;
}

bool is_finalize(const MpiCall& call) {
  static const StringId name = string_id("MPI_Finalize");
  return call.name == name;
}

Blocks blocks_by_end(const Process& process) {
  auto blocks = process.blocks;
  std::ranges::stable_sort(blocks, {}, [](const auto& block) { return block->last(); });
  return blocks;
}

/// From the end of the block before `first` to the end of the one before `end`.
LocalInterval stretch_of(const Blocks& blocks, std::size_t first, std::size_t end) {
  return {first == 0 ? LocalTime::min() : blocks[first - 1]->last(),
          end >= blocks.size() ? LocalTime::max() : blocks[end - 1]->last()};
}

/// How many blocks end while one lasts, on average. It is far above 1 where most blocks hold
/// something that began long before, such as a kernel whose start was not recorded.
std::size_t usual_overlap(const Blocks& blocks) {
  std::size_t overlaps = 0;
  for (auto block = blocks.begin(); block != blocks.end(); ++block) {
    overlaps +=
        1 + (block - std::ranges::upper_bound(blocks.begin(), block, (*block)->first(), {},
                                              [](const auto& each) { return each->last(); }));
  }
  return overlaps / std::max<std::size_t>(blocks.size(), 1);
}

std::int64_t count_unreadable(const Process& process) {
  std::int64_t events = 0;
  Batch nothing;
  for (const auto& block : process.blocks) {
    events += block->read(nothing, {}) ? 0 : static_cast<std::int64_t>(block->events());
  }
  return events;
}

TableSet tables_to_scan(bool has_ranges, bool has_work) {
  if (!has_ranges) {
    return {Table::kMpiCalls};
  }
  return has_work
             ? TableSet{Table::kRanges, Table::kMpiCalls, Table::kCudaCalls, Table::kOperations}
             : TableSet{Table::kRanges, Table::kMpiCalls};
}

/// Returns the share of the process whose ranges were given to `markers`.
double scan_host(const Process& process, const Options& options, MarkerFinder& markers,
                 RankSurvey& survey) {
  const auto blocks = blocks_by_end(process);
  const std::size_t overlap = usual_overlap(blocks);
  const std::size_t at_a_time = std::max(kBlocksAtATime, 2 * overlap);
  survey.events_per_block =
      overlap * process.event_count() / std::max<std::size_t>(blocks.size(), 1);
  HostSpan host_span;
  bool is_damaged = false;
  std::size_t to_skip = 0;
  std::size_t skipped_blocks = 0;
  // The user may have named a call.
  const std::size_t work_stride =
      options.iteration_range.empty() ? 1 + blocks.size() / at_a_time / kStretchesWithWork : 1;
  for (std::size_t first = 0; first < blocks.size(); first += at_a_time) {
    const LocalInterval stretch = stretch_of(blocks, first, first + at_a_time);
    const bool skips = to_skip > 0 && stretch.end != LocalTime::max();
    const bool has_work = (first - skipped_blocks) / at_a_time % work_stride == 0;
    WindowReader reader(process, tables_to_scan(!skips, has_work), stretch);
    while (const Batch* events = reader.next()) {
      survey.uses_mpi = survey.uses_mpi || !events->mpi_calls.empty();
      host_span.add(*events);
      markers.add(*events, stretch.start);
    }
    is_damaged = is_damaged || reader.unreadable_events() > 0;
    skipped_blocks += skips ? at_a_time : 0;
    const bool has_many_names = 2 * reader.strings().size() > at_a_time * blocks[first]->events();
    to_skip = skips ? to_skip - 1 : has_many_names ? kStretchesPerSample - 1 : 0;
  }
  survey.host_span = host_span.interval();
  // A block at the edge of a stretch was read twice.
  survey.unreadable_events += is_damaged ? count_unreadable(process) : 0;
  return 1 - static_cast<double>(skipped_blocks) /
                 static_cast<double>(std::max<std::size_t>(blocks.size(), 1));
}

void note_work(const Batch& events, RankSurvey& survey) {
  const auto note_devices = [&](const auto& rows) {
    for (const auto& row : rows) {
      if (is_timed(row)) {
        survey.devices.insert(row.device);
      }
    }
  };
  note_devices(events.kernels);
  note_devices(events.memory_ops);
  for (const Operation& operation : events.operations) {
    survey.uses_mpi = survey.uses_mpi || operation.library == Library::kMpi;
    survey.uses_nccl = survey.uses_nccl || operation.library == Library::kNccl;
  }
}

/// Like a short run, a long one is judged by the repetition through its middle.
void find_cadence(std::span<const Process* const> processes, const Options& options,
                  RankSurvey& survey) {
  const auto blocks = blocks_by_end(main_process(processes));
  std::size_t first = blocks.size() / 2;
  std::size_t end = first;
  std::size_t events = 0;
  while (events < kEventsForPeriod && end - first < blocks.size()) {
    events +=
        blocks[end < blocks.size() && end + first <= blocks.size() ? end++ : --first]->events();
  }
  const LocalInterval middle = stretch_of(blocks, first, end);
  const RankSummary summary = reduce_rank(processes, {middle, middle}, &survey, options, nullptr);
  survey.cadence = summary.cadence;
  survey.repeats = repeats_of(summary);
  survey.events_per_iteration = survey.repeats.count == 0 ? 0 : events / survey.repeats.count;
}

}  // namespace

void HostSpan::add(const Batch& events) {
  const auto reach = [&](LocalInterval interval) {
    reach_ = hull(reach_.value_or(interval), interval);
  };
  for (const Range& range : events.ranges) {
    reach({range.start, range.end});
  }
  for (const MpiCall& call : events.mpi_calls) {
    reach({call.start, call.end});
    started_ = is_init(call) ? call.end : started_;
    ended_ = is_finalize(call) ? call.start : ended_;
  }
}

std::optional<LocalInterval> HostSpan::interval() const {
  if (!reach_) {
    return std::nullopt;
  }
  return LocalInterval{started_.value_or(reach_->start), ended_.value_or(reach_->end)};
}

bool HostSpan::is_bound(const MpiCall& call) {
  return is_init(call) || is_finalize(call);
}

const Process& main_process(std::span<const Process* const> processes) {
  return **std::ranges::max_element(processes, {}, [](const Process* process) {
    return std::pair(process->role == ProcessRole::kRank, process->event_count());
  });
}

RankSurvey survey_rank(std::span<const Process* const> processes, const Options& options,
                       bool is_thorough) {
  const Process& main = main_process(processes);
  RankSurvey survey;
  MarkerFinder markers{WantedMarker(options.iteration_range)};
  const double scanned_share = scan_host(main, options, markers, survey);
  for (const Process* process : processes) {
    survey.unreadable_events += process != &main ? count_unreadable(*process) : 0;
    const std::size_t blocks = process->blocks.size();
    const std::size_t samples =
        is_thorough ? blocks : std::min(blocks, 1 + blocks / kBlocksPerSample);
    for (std::size_t sample = 0; sample < samples; ++sample) {
      Batch events;
      process->blocks[(2 * sample + 1) * blocks / (2 * samples)]->read(
          events, {Table::kKernels, Table::kMemoryOps, Table::kOperations});
      note_work(events, survey);
    }
  }
  const std::optional<MarkerChoice> choice = markers.choose();
  if ((!choice || choice->is_doubtful) && options.iteration_range.empty() &&
      (survey.uses_nccl || survey.uses_mpi || !survey.devices.empty() ||
       std::ranges::count(main.facts.sources, string_id("gloo"), &SourceStatus::source) > 0)) {
    find_cadence(processes, options, survey);
  }
  survey.cadence = survey.cadence.value_or(Cadence{});
  if (choice && survey.cadence->kind == Cadence::Kind::kNone) {
    const auto [count, end] = markers.extent_of(choice->marker);
    survey.marker = choice->marker;
    survey.marked_until = end;
    survey.events_per_iteration =
        static_cast<std::size_t>(scanned_share * static_cast<double>(main.event_count())) / count;
  }
  return survey;
}

}  // namespace dprof::analysis
