#include "analysis/reduce/rows.h"

#include <algorithm>
#include <utility>

#include "analysis/iterations/partial.h"

namespace dprof::analysis {
namespace {

/// Covers nothing, and is the identity of `hull`.
constexpr LocalInterval kNothing{LocalTime::max(), LocalTime::min()};

/// A backward pass takes twice as long as a forward pass, which so is a little over this share.
constexpr double kEarlyShareOfCompute = 0.3;

/// When that share of the computing in `interval` had been done, if there was any.
std::optional<LocalTime> early_until(const LocalStretches& compute, LocalInterval interval) {
  auto left_ns = static_cast<Nanos>(kEarlyShareOfCompute *
                                    static_cast<double>(length_within(compute, interval)));
  auto piece = std::ranges::upper_bound(compute, interval.start, {}, &LocalInterval::end);
  for (; left_ns > 0 && piece != compute.end(); ++piece) {
    const LocalInterval part = intersection(*piece, interval);
    if (part.length() >= left_ns) {
      return part.start + left_ns;
    }
    left_ns -= part.length();
  }
  return std::nullopt;
}

bool capture_pauses(const RankSummary& summary, LocalTime from, LocalTime to) {
  return from < to && length_within(summary.any_capture, {from, to}) < to - from;
}

void accumulate(Busy& total, const Busy& part) {
  for (Nanos Busy::*figure : {&Busy::span_ns, &Busy::compute_ns, &Busy::comm_ns, &Busy::overlap_ns,
                              &Busy::exposed_memory_ns}) {
    total.*figure = std::max<Nanos>(total.*figure, 0) + part.*figure;
  }
}

/// Whether the `k`-th iteration goes on from the one before, with no gap in the capture.
bool follows_on(const RankSummary& summary, std::size_t k) {
  return k > 0 && !capture_pauses(summary, summary.iterations[k - 1].interval.end,
                                  summary.iterations[k].interval.start);
}

/// The host's iteration, with the time since the one before.
LocalInterval host_share(const RankSummary& summary, std::size_t k) {
  const LocalInterval own = summary.iterations[k].interval;
  return {follows_on(summary, k) ? summary.iterations[k - 1].interval.end : own.start, own.end};
}

/// The iterations of a row that has no GPU work to go by: they end where the host's iterations do.
std::vector<BusyInterval> host_shares(const RankSummary& summary) {
  std::vector<BusyInterval> shares;
  for (std::size_t k = 0; k < summary.iterations.size(); ++k) {
    const LocalInterval interval = host_share(summary, k);
    shares.push_back({interval, {.span_ns = interval.length()}});
  }
  return shares;
}

/// For each iteration, from the first start to the last end of the work that it launched.
std::vector<LocalInterval> launched_work(const DeviceLog& device, RankSummary& summary) {
  const bool has_launches = std::ranges::any_of(
      device.work, [](const DeviceLog::Work& work) { return work.launch != LocalTime::max(); });
  if (!has_launches && !device.work.empty() && !summary.iterations.empty()) {
    ++summary.quality["windows_without_launches"];
  }
  const std::vector<HostIteration>& iterations = summary.iterations;
  std::vector<LocalInterval> launched(iterations.size(), kNothing);
  auto iteration = iterations.begin();
  for (const DeviceLog::Work& work : device.work) {
    const LocalTime launch = has_launches ? work.launch : work.interval.start;
    if (iteration == iterations.end() || launch < iteration->interval.start ||
        launch >= iteration->interval.end) {
      iteration = std::ranges::upper_bound(
          iterations, launch, {}, [](const HostIteration& each) { return each.interval.end; });
    }
    if (iteration != iterations.end() && iteration->interval.start <= launch) {
      LocalInterval& extent = launched[iteration - iterations.begin()];
      extent = hull(extent, work.interval);
    }
  }
  return launched;
}

/// Work that outlasts all of the next two iterations', such as a persistent kernel, runs in the
/// background. Its iteration then ends where the next one's work begins.
void end_before_background_work(std::vector<LocalInterval>& launched) {
  LocalInterval next = kNothing;
  LocalInterval after_next = kNothing;
  for (auto own = launched.rbegin(); own != launched.rend(); ++own) {
    if (*own == kNothing) {
      continue;
    }
    if (after_next != kNothing && own->start < next.start &&
        own->end >= std::max(next.end, after_next.end)) {
      own->end = next.start;
    }
    after_next = std::exchange(next, *own);
  }
}

/// A row's share of an iteration starts where the previous one ended. The first of a capture starts
/// with its first work. One whose GPU work was not captured ends with the host's iteration, and so
/// does one in which the host gave no GPU any work.
std::vector<BusyInterval> gpu_shares(const std::vector<LocalInterval>& launched,
                                     const RecordedWork& work, const RankSummary& summary) {
  std::vector<BusyInterval> shares;
  bool on_gpu_time = false;  // Whether GPU work set the end of the previous share.
  bool follows_shortfall = false;
  LocalTime work_end = LocalTime::min();
  for (std::size_t k = 0; k < launched.size(); ++k) {
    const LocalInterval host = summary.iterations[k].interval;
    const bool captured = is_captured(summary.full_capture, host);
    const bool has_shortfall = summary.iterations[k].shortfall != Shortfall::kNone;
    const bool has_work = captured && !has_shortfall && launched[k] != kNothing;
    const bool follows = follows_on(summary, k);
    on_gpu_time = on_gpu_time && follows && captured;
    LocalInterval share = has_work ? launched[k] : host;
    if (k > 0) {
      LocalTime& previous_end = shares.back().interval.end;
      if (has_work && follows_shortfall && share.start < previous_end) {
        share.start = std::min(previous_end, std::max(share.start, work_end));
      } else if (follows && has_work && !on_gpu_time && !follows_shortfall) {
        share.start = previous_end = std::max(previous_end, share.start);
      } else {
        share.start = follows ? previous_end : std::max(share.start, previous_end);
      }
      // The work of an iteration that the capture cut can outlast it on the host.
      if (has_work && summary.iterations[k - 1].shortfall == Shortfall::kCut) {
        share.start = std::max(share.start, std::min(launched[k - 1].end, launched[k].start));
      }
    }
    if (has_shortfall) {
      share.end = share.start + host_share(summary, k).length();
    } else {
      const bool is_on_another_gpu = on_gpu_time && !has_work && work.launched[k];
      share.end = is_on_another_gpu ? share.start : std::max(share.start, share.end);
      work_end = share.end;
    }
    shares.push_back({share});
    on_gpu_time = on_gpu_time || has_work;
    follows_shortfall = has_shortfall;
  }
  return shares;
}

/// An iteration that was over before the GPU had finished the one before it has no time of its own
/// there. It counts as a stub.
void give_host_length_to_hidden(RankSummary& summary) {
  for (std::size_t k = 0; k < summary.iterations.size(); ++k) {
    if (summary.length_of(k) > 0) {
      continue;
    }
    summary.iterations[k].shortfall = Shortfall::kStub;
    const Nanos length = host_share(summary, k).length();
    for (RowSummary& row : summary.rows) {
      const LocalTime start = row.iterations[k].interval.start;
      row.iterations[k] = {{start, start + length}, {.span_ns = length}};
    }
  }
}

class GpuMeter {
 public:
  explicit GpuMeter(DeviceLog& device)
      : compute_(united(std::move(device.compute))),
        comm_(united(std::move(device.comm))),
        kernels_(either(compute_, comm_)),
        exposed_memory_(without(united(std::move(device.memory)), kernels_)) {}

  Busy measure(LocalInterval share) {
    const Nanos compute = length_within(compute_, share);
    const Nanos comm = length_within(comm_, share);
    const Nanos kernels = length_within(kernels_, share);
    return {.span_ns = share.length(),
            .compute_ns = compute,
            .comm_ns = comm,
            .overlap_ns = compute + comm - kernels,
            .exposed_memory_ns = length_within(exposed_memory_, share)};
  }

  const LocalStretches& compute() const { return compute_; }
  LocalStretches exposed_comm() const { return without(comm_, compute_); }

 private:
  LocalStretches compute_;
  LocalStretches comm_;
  LocalStretches kernels_;
  LocalStretches exposed_memory_;
};

/// First start to last end, apart for each capture, since what lies between them is not idle.
LocalStretches captured_spans(const DeviceLog& device, const std::vector<LocalInterval>& captures) {
  std::vector<LocalInterval> spans(std::max<std::size_t>(captures.size(), 1), kNothing);
  for (const DeviceLog::Work& work : device.work) {
    const auto next =
        std::ranges::upper_bound(captures, work.interval.start, {}, &LocalInterval::start);
    LocalInterval& span = spans[std::max<std::ptrdiff_t>(next - captures.begin() - 1, 0)];
    span = hull(span, work.interval);
  }
  return united(std::move(spans));
}

RowSummary gpu_row(DeviceIndex index, DeviceLog& device, const std::vector<LocalInterval>& launched,
                   const RecordedWork& work, const RankSummary& summary) {
  RowSummary row{.device = index};
  if (device.work.empty()) {
    row.iterations = host_shares(summary);
    return row;
  }
  GpuMeter meter(device);
  row.exposed_comm = meter.exposed_comm();
  LocalStretches spans = captured_spans(device, summary.full_capture);
  row.totals.busy = meter.measure({});
  for (const LocalInterval whole : spans) {
    if (const LocalInterval span = intersection(whole, summary.slice.core); span.start < span.end) {
      row.totals.interval = row.totals.busy.span_ns > 0 ? hull(row.totals.interval, span) : span;
      accumulate(row.totals.busy, meter.measure(span));
    }
  }
  row.iterations = gpu_shares(launched, work, summary);
  for (std::size_t k = 0; k < row.iterations.size(); ++k) {
    BusyInterval& share = row.iterations[k];
    const HostIteration& iteration = summary.iterations[k];
    share.busy = iteration.shortfall == Shortfall::kNone &&
                         is_captured(summary.full_capture, iteration.interval)
                     ? meter.measure(share.interval)
                     : Busy{.span_ns = share.interval.length()};
    if (share.busy.comm_ns > 0) {
      share.early_until = early_until(meter.compute(), share.interval);
    }
  }
  return row;
}

RowSummary mpi_row(const LocalStretches& calls, LocalInterval span, const RankSummary& summary) {
  LocalStretches requests;
  for (const CallSpan& request : summary.spans) {
    extend(requests, request.interval);
  }
  LocalStretches comm = either(united(std::move(requests)), calls);
  const auto measure = [&](LocalInterval share) {
    const Nanos in_calls = length_within(calls, share);
    const Nanos communicating = length_within(comm, share);
    return Busy{.span_ns = share.length(),
                .compute_ns = share.length() - in_calls,
                .comm_ns = communicating,
                .overlap_ns = communicating - in_calls,
                .exposed_memory_ns = 0};
  };
  RowSummary row{.from_mpi = true, .totals = {span}, .iterations = host_shares(summary)};
  row.exposed_comm = calls;
  for (const LocalInterval capture : summary.any_capture) {
    const LocalInterval part = intersection(capture, span);
    if (part.start <= part.end) {
      accumulate(row.totals.busy, measure(part));
    }
  }
  const LocalStretches compute = without({span}, calls);
  for (BusyInterval& share : row.iterations) {
    if (is_captured(summary.any_capture, share.interval)) {
      share.busy = measure(share.interval);
      share.early_until = early_until(compute, share.interval);
    }
  }
  return row;
}

}  // namespace

void measure_rows(RankActivity& activity, RankSummary& summary) {
  RecordedWork work{activity.has_gpu_records, std::vector<bool>(summary.iterations.size()),
                    activity.is_by_profiler_step};
  std::map<DeviceIndex, std::vector<LocalInterval>> launched;
  for (const auto& [index, device] : activity.devices) {
    const std::vector<LocalInterval>& own = launched[index] = launched_work(device, summary);
    for (std::size_t k = 0; k < own.size(); ++k) {
      work.launched[k] = work.launched[k] || own[k] != kNothing;
    }
  }
  find_shortfalls(summary, activity.host, work);
  for (auto& [index, device] : activity.devices) {
    end_before_background_work(launched[index]);
    summary.rows.push_back(gpu_row(index, device, launched[index], work, summary));
  }
  if (summary.rows.empty()) {
    summary.rows.push_back(
        !activity.uses_gpu && (activity.uses_mpi || activity.uses_gloo) && activity.host_span
            ? mpi_row(activity.host.mpi, intersection(*activity.host_span, summary.slice.core),
                      summary)
            : RowSummary{.iterations = host_shares(summary)});
  }
  give_host_length_to_hidden(summary);
  if (!activity.uses_mpi) {
    return;
  }
  for (RowSummary& row : summary.rows) {
    row.totals.busy.mpi_ns = length_within(activity.host.mpi, summary.slice.core);
    for (BusyInterval& share : row.iterations) {
      if (is_captured(summary.any_capture, share.interval)) {
        share.busy.mpi_ns = length_within(activity.host.mpi, share.interval);
      }
    }
  }
}

}  // namespace dprof::analysis
