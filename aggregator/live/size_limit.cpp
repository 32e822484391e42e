#include "aggregator/live/size_limit.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "trace/quality.h"
#include "trace/units.h"

namespace dprof::aggregator {
namespace {

namespace fs = std::filesystem;

/// With this many segments, an eviction takes a small part of the detail.
constexpr std::int64_t kSegmentsInRun = 16;
/// Excerpts get one part in this many of the room that there is for events.
constexpr std::int64_t kExcerptShare = 3;
/// Some tens of thousands of events, which is far less than a part of the history.
constexpr std::uint64_t kBytesBetweenLooks = 128 << 10;

std::int64_t size_of(const fs::path& file) {
  std::error_code gone;
  const std::uintmax_t size = fs::file_size(file, gone);
  return gone ? 0 : static_cast<std::int64_t>(size);
}

std::int64_t size_of_run(const fs::path& directory, bool with_events = true) {
  std::int64_t bytes = 0;
  for (const fs::path& segment : list_segments(directory)) {
    bytes += with_events || !is_event_segment(segment) ? size_of(segment) : 0;
  }
  for (const fs::path& file : list_history_files(directory)) {
    bytes += is_event_segment(file) ? 0 : size_of(file);
  }
  return bytes;
}

std::int64_t half_of_free_space(const fs::path& directory) {
  std::error_code unknown;
  const fs::space_info space = fs::space(directory, unknown);
  // Some network file systems report no size at all.
  return unknown || space.capacity == 0 ? INT64_MAX / 2
                                        : static_cast<std::int64_t>(space.available / 2);
}

void visit_chunks(const std::vector<ClosedSegment>& segments,
                  const std::function<void(const ChunkHeader&, std::string_view)>& visit) {
  for (const ClosedSegment& segment : segments) {
    if (fs::exists(segment.path)) {
      for_each_chunk(segment.path, visit);
    }
  }
}

}  // namespace

SizeLimit::SizeLimit(fs::path directory, std::optional<std::int64_t> max_bytes,
                     analysis::Options options)
    : directory_(std::move(directory)),
      stored_bytes_(size_of_run(directory_)),
      max_bytes_(max_bytes ? *max_bytes : stored_bytes_ + half_of_free_space(directory_)),
      keeper_(directory_, std::move(options)),
      next_look_bytes_(kBytesBetweenLooks),
      encoder_(new_process_id(), kUnknown),
      records_(eviction_folder(directory_)) {
  // Segments in subfolders are wrappers' spools, which are not ours to remove, or excerpts.
  for (const fs::path& segment : list_segments(directory_)) {
    if (is_event_segment(segment) && segment == directory_ / segment.filename()) {
      unread_.push_back(segment);
    }
  }
  std::ranges::stable_sort(unread_, {}, [](const fs::path& segment) {
    std::error_code ignored;
    return fs::last_write_time(segment, ignored);
  });
}

std::size_t SizeLimit::segment_bytes() const {
  return std::clamp<std::int64_t>(max_bytes_ / kSegmentsInRun, 16 << 10, 64 << 20);
}

std::vector<std::string> SizeLimit::enforce(const JobState& state, bool is_stuck) {
  std::ranges::copy(state.closed_segments, std::back_inserter(unread_));
  for (const fs::path& segment : std::exchange(unread_, {})) {
    closed_.push_back(ClosedSegment::read(segment));
  }
  const std::int64_t bytes = size_of_run(directory_);
  growth_bytes_ = std::max(bytes - stored_bytes_, growth_bytes_ - growth_bytes_ / 8);
  stored_bytes_ = bytes;
  if (!state.has_ended && !is_stuck) {
    extend_history_if_due(state);
  }

  // Leaves room for what will arrive before the next call has done its work.
  const std::int64_t room = static_cast<std::int64_t>(segment_bytes()) + 3 * growth_bytes_;
  const std::int64_t goal = max_bytes_ - (state.has_ended ? 0 : std::min(room, max_bytes_ / 2));
  std::vector<std::string> notices;
  // The history and the excerpts grow as segments go, so one round may not be enough.
  for (bool has_chosen = true; has_chosen && stored_bytes_ > goal;) {
    std::vector<ClosedSegment> leaving;
    choose_oldest(choose_idle(stored_bytes_ - goal, is_stuck, leaving), state, leaving);
    has_chosen = !leaving.empty();
    if (has_chosen && !has_evicted_) {
      notices.push_back(fmt::format(
          "the run is near its limit of {}, so its oldest detail now gives way to summaries; "
          "--max-size changes the limit",
          format_bytes(max_bytes_)));
    }
    const std::int64_t before = size_of_run(directory_);
    evict(leaving);
    // What has arrived meanwhile is left to the next call, or this one might never end.
    stored_bytes_ = state.has_ended ? size_of_run(directory_)
                                    : stored_bytes_ - (before - size_of_run(directory_));
  }
  if (state.has_ended && stored_bytes_ > max_bytes_) {
    black_box_.fit(excerpt_bytes() - (stored_bytes_ - max_bytes_));
    keeper_.save(closed_);
    stored_bytes_ = size_of_run(directory_);
  }
  if (has_evicted_ && stored_bytes_ > max_bytes_ && !std::exchange(has_overflowed_, true)) {
    notices.push_back(fmt::format(
        "the summaries and the newest detail no longer fit in {}, so the run now exceeds it",
        format_bytes(max_bytes_)));
  }
  return notices;
}

void SizeLimit::extend_history_if_due(const JobState& state) {
  if (state.bytes_written < next_look_bytes_ || !history_pace_.is_due()) {
    return;
  }
  history_pace_.run([&] {
    next_look_bytes_ = state.bytes_written + kBytesBetweenLooks;
    if (keeper_.extend(HistoryKeeper::Need::kWhenDue, state)) {
      next_look_bytes_ = 0;  // Another may be due at once.
      black_box_.fit(room_for_excerpts());
      keeper_.save(closed_);
    }
  });
}

/// However long a job hangs, what led up to it stays, with the first and the last of the silence.
std::int64_t SizeLimit::choose_idle(std::int64_t excess, bool is_stuck,
                                    std::vector<ClosedSegment>& leaving) {
  const auto is_idle = [&](const ClosedSegment& segment) {
    return segment.content <=
           (is_stuck ? ClosedSegment::Content::kRanges : ClosedSegment::Content::kIdle);
  };
  for (std::size_t place = 0; excess > 0 && place + 1 < closed_.size();) {
    if (is_idle(closed_[place]) && (place == 0 ? closed_[0].content == ClosedSegment::Content::kIdle
                                               : is_idle(closed_[place - 1]))) {
      excess -= closed_[place].bytes;
      leaving.push_back(std::move(closed_[place]));
      closed_.erase(closed_.begin() + static_cast<std::ptrdiff_t>(place));
    } else {
      ++place;
    }
  }
  return excess;
}

void SizeLimit::choose_oldest(std::int64_t excess, const JobState& state,
                              std::vector<ClosedSegment>& leaving) {
  // The newest closed segment stays, or the run would at times have no detail at all.
  while (excess > 0 && closed_.size() > 1) {
    if (keeper_.covers(closed_.front())) {
      keeper_.note_eviction(closed_.front());
      excess -= closed_.front().bytes;
      leaving.push_back(std::move(closed_.front()));
      closed_.pop_front();
    } else if (!leaving.empty() || (!keeper_.extend(HistoryKeeper::Need::kNow, state) &&
                                    !keeper_.covers(closed_.front()))) {
      return;
    }
  }
}

void SizeLimit::evict(const std::vector<ClosedSegment>& leaving) {
  std::int64_t events = 0;
  const auto earlier = leaving.empty() ? last_evicted_ : std::exchange(last_evicted_, {});
  visit_chunks(leaving, [&](const ChunkHeader& header, std::string_view /*chunk*/) {
    const std::pair chunk(header.process, header.sequence);
    events += last_evicted_.insert(chunk).second && !earlier.contains(chunk) ? header.events : 0;
  });
  const std::int64_t room_bytes = room_for_excerpts();
  bool is_recorded = true;
  try {
    keeper_.save(closed_);
    record_eviction(events);
  } catch (const std::system_error&) {
    is_recorded = false;  // The disk is full, and only the eviction itself can make room.
  }
  visit_chunks(leaving, [&](const ChunkHeader& header, std::string_view chunk) {
    black_box_.spare(header, chunk, room_bytes);
  });
  for (const ClosedSegment& segment : leaving) {
    fs::remove(segment.path);
  }
  black_box_.fit(room_bytes);
  if (!is_recorded) {
    record_eviction(events);
  }
  keeper_.save(closed_);
}

void SizeLimit::record_eviction(std::int64_t events) {
  if (events == 0) {
    return;
  }
  Batch record;
  if (!has_evicted_) {
    record.identities.push_back(
        {.recorder = record.strings.intern("dprof"), .role = ProcessRole::kAggregator});
  }
  record.add_quality(kEvictedEvents, events);
  for (const std::string& chunk : encoder_.encode(record)) {
    records_.append(read_chunk_header(chunk).value_or(ChunkHeader{}), chunk);
  }
  has_evicted_ = true;
}

std::int64_t SizeLimit::room_for_excerpts() const {
  return (max_bytes_ - size_of_run(directory_, false)) / kExcerptShare;
}

std::int64_t SizeLimit::excerpt_bytes() const {
  std::int64_t bytes = 0;
  for (const fs::path& file : list_history_files(directory_)) {
    bytes += is_event_segment(file) ? size_of(file) : 0;
  }
  return bytes;
}

}  // namespace dprof::aggregator
