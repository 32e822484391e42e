#include "analysis/tables/figures.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "analysis/model/stretches.h"
#include "trace/parallel.h"

namespace dprof::analysis {
namespace {

std::optional<Nanos> if_known(Nanos ns) {
  return ns == kUnknown ? std::nullopt : std::optional(ns);
}

std::optional<double> overlap_pct(Nanos overlap_ns, Nanos comm_ns) {
  if (comm_ns == 0) {
    return std::nullopt;
  }
  return 100.0 * static_cast<double>(overlap_ns) / static_cast<double>(comm_ns);
}

/// Only a matched operation is split into waiting and transfer. If it communicated in none, both
/// are unknown rather than 0.
void forget_unmeasured_split(Figures& figures) {
  if (figures.unmatched_comm_ns > 0 && figures.transfer_ns == 0 && figures.wait_ns == 0) {
    figures.transfer_ns.reset();
    figures.wait_ns.reset();
  }
}

Figures figures_of(const Busy& busy, Nanos transfer_ns, Nanos wait_ns) {
  Figures figures{.span_ns = if_known(busy.span_ns), .mpi_ns = if_known(busy.mpi_ns)};
  if (!busy.measured()) {
    return figures;
  }
  const Nanos exposed_comm = busy.comm_ns - busy.overlap_ns;
  figures.compute_ns = busy.compute_ns;
  figures.comm_ns = busy.comm_ns;
  figures.overlap_ns = busy.overlap_ns;
  figures.exposed_comm_ns = exposed_comm;
  figures.exposed_memory_ns = busy.exposed_memory_ns;
  figures.idle_ns = busy.span_ns - busy.compute_ns - exposed_comm - busy.exposed_memory_ns;
  figures.overlap_pct = overlap_pct(busy.overlap_ns, busy.comm_ns);
  if (transfer_ns != kUnknown && wait_ns != kUnknown) {
    figures.transfer_ns = transfer_ns;
    figures.wait_ns = wait_ns;
    figures.unmatched_comm_ns = busy.comm_ns - transfer_ns - wait_ns;
    forget_unmeasured_split(figures);
  }
  return figures;
}

/// When a row's matched spans ran, and when they transferred.
class MatchedTime {
 public:
  MatchedTime(const RankSummary& rank, std::uint32_t row) {
    for (const CallSpan& span : rank.spans) {
      if (span.wait_ns != kUnknown && rank.measures(span) && rank.lanes[span.lane].row == row) {
        extend(matched_, span.interval);
        extend(transfer_, {span.interval.start + span.wait_ns, span.interval.end});
      }
    }
    matched_ = united(std::move(matched_));
    transfer_ = united(std::move(transfer_));
    const LocalStretches& exposed = rank.rows[row].exposed_comm;
    exposed_matched_ = both(exposed, matched_);
    exposed_wait_ = without(exposed_matched_, transfer_);
  }

  RowIteration measure(RowIndex row, AlignedInterval interval, const BusyInterval& share) {
    const Nanos wait_ns = length_within(exposed_wait_, share.interval);
    return {.row = row,
            .interval = interval,
            .figures = figures(share.busy, {&share.interval, 1}),
            .exposed_wait_ns = wait_ns,
            .exposed_transfer_ns = length_within(exposed_matched_, share.interval) - wait_ns,
            .products = share.products};
  }

  /// `parts` are the stretches that `busy` was measured over.
  Figures figures(const Busy& busy, std::span<const LocalInterval> parts) {
    Nanos matched = 0;
    Nanos transfer = 0;
    for (const LocalInterval part : parts) {
      matched += length_within(matched_, part);
      transfer += length_within(transfer_, part);
    }
    return figures_of(busy, transfer, matched - transfer);
  }

 private:
  LocalStretches matched_;
  LocalStretches transfer_;
  LocalStretches exposed_matched_;
  LocalStretches exposed_wait_;
};

std::vector<LocalInterval> parts_of_totals(const RankSummary& rank, const RowSummary& row) {
  const LocalInterval span = row.totals.interval;
  if (!row.from_mpi) {
    return {span};
  }
  LocalStretches parts;
  for (const LocalInterval capture : rank.any_capture) {
    extend(parts, intersection(capture, span));
  }
  return parts;
}

/// Gives each iteration its name, and a place for each row that ran it.
void lay_out(const Job& job, const Numbering& numbering, WindowFigures& result) {
  std::vector<std::vector<RowIndex>> rows(numbering.count);
  result.iterations.resize(numbering.count);
  const auto add = [&](std::int32_t index, const std::string& name, RowIndex row) {
    index -= numbering.first;
    rows[index].push_back(row);
    if (result.iterations[index].name.empty()) {
      result.iterations[index].name = name;
    }
  };
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    for (const HostIteration& iteration : job.ranks[rank].iterations) {
      for (std::uint32_t row = 0; row < job.ranks[rank].rows.size(); ++row) {
        add(iteration.index, iteration.name, job.first_row[rank] + row);
      }
    }
  }
  for (const KeptIteration& kept : numbering.kept) {
    add(kept.index, kept.name, job.first_row[kept.rank] + kept.row);
  }
  for (std::int32_t index = 0; index < numbering.count; ++index) {
    Iteration& iteration = result.iterations[index];
    iteration.index = numbering.first + index;
    if (job.is_partial(iteration.index)) {
      iteration.iteration_class = IterationClass::kPartial;
    }
    if (iteration.name.empty()) {
      iteration.name = "iteration " + std::to_string(iteration.index);
    }
    std::ranges::sort(rows[index]);
    rows[index].erase(std::unique(rows[index].begin(), rows[index].end()), rows[index].end());
    iteration.rows.reserve(rows[index].size());
    for (const RowIndex row : rows[index]) {
      iteration.rows.push_back({.row = row});
    }
  }
}

RowIteration& place_of(WindowFigures& result, std::int32_t iteration, RowIndex row) {
  return *std::ranges::lower_bound(
      result.iterations[iteration - result.iterations.front().index].rows, row, {},
      &RowIteration::row);
}

/// A row without a device, whose GPU work was not traced, stands for whichever the rank uses.
MemoryUse memory_use_in(const RankSummary& rank, std::optional<DeviceIndex> device,
                        LocalInterval iteration) {
  const auto after = [&](LocalTime time) {
    return std::ranges::upper_bound(rank.memory_readings, time, {}, &MemoryReading::time);
  };
  const std::span readings(after(iteration.start), after(std::max(iteration.start, iteration.end)));
  if (!device && !readings.empty()) {
    device = std::ranges::max_element(readings, {}, &MemoryReading::peak_bytes)->device;
  }
  MemoryUse use;
  for (const MemoryReading& reading : readings) {
    if (reading.device == device) {
      use = {reading.allocated_bytes, std::max(use.peak_bytes, reading.peak_bytes),
             std::max(use.reserved_bytes, reading.reserved_bytes)};
    }
  }
  return use;
}

void add_rank(const Job& job, RankIndex index, WindowFigures& result) {
  const RankSummary& rank = job.ranks[index];
  for (std::uint32_t own = 0; own < rank.rows.size(); ++own) {
    const RowSummary& summary = rank.rows[own];
    const RowIndex row = job.first_row[index] + own;
    MatchedTime matched(rank, own);
    result.rows[row] = {
        .rank = rank.rank,
        .device = summary.device,
        .host = rank.host,
        .clock = rank.clock,
        .complete = rank.complete,
        .overlap_is_upper_bound = summary.from_mpi,
        .gpu_not_collected = rank.gpu_not_collected,
        .totals = matched.figures(summary.totals.busy, parts_of_totals(rank, summary))};
    for (std::size_t k = 0; k < summary.iterations.size(); ++k) {
      const BusyInterval& share = summary.iterations[k];
      const AlignedInterval interval = job.aligned(index, share.interval);
      const Busy on_host{.span_ns = share.busy.span_ns, .mpi_ns = share.busy.mpi_ns};
      RowIteration& place = place_of(result, rank.iterations[k].index, row);
      place = job.is_partial(rank.iterations[k].index)
                  ? RowIteration{row, interval, figures_of(on_host, kUnknown, kUnknown)}
                  : matched.measure(row, interval, share);
      place.memory = memory_use_in(rank, summary.device, rank.iterations[k].interval);
    }
  }
}

void add_kept(const Job& job, const KeptIteration& kept, WindowFigures& result) {
  const IterationSummary& summary = kept.summary;
  const RowIndex row = job.first_row[kept.rank] + kept.row;
  const Figures figures = analysis::figures_of(summary);
  // A summary does not say which of the two was overlapped, but at least this much was not.
  const auto exposed = [&](std::optional<Nanos> ns) {
    return std::max<Nanos>(0, ns.value_or(0) - figures.overlap_ns.value_or(0));
  };
  place_of(result, kept.index, row) = {
      row, job.aligned(kept.rank, LocalInterval{summary.start, summary.end}), figures,
      exposed(figures.wait_ns), exposed(figures.transfer_ns)};
}

bool is_measured(const Iteration& iteration) {
  return std::ranges::any_of(
      iteration.rows, [](const RowIteration& row) { return row.figures.comm_ns.has_value(); });
}

/// Rows on an unaligned clock have no say, since their times may be days away.
void add_intervals(const Job& job, WindowFigures& result) {
  std::vector<bool> aligned;
  for (const Row& row : result.rows) {
    aligned.push_back(job.clocks[row.clock].method() != clocksync::Method::kNone);
  }
  std::optional<AlignedTime> previous_end;
  for (std::size_t index = 0; index < result.iterations.size(); ++index) {
    Iteration& iteration = result.iterations[index];
    std::optional<AlignedInterval> all;
    AlignedTime earliest_end = AlignedTime::max();
    AlignedTime latest_start = AlignedTime::min();
    for (const RowIteration& row : iteration.rows) {
      if (aligned[row.row]) {
        all = hull(all.value_or(row.interval), row.interval);
        earliest_end = std::min(earliest_end, row.interval.end);
        latest_start = std::max(latest_start, row.interval.start);
      }
    }
    if (!all) {
      iteration.interval = iteration.rows.at(0).interval;
      continue;
    }
    // Before a capture, rows reach to the next one's first work, which a late host puts off.
    if (index + 1 < result.iterations.size() && is_measured(result.iterations[index + 1]) &&
        !is_measured(iteration) && !job.is_partial(iteration.index)) {
      all->end = earliest_end;
    }
    AlignedTime start = std::max(all->start, previous_end.value_or(all->start));
    // A partial iteration has the host's length, and may reach into this one.
    start = job.is_partial(iteration.index - 1) ? std::min(start, latest_start) : start;
    // Its ranks may have finished it before others finished the one before.
    iteration.interval = {start < all->end ? start : all->start, all->end};
    previous_end = std::max(previous_end.value_or(all->end), all->end);
  }
}

}  // namespace

Figures figures_of(const IterationSummary& summary) {
  const Busy busy{summary.end - summary.start, summary.compute_ns,        summary.comm_ns,
                  summary.overlap_ns,          summary.exposed_memory_ns, summary.mpi_ns};
  return figures_of(busy, summary.transfer_ns, summary.wait_ns);
}

WindowFigures measure_window(const Job& job, const Numbering& numbering, unsigned threads) {
  WindowFigures result;
  result.rows.resize(job.first_row.back() + job.ranks.back().rows.size());
  lay_out(job, numbering, result);
  parallel_for(
      job.ranks.size(), [&](std::size_t rank) { add_rank(job, rank, result); }, threads);
  for (const KeptIteration& kept : numbering.kept) {
    add_kept(job, kept, result);
  }
  add_intervals(job, result);
  std::erase_if(result.iterations,
                [&](const Iteration& each) { return job.period_of(each.index) < 0; });
  return result;
}

void FigureSum::add(const Figures& figures) {
  for (std::size_t i = 0; i < kLengths.size(); ++i) {
    // Unmatched time adds nothing to waiting and transfer, so that the three still sum to comm.
    if (const std::optional<Nanos>& length = figures.*kLengths[i];
        length || (figures.unmatched_comm_ns &&
                   (kLengths[i] == &Figures::transfer_ns || kLengths[i] == &Figures::wait_ns))) {
      sums_[i] += length.value_or(0);
      ++counts_[i];
    }
  }
}

void FigureSum::add(const FigureSum& other) {
  std::ranges::transform(sums_, other.sums_, sums_.begin(), std::plus());
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
}

Figures FigureSum::divided(bool by_count) const {
  Figures figures;
  for (std::size_t i = 0; i < kLengths.size(); ++i) {
    if (counts_[i] > 0) {
      figures.*kLengths[i] = static_cast<Nanos>(sums_[i] / (by_count ? counts_[i] : 1));
    }
  }
  figures.overlap_pct = overlap_pct(figures.overlap_ns.value_or(0), figures.comm_ns.value_or(0));
  forget_unmeasured_split(figures);
  return figures;
}

void RowTotals::add(const Job& job, const std::vector<Row>& rows) {
  rows_ = rows;
  sums_.resize(rows.size());
  last_work_ends_.resize(rows.size());
  RowIndex index = 0;
  for (const RankSummary& rank : job.ranks) {
    for (const RowSummary& row : rank.rows) {
      sums_[index].add(rows[index].totals);
      if (row.device && row.totals.busy.span_ns > 0) {
        // The GPU was idle from its last work in an earlier window, unless a new capture has begun.
        const LocalInterval active = row.totals.interval;
        const LocalTime since =
            std::exchange(last_work_ends_[index], active.end).value_or(active.start);
        const auto capture =
            std::ranges::upper_bound(rank.full_capture, since, {}, &LocalInterval::start);
        if (capture == rank.full_capture.end() || capture->start > active.start) {
          sums_[index].add({.span_ns = active.start - since, .idle_ns = active.start - since});
        }
      }
      ++index;
    }
  }
}

std::vector<Row> RowTotals::rows() const {
  std::vector<Row> rows = rows_;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    rows[index].totals = sums_[index].total();
  }
  return rows;
}

}  // namespace dprof::analysis
