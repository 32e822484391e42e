#include "launch/wrap/capture/window_filter.h"

#include <algorithm>
#include <optional>

#include "trace/tables.h"

namespace dprof::launch {
namespace {

/// Some 100 MB, and several seconds of the busiest process. Past it the older half is dropped.
constexpr std::size_t kMostHeldEvents = 1'000'000;

std::optional<std::size_t> window_at(const std::vector<LocalInterval>& windows, LocalTime time) {
  const auto after = std::ranges::upper_bound(windows, time, {}, &LocalInterval::start);
  if (after == windows.begin() || time >= std::prev(after)->end) {
    return std::nullopt;
  }
  return std::prev(after) - windows.begin();
}

template <class Row, class Predicate>
void move_rows_if(std::vector<Row>& from, std::vector<Row>& to, Predicate wanted) {
  std::erase_if(from, [&](const Row& row) {
    const bool moves = wanted(row);
    if (moves) {
      to.push_back(row);
    }
    return moves;
  });
}

}  // namespace

void WindowFilter::apply(Batch& rows, const std::vector<LocalInterval>& windows,
                         LocalTime settled) {
  for_each_event_table([&](Table table, auto member) {
    move_rows_if(rows.*member, held_.*member,
                 [&](const auto&) { return table != Table::kHeartbeats; });
  });
  mark_edges(rows, windows);
  note_launches(windows);
  release_mpi(rows, windows);

  const bool is_overfull = held_.event_count() > kMostHeldEvents;
  for_each_event_table([&](Table table, auto member) {
    auto& held = held_.*member;
    move_rows_if(held, rows.*member, [&]<class Row>(const Row& row) {
      if constexpr (std::is_same_v<Row, Kernel> || std::is_same_v<Row, MemoryOp>) {
        if (row.correlation != 0) {
          return was_launched_inside(row.correlation);
        }
      }
      return table != Table::kCompletions && window_at(windows, start_of(row)).has_value();
    });
    std::ptrdiff_t surplus = is_overfull ? std::ssize(held) / 2 : 0;
    std::erase_if(held, [&](const auto& row) {
      const bool drops = surplus-- > 0 || end_of(row) < settled;
      dropped_until_ = drops ? std::max(dropped_until_, start_of(row)) : dropped_until_;
      return drops;
    });
  });
}

void WindowFilter::forget_texts(StringTable& texts) {
  if (held_.event_count() == 0 || texts.size() > 2 * needed_texts_ + held_.event_count() / 4) {
    texts = texts_named_by(held_, texts);
    needed_texts_ = texts.size();
  }
}

void WindowFilter::note_launches(const std::vector<LocalInterval>& windows) {
  launches_.resize(windows.size());
  for (const CudaCall& call : held_.cuda_calls) {
    const std::optional<std::size_t> window = window_at(windows, call.start);
    if (window && call.correlation != 0) {
      Launches& span = launches_[*window];
      span.first = std::min(span.first, call.correlation);
      span.last = std::max(span.last, call.correlation);
    }
  }
}

bool WindowFilter::was_launched_inside(Correlation correlation) const {
  const auto span = std::find_if(launches_.rbegin(), launches_.rend(),
                                 [&](const Launches& each) { return each.first <= correlation; });
  return span != launches_.rend() && correlation <= span->last;
}

/// An operation that was kept without its completion would read as a hang.
void WindowFilter::release_mpi(Batch& rows, const std::vector<LocalInterval>& windows) {
  for (const Operation& operation : held_.operations) {
    if (runs_on_host(operation.library) && window_at(windows, operation.time)) {
      unfinished_operations_.insert(operation.id);
    }
  }
  move_rows_if(held_.completions, rows.completions, [&](const Completion& completion) {
    return unfinished_operations_.erase(completion.operation) > 0;
  });
  std::unordered_set<Correlation> completing_calls;
  for (const Completion& completion : rows.completions) {
    completing_calls.insert(completion.call);
  }
  move_rows_if(held_.mpi_calls, rows.mpi_calls,
               [&](const MpiCall& call) { return completing_calls.contains(call.id); });
}

void WindowFilter::mark_edges(Batch& rows, const std::vector<LocalInterval>& windows) {
  for (; marked_edges_ < 2 * windows.size(); ++marked_edges_) {
    const LocalInterval& window = windows[marked_edges_ / 2];
    if (marked_edges_ % 2 == 0) {
      // Otherwise what was dropped before the window came to light would read as an idle GPU.
      rows.capture_changes.push_back(
          {std::max(window.start, std::min(dropped_until_, window.end)), CaptureLevel::kFull});
      if (dropped_until_ > window.start) {
        rows.add_quality("captures_begun_late", 1);
      }
    } else if (window.end != LocalTime::max()) {
      rows.capture_changes.push_back({window.end, CaptureLevel::kOff});
    } else {
      break;
    }
  }
}

}  // namespace dprof::launch
