#include "report/timeline/overlay.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "analysis/model/stretches.h"

namespace dprof::report {
namespace {

struct KnotRecord {
  StringId clock;
  clocksync::ClockFit::Knot knot;
  clocksync::Method method = clocksync::Method::kNone;
};

/// Writes operations as the analysis hands them over, and remembers only whose members they are.
class OperationSpool {
 public:
  explicit OperationSpool(const RecordFolder& folder)
      : folder_(folder), operations_(folder.file("operations")), members_(folder.file("members")) {}

  void add(const analysis::CollectiveView& operation) {
    operations_.append(OperationRecord{
        .communicator = operation.communicator,
        .sequence = operation.sequence,
        .bytes = operation.bytes.value_or(kUnknown),
        .bus_bandwidth_gbps = static_cast<float>(operation.bus_bandwidth_gbps.value_or(kUnknown)),
        .first_member = member_count_,
        .members = static_cast<std::uint32_t>(operation.participants.size()),
        .calls = operation.calls,
        .sender = operation.sender.value_or(Rank{kUnknown}),
        .receiver = operation.receiver.value_or(Rank{kUnknown}),
        .function = operation.function});
    for (const analysis::ParticipantView& participant : operation.participants) {
      members_.append(MemberRecord{.interval = participant.interval,
                                   .transfer_start = participant.transfer_start,
                                   .lane = participant.lane,
                                   .operation = operation_count_,
                                   .row = participant.row,
                                   .is_on_host = runs_on_host(participant.library),
                                   .is_gloo = participant.library == Library::kGloo});
      by_row_.resize(std::max<std::size_t>(by_row_.size(), participant.row + 1));
      by_row_[participant.row].push_back(member_count_++);
    }
    ++operation_count_;
  }

  /// Writes each row's members in order of start, and notes in `rows` where they are.
  void finish(std::vector<RowRecord>& rows) {
    operations_.close();
    members_.close();
    const MappedFile file(folder_.file("members"));
    const auto members = file.as<MemberRecord>();
    RecordWriter out(folder_.file("members_by_row"));
    by_row_.resize(rows.size());
    std::size_t written = 0;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      // Sorting copies of the keys reads the scattered members once, not at every comparison.
      std::vector<std::pair<AlignedTime, std::uint32_t>> keys;
      for (const std::uint32_t index : by_row_[row]) {
        const AlignedInterval interval = members[index].interval;
        keys.emplace_back(interval.start, index);
        rows[row].longest_member_ns = std::max(rows[row].longest_member_ns, interval.length());
      }
      std::sort(keys.begin(), keys.end());
      for (const auto& key : keys) {
        out.append(key.second);
      }
      rows[row].first_member = written;
      rows[row].members = keys.size();
      written += keys.size();
    }
    out.close();
  }

 private:
  const RecordFolder& folder_;
  RecordWriter operations_;
  RecordWriter members_;
  std::uint32_t operation_count_ = 0;
  std::uint32_t member_count_ = 0;
  std::vector<std::vector<std::uint32_t>> by_row_;
};

/// Writes the iterations, each row's share of them and their paths. Returns what they cover.
analysis::Stretches write_spans(const analysis::Result& result, const RecordFolder& folder,
                                std::vector<RowRecord>& rows, StringTable& texts) {
  analysis::Stretches covered;
  std::vector<std::vector<SpanRecord>> by_row(rows.size());
  RecordWriter iterations(folder.file("iterations"));
  RecordWriter path(folder.file("path"));
  result.for_each_iteration([&](const analysis::Iteration& iteration) {
    const StringId name = texts.intern(iteration.name);
    iterations.append(SpanRecord{.interval = iteration.interval,
                                 .name = name,
                                 .iteration = iteration.index,
                                 .iteration_class = iteration.iteration_class});
    AlignedInterval stretch = iteration.interval;
    for (const analysis::RowIteration& row : iteration.rows) {
      by_row[row.row].push_back(
          {row.interval, name, iteration.index, rows[row.row].rank, rows[row.row].device});
      stretch.start = std::min(stretch.start, row.interval.start);
    }
    analysis::extend(covered, stretch);
    for (const analysis::PathSegment& segment : iteration.critical_path) {
      path.append(SpanRecord{segment.interval, texts.intern(segment.name), iteration.index,
                             segment.rank, segment.device.value_or(kUnknown), segment.kind});
    }
  });
  iterations.close();
  path.close();

  RecordWriter windows(folder.file("windows"));
  std::size_t written = 0;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    rows[row].first_window = written;
    rows[row].windows = by_row[row].size();
    windows.append(std::span<const SpanRecord>(by_row[row]));
    written += by_row[row].size();
  }
  windows.close();
  return analysis::united(std::move(covered));
}

void write_clocks(const Run& run, const clocksync::ClockModel& clocks, const RecordFolder& folder,
                  StringTable& texts) {
  std::set<std::string> names;
  for (const Process& process : run.processes) {
    names.insert(process.clock);
  }
  std::vector<KnotRecord> knots;
  for (const std::string& name : names) {
    for (const auto& knot : clocks[name].knots()) {
      knots.push_back({texts.intern(name), knot, clocks[name].method()});
    }
  }
  write_records(folder.file("clocks"), knots);
}

clocksync::ClockModel read_clocks(const RecordFolder& folder, const StringTable& texts) {
  const MappedFile file(folder.file("clocks"));
  const auto records = file.as<KnotRecord>();
  clocksync::ClockModel clocks;
  std::vector<clocksync::ClockFit::Knot> knots;
  for (std::size_t i = 0; i < records.size(); ++i) {
    knots.push_back(records[i].knot);
    if (i + 1 == records.size() || records[i + 1].clock != records[i].clock) {
      clocks.set(texts[records[i].clock], {records[i].method, knots, std::nullopt});
      knots.clear();
    }
  }
  return clocks;
}

void write_texts(const StringTable& texts, const RecordFolder& folder) {
  RecordWriter out(folder.file("texts"));
  for (const auto& [id, text] : texts) {
    out.append(text.size());
    out.append(std::span<const char>(text));
  }
  out.close();
}

StringTable read_texts(const RecordFolder& folder) {
  const MappedFile file(folder.file("texts"));
  std::string_view rest(file.as<char>().data(), file.as<char>().size());
  StringTable texts;
  for (std::size_t size = 0; rest.size() >= sizeof size;) {
    std::memcpy(&size, rest.data(), sizeof size);
    const std::string_view text = rest.substr(sizeof size, size);
    texts.intern(text);
    rest.remove_prefix(sizeof size + text.size());
  }
  return texts;
}

/// `spans` follow one another without overlap.
std::span<const SpanRecord> spans_touching(std::span<const SpanRecord> spans,
                                           AlignedInterval within) {
  const auto first = std::partition_point(spans.begin(), spans.end(), [&](const SpanRecord& span) {
    return span.interval.end <= within.start;
  });
  const auto last = std::partition_point(
      first, spans.end(), [&](const SpanRecord& span) { return span.interval.start < within.end; });
  return {first, last};
}

}  // namespace

analysis::Analysis write_overlay(const Run& run, analysis::Options options,
                                 const RecordFolder& folder) {
  OperationSpool spool(folder);
  options.on_collective = [&](const analysis::CollectiveView& operation) { spool.add(operation); };
  options.visits_all_iterations = true;  // They are drawn, and would look unmatched.
  analysis::Analysis analysis = analysis::analyse(run, options);

  std::vector<RowRecord> rows;
  rows.reserve(analysis.result.rows.size());
  for (const analysis::Row& row : analysis.result.rows) {
    rows.push_back({row.rank, row.device.value_or(kUnknown), row.overlap_is_upper_bound});
  }
  StringTable texts;
  spool.finish(rows);
  // The extent, followed by the stretches that `Overlay::chosen` gives.
  const AlignedInterval extent = analysis.result.extent;
  analysis::Stretches stretches = write_spans(analysis.result, folder, rows, texts);
  if (options.iterations.is_everything()) {
    stretches = {{extent.start, extent.end + 1}};
  }
  stretches.insert(stretches.begin(), extent);
  write_clocks(run, analysis.clocks, folder, texts);
  std::vector<StringId> inferred_kernels;
  for (const std::string& name : analysis.result.parallelism.inferred_kernels) {
    inferred_kernels.push_back(texts.intern(name));
  }
  write_records(folder.file("inferred_kernels"), inferred_kernels);
  write_texts(texts, folder);
  write_records(folder.file("rows"), rows);
  write_records(folder.file("stretches"), stretches);
  return analysis;
}

Overlay::Overlay(const RecordFolder& folder)
    : stretches_(folder.file("stretches")),
      rows_(folder.file("rows")),
      iterations_(folder.file("iterations")),
      windows_(folder.file("windows")),
      path_(folder.file("path")),
      operations_(folder.file("operations")),
      members_(folder.file("members")),
      members_by_row_(folder.file("members_by_row")),
      inferred_kernels_(folder.file("inferred_kernels")),
      texts_(read_texts(folder)),
      clocks_(read_clocks(folder, texts_)) {}

std::vector<std::string> Overlay::inferred_kernels() const {
  std::vector<std::string> names;
  for (const StringId name : inferred_kernels_.as<StringId>()) {
    names.push_back(texts_[name]);
  }
  return names;
}

std::optional<analysis::RowIndex> Overlay::find_row(Rank rank, DeviceIndex device) const {
  const auto all = rows();
  auto row = std::partition_point(all.begin(), all.end(),
                                  [&](const RowRecord& other) { return other.rank < rank; });
  for (; row != all.end() && row->rank == rank; ++row) {
    if (row->device == device) {
      return row - all.begin();
    }
  }
  return std::nullopt;
}

std::span<const SpanRecord> Overlay::iterations(AlignedInterval within) const {
  return spans_touching(iterations_.as<SpanRecord>(), within);
}

std::span<const SpanRecord> Overlay::windows(analysis::RowIndex row, AlignedInterval within) const {
  const RowRecord& record = rows()[row];
  return spans_touching(windows_.as<SpanRecord>().subspan(record.first_window, record.windows),
                        within);
}

std::span<const SpanRecord> Overlay::critical_path(AlignedInterval within) const {
  return spans_touching(path_.as<SpanRecord>(), within);
}

std::span<const std::uint32_t> Overlay::members_from(analysis::RowIndex row,
                                                     AlignedTime start) const {
  const RowRecord& record = rows()[row];
  const auto all = members_.as<MemberRecord>();
  const auto own = members_by_row_.as<std::uint32_t>().subspan(record.first_member, record.members);
  const auto first = std::partition_point(
      own.begin(), own.end(), [&](std::uint32_t i) { return all[i].interval.start < start; });
  return {first, own.end()};
}

std::vector<const MemberRecord*> Overlay::members(analysis::RowIndex row,
                                                  AlignedInterval within) const {
  const AlignedTime earliest = std::max(within.start, extent().start);
  std::vector<const MemberRecord*> found;
  for (const std::uint32_t index : members_from(row, earliest - rows()[row].longest_member_ns)) {
    const MemberRecord& member = members_.as<MemberRecord>()[index];
    if (member.interval.start >= within.end) {
      break;
    }
    if (touches(member.interval, within)) {
      found.push_back(&member);
    }
  }
  return found;
}

std::vector<const MemberRecord*> Overlay::members_in_kernel(analysis::RowIndex row, StreamId stream,
                                                            AlignedTime start) const {
  std::vector<const MemberRecord*> found;
  for (const std::uint32_t index : members_from(row, start)) {
    const MemberRecord& member = members_.as<MemberRecord>()[index];
    if (member.interval.start != start) {
      break;
    }
    if (member.lane == stream && !member.is_on_host) {
      found.push_back(&member);
    }
  }
  return found;
}

std::span<const MemberRecord> Overlay::members_of(const OperationRecord& operation) const {
  return members_.as<MemberRecord>().subspan(operation.first_member, operation.members);
}

Function Overlay::function_of(const MemberRecord& member) const {
  const OperationRecord& operation = operations()[member.operation];
  if (operation.sender.value == kUnknown) {
    return operation.function;
  }
  // A rank can send to itself. The sender is then the first of its two members.
  const bool sends =
      rows()[member.row].rank == operation.sender && &member == members_of(operation).data();
  return sends ? Function::kSend : Function::kRecv;
}

}  // namespace dprof::report
