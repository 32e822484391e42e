#include "collector/stream/process_decoder.h"

#include "collector/ring/process_records.h"

namespace dprof::collector {
namespace {

using ring::RangeClass;

static_assert(static_cast<int>(RangeClass::kAnnotation) ==
              static_cast<int>(RangeKind::kAnnotation));
static_assert(static_cast<int>(RangeClass::kGarbageCollection) ==
              static_cast<int>(RangeKind::kGarbageCollection));
static_assert(static_cast<int>(RangeClass::kOsCall) == static_cast<int>(RangeKind::kOsCall));

/// Names are remembered only to avoid repeating them, so a program that starts threads without end
/// may have them forgotten.
constexpr std::size_t kMaxRememberedThreads = 1 << 14;

std::pair<std::string_view, std::string_view> two_texts(std::string_view tail) {
  const std::size_t gap = tail.find('\0');
  return {tail.substr(0, gap), gap == std::string_view::npos ? "" : tail.substr(gap + 1)};
}

void add_finished_range(const ring::Record& record, Batch& batch) {
  const auto range = record.as<ring::RangeRecord>();
  const auto [name, domain] = two_texts(record.tail<ring::RangeRecord>());
  const auto kind = static_cast<RangeKind>(std::min(range.kind, RangeClass::kOsCall));
  batch.ranges.push_back({{range.start},
                          {range.end},
                          batch.strings.intern(name),
                          batch.strings.intern(domain),
                          record.thread,
                          kind});
}

}  // namespace

void ProcessDecoder::decode(const ring::Record& record, Batch& batch) {
  switch (record.type) {
    case ring::RangeRecord::kType:
      return add_finished_range(record, batch);
    case ring::SourceRecord::kType: {
      const auto [source, reason] = two_texts(record.tail<ring::SourceRecord>());
      return batch.add_source(source, record.as<ring::SourceRecord>().available, reason);
    }
    case ring::CountRecord::kType:
      counts_[std::string(record.tail<ring::CountRecord>())] +=
          record.as<ring::CountRecord>().count;
      return;
    case ring::VariablesRecord::kType:
      return set_variables(record.tail<ring::VariablesRecord>());
    case ring::ThreadNameRecord::kType: {
      const ThreadId thread = record.as<ring::ThreadNameRecord>().thread;
      const std::string_view name = record.tail<ring::ThreadNameRecord>();
      names_[thread] = {std::string(name), true};
      return batch.thread_names.push_back({thread, batch.strings.intern(name)});
    }
    default:
      return;
  }
}

void ProcessDecoder::settle(LocalTime cut, Batch& batch) {
  if (counts_.empty() || cut < next_counts_) {
    return;
  }
  next_counts_ = LocalTime{ring::now_ns()} + kSecond;
  for (const auto& [texts, count] : std::exchange(counts_, {})) {
    const auto [counter, detail] = two_texts(texts);
    batch.add_quality(counter, count, detail);
  }
}

void ProcessDecoder::see(ThreadId thread, std::string_view name, Batch& batch) {
  if (names_.size() >= kMaxRememberedThreads) {
    names_.clear();
  }
  Name& known = names_[thread];
  if (!known.chosen && known.text != name) {
    known.text = name;
    batch.thread_names.push_back({thread, batch.strings.intern(name)});
  }
}

void ProcessDecoder::set_variables(std::string_view variables) {
  variables_ = '\0' + std::string(variables.substr(0, variables.find_last_not_of('\0') + 1));
}

std::optional<std::string> ProcessDecoder::variable(std::string_view name) const {
  const std::string key = '\0' + std::string(name) + '=';
  const std::size_t found = variables_.find(key);
  if (found == std::string::npos) {
    return std::nullopt;
  }
  return variables_.c_str() + found + key.size();
}

}  // namespace dprof::collector
