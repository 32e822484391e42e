#include "analysis/history/summaries.h"

#include <algorithm>
#include <utility>

#include "analysis/tables/iteration_table.h"

namespace dprof::analysis {
namespace {

/// Enough to compress well, and few enough that the iterations made of them stay in cache.
constexpr std::size_t kRowsInBlock = 8192;
constexpr Rank kNoRank{kUnknown};

std::string default_name(int index) {
  return "iteration " + std::to_string(index);
}

IterationSummary summary_of(const RankSummary& rank, std::uint32_t row, std::size_t k,
                            const RowIteration& measured, bool is_shard) {
  const HostIteration& host = rank.iterations[k];
  const LocalInterval share = rank.rows[row].iterations[k].interval;
  const Figures& figures = measured.figures;
  IterationSummary summary{.start = share.start,
                           .end = share.end,
                           .rank = rank.rank,
                           .device = rank.rows[row].device.value_or(kUnknown),
                           .compute_ns = figures.compute_ns.value_or(kUnknown),
                           .comm_ns = figures.comm_ns.value_or(kUnknown),
                           .overlap_ns = figures.overlap_ns.value_or(kUnknown),
                           .exposed_memory_ns = figures.exposed_memory_ns.value_or(kUnknown),
                           .mpi_ns = figures.mpi_ns.value_or(kUnknown),
                           .iteration = host.index,
                           .host_lead_ns = share.end - host.interval.end,
                           .calling_ns = rank.cadence.kind == Cadence::Kind::kNone
                                             ? kUnknown
                                             : host.interval.end - host.first_call,
                           .allocated_bytes = measured.memory.allocated_bytes,
                           .peak_bytes = measured.memory.peak_bytes,
                           .reserved_bytes = measured.memory.reserved_bytes};
  if (figures.unmatched_comm_ns && !is_shard) {
    summary.transfer_ns = figures.transfer_ns.value_or(0);
    summary.wait_ns = figures.wait_ns.value_or(0);
    summary.hidden_transfer_ns = summary.transfer_ns - measured.exposed_transfer_ns;
    summary.hidden_wait_ns = summary.wait_ns - measured.exposed_wait_ns;
  }
  return summary;
}

Batch summarise_block(const Window& window, std::span<const Iteration> iterations, bool is_shard) {
  const Job& job = window.job;
  const int first = iterations.front().index;
  Batch block;
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    const auto place_of = [&](int iteration) -> std::size_t {
      return std::ranges::lower_bound(rank.iterations, iteration, {}, &HostIteration::index) -
             rank.iterations.begin();
    };
    const std::size_t end = place_of(iterations.back().index + 1);
    for (std::uint32_t row = 0; row < rank.rows.size(); ++row) {
      for (std::size_t k = place_of(first); k < end; ++k) {
        const RowIteration& measured =
            *std::ranges::lower_bound(iterations[rank.iterations[k].index - first].rows,
                                      job.first_row[index] + row, {}, &RowIteration::row);
        block.summaries.push_back(summary_of(rank, row, k, measured, is_shard));
      }
    }
  }
  for (const Iteration& iteration : iterations) {
    const bool has_name = iteration.name != default_name(iteration.index);
    block.summaries.push_back(
        {.start = {iteration.interval.start.ns},
         .end = {iteration.interval.end.ns},
         .name = block.strings.intern(has_name ? iteration.name : ""),
         .rank = kNoRank,
         .iteration = iteration.index,
         .bubble_ns = window.roles.are_stages && !is_shard ? pipeline_bubble(iteration) : 0,
         .is_partial = iteration.iteration_class == IterationClass::kPartial});
  }
  return block;
}

/// False if the rows do not fit the iterations.
bool unpack_block(const Batch& block, const clocksync::ClockFit& clock,
                  std::vector<SummarisedIteration>& iterations) {
  const auto wholes = std::ranges::find(block.summaries, kNoRank, &IterationSummary::rank);
  iterations.resize(block.summaries.end() - wholes);
  for (std::size_t place = 0; place < iterations.size(); ++place) {
    const IterationSummary& whole = wholes[static_cast<std::ptrdiff_t>(place)];
    SummarisedIteration& iteration = iterations[place];
    iteration.index = whole.iteration;
    iteration.name =
        whole.name.value != 0 ? block.strings[whole.name] : default_name(whole.iteration);
    iteration.interval = {clock.to_aligned(whole.start), clock.to_aligned(whole.end)};
    iteration.is_partial = whole.is_partial;
    iteration.bubble_ns = whole.bubble_ns;
    iteration.rows.clear();
  }
  for (const IterationSummary& row : std::span(block.summaries.begin(), wholes)) {
    const std::int64_t place = std::int64_t{row.iteration} - wholes->iteration;
    if (place < 0 || place >= std::ssize(iterations)) {
      return false;
    }
    iterations[place].rows.push_back(row);
  }
  return true;
}

void join_shard(SummarisedIteration& iteration, const SummarisedIteration& other) {
  iteration.interval = {std::max(iteration.interval.start, other.interval.start),
                        std::max(iteration.interval.end, other.interval.end)};
  iteration.is_partial = iteration.is_partial || other.is_partial;
  iteration.rows.insert(iteration.rows.end(), other.rows.begin(), other.rows.end());
  std::ranges::stable_sort(iteration.rows, {}, &IterationSummary::rank);
}

}  // namespace

std::vector<Batch> summarise(const Window& window, bool is_shard) {
  const std::span<const Iteration> all = window.figures.iterations;
  const std::size_t in_block =
      std::max<std::size_t>(1, kRowsInBlock / (window.figures.rows.size() + 1));
  std::vector<Batch> blocks;
  for (std::size_t first = 0; first < all.size(); first += in_block) {
    blocks.push_back(summarise_block(
        window, all.subspan(first, std::min(in_block, all.size() - first)), is_shard));
  }
  return blocks;
}

SummaryReader::SummaryReader(const std::vector<History>& histories,
                             const clocksync::ClockModel& clocks, int first) {
  for (const History& history : histories) {
    const auto part = std::ranges::upper_bound(
        history.parts, first, {}, [](const HistoryPart& each) { return each.iterations.end; });
    cursors_.push_back({.history = &history,
                        .clock = &clocks[history.clock],
                        .part = static_cast<std::size_t>(part - history.parts.begin())});
  }
}

bool SummaryReader::fill(Cursor& cursor) {
  const std::vector<HistoryPart>& parts = cursor.history->parts;
  while (cursor.place == cursor.block.size() && cursor.part < parts.size()) {
    const HistoryPart& part = parts[cursor.part];
    cursor.offset = std::max(cursor.offset, part.rows_start);
    if (cursor.offset >= part.rows_end) {
      ++cursor.part;
      continue;
    }
    Batch block;
    bool is_sound = true;
    while (is_sound && (block.summaries.empty() || block.summaries.back().rank != kNoRank)) {
      is_sound = cursor.history->files.read_rows(cursor.offset, block);
    }
    cursor.place = 0;
    if (!is_sound || !unpack_block(block, *cursor.clock, cursor.block)) {
      has_met_damage_ = true;
      cursor.block.clear();
      cursor.offset = part.rows_end;
    }
  }
  return cursor.place < cursor.block.size();
}

const SummarisedIteration* SummaryReader::next() {
  int index = std::numeric_limits<int>::max();
  for (Cursor& cursor : cursors_) {
    index = fill(cursor) ? std::min(index, cursor.block[cursor.place].index) : index;
  }
  SummarisedIteration* joined = nullptr;
  for (Cursor& cursor : cursors_) {
    if (cursor.place == cursor.block.size() || cursor.block[cursor.place].index != index) {
      continue;
    }
    SummarisedIteration& own = cursor.block[cursor.place++];
    if (joined == nullptr) {
      joined = &own;
    } else {
      join_shard(*joined, own);
    }
  }
  return joined;
}

void ResumeTracker::add(const SummarisedIteration& iteration) {
  for (const IterationSummary& row : iteration.rows) {
    auto& [resume, last] = ranks_[row.rank];
    if (std::exchange(last, iteration.index) == iteration.index) {
      resume.core_from = std::max(resume.core_from, row.end);
      continue;
    }
    const LocalTime host_end = row.end - row.host_lead_ns;
    const LocalTime first_call =
        row.calling_ns == kUnknown ? LocalTime::min() : host_end - row.calling_ns;
    // The iteration began where the one before it ended, or with its first call if that is earlier.
    const LocalTime start = row.calling_ns == kUnknown ? resume.counted_until
                                                       : std::min(resume.counted_until, first_call);
    resume = {row.rank, start == LocalTime::min() ? start : start - 1, row.end, host_end,
              first_call};
  }
  next_ = iteration.index + 1;
}

ResumePoint ResumeTracker::point() const {
  ResumePoint point{next_};
  for (const auto& [rank, seen] : ranks_) {
    point.ranks.push_back(seen.resume);
    if (seen.iteration + 1 != next_) {
      point.ranks.back().read_from = LocalTime::max();
    }
  }
  return point;
}

RowPlaces::RowPlaces(const Job& job) : fits_(job.fits) {
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    Place& place =
        places_[job.ranks[index].rank] = {job.first_row[index], {}, job.fit_index[index]};
    for (const RowSummary& row : job.ranks[index].rows) {
      place.devices.push_back(row.device.value_or(kUnknown));
    }
  }
}

void RowPlaces::fill(const SummarisedIteration& summary, Iteration& iteration) const {
  iteration.index = summary.index;
  iteration.name = summary.name;
  iteration.interval = summary.interval;
  iteration.iteration_class =
      summary.is_partial ? IterationClass::kPartial : IterationClass::kSteady;
  iteration.rows.clear();
  for (const IterationSummary& row : summary.rows) {
    const auto found = places_.find(row.rank);
    if (found == places_.end()) {
      continue;
    }
    const Place& place = found->second;
    const clocksync::ClockFit& clock = fits_[place.fit];
    // A rank that had not yet used its GPU had a row without one.
    const auto device = std::ranges::find(place.devices, row.device);
    const auto own = device == place.devices.end() ? 0 : device - place.devices.begin();
    const bool is_split = row.wait_ns != kUnknown;
    iteration.rows.push_back(
        {.row = place.first_row + static_cast<RowIndex>(own),
         .interval = {clock.to_aligned(row.start), clock.to_aligned(row.end)},
         .figures = figures_of(row),
         .exposed_wait_ns = is_split ? row.wait_ns - row.hidden_wait_ns : 0,
         .exposed_transfer_ns = is_split ? row.transfer_ns - row.hidden_transfer_ns : 0,
         .memory = {row.allocated_bytes, row.peak_bytes, row.reserved_bytes}});
  }
  average_rows(iteration);
}

}  // namespace dprof::analysis
