#include "collector/stream/nvtx_decoder.h"

namespace dprof::collector {
namespace {

/// Only a program that never ends its started ranges has more, and then the oldest are given up.
constexpr std::size_t kMaxStartedRanges = 1 << 16;
/// So many of the newest started ranges are reported as open.
constexpr std::size_t kListedStartedRanges = 64;

void add_nvtx_range(const OpenNvtxRange& range, LocalTime end, RangeKind kind, Batch& batch) {
  batch.ranges.push_back({range.start, end, batch.strings.intern(range.name),
                          batch.strings.intern(range.domain), range.thread, kind});
}

}  // namespace

void NvtxDecoder::decode(const ring::Record& record, Batch& batch) {
  switch (record.type) {
    case ring::NvtxBeginRecord::kType:
      return begin(record, batch);
    case ring::NvtxPopRecord::kType:
      return pop(record.thread, record.as<ring::NvtxPopRecord>(), batch);
    case ring::NvtxEndRecord::kType:
      return ends_.push_back(record.as<ring::NvtxEndRecord>());
    default:
      return;
  }
}

void NvtxDecoder::begin(const ring::Record& record, Batch& batch) {
  const auto fixed = record.as<ring::NvtxBeginRecord>();
  const std::string_view texts = record.tail<ring::NvtxBeginRecord>();
  const std::string_view domain = texts.substr(0, fixed.domain_bytes);
  OpenNvtxRange range{
      {fixed.time}, std::string(texts.substr(domain.size())), std::string(domain), record.thread};
  if (fixed.shape == ring::NvtxShape::kMark) {
    add_nvtx_range(range, range.start, RangeKind::kNvtxMark, batch);
  } else if (fixed.shape == ring::NvtxShape::kStarted) {
    started_[fixed.id] = std::move(range);
  } else {
    std::vector<Pushed>& stack = stacks_[record.thread];
    // These have ended, and their pops were dropped and counted.
    std::erase_if(stack, [&](const Pushed& open) {
      return open.depth >= fixed.depth && open.range.domain == domain;
    });
    stack.push_back({std::move(range), fixed.id, fixed.depth});
  }
}

void NvtxDecoder::pop(ThreadId thread, const ring::NvtxPopRecord& record, Batch& batch) {
  std::vector<Pushed>& stack = stacks_[thread];
  const auto found = std::find_if(stack.rbegin(), stack.rend(),
                                  [&](const Pushed& open) { return open.id == record.id; });
  if (found != stack.rend()) {
    add_nvtx_range(found->range, {record.time}, RangeKind::kNvtx, batch);
    stack.erase(std::next(found).base());
  }
}

void NvtxDecoder::settle(LocalTime cut, Batch& batch) {
  std::erase_if(ends_, [&](const ring::NvtxEndRecord& end) {
    const auto begun = started_.extract(end.id);
    if (begun) {
      add_nvtx_range(begun.mapped(), {end.time}, RangeKind::kNvtxStartEnd, batch);
    }
    return begun || LocalTime{end.time} < cut;
  });
  if (started_.size() > kMaxStartedRanges) {
    const std::size_t surplus = started_.size() - kMaxStartedRanges / 2;
    started_.erase(started_.begin(), std::next(started_.begin(), std::ptrdiff_t(surplus)));
    batch.add_quality("nvtx_ranges_never_ended", static_cast<std::int64_t>(surplus));
  }
  std::erase_if(stacks_, [](const auto& entry) { return entry.second.empty(); });
}

std::vector<OpenNvtxRange> NvtxDecoder::open_ranges() const {
  std::vector<OpenNvtxRange> ranges;
  for (auto newest = started_.rbegin();
       newest != started_.rend() && ranges.size() < kListedStartedRanges; ++newest) {
    ranges.push_back(newest->second);
  }
  for (const auto& [thread, stack] : stacks_) {
    for (const Pushed& open : stack) {
      ranges.push_back(open.range);
    }
  }
  return ranges;
}

void NvtxDecoder::list_open(LocalTime now, Batch& batch) {
  for (const OpenNvtxRange& range : open_ranges()) {
    if (range.start <= now) {
      batch.open_ranges.push_back(
          {now, now - range.start, batch.strings.intern(range.name), range.thread});
    }
  }
}

}  // namespace dprof::collector
