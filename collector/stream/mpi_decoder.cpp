#include "collector/stream/mpi_decoder.h"

#include "collector/ring/mpi_records.h"

namespace dprof::collector {
namespace {

static_assert(static_cast<int>(ring::MpiFunction::kAllReduce) ==
              static_cast<int>(Function::kAllReduce));
static_assert(static_cast<int>(ring::MpiFunction::kRecv) == static_cast<int>(Function::kRecv));

Operation mpi_operation(const ring::MpiOperationRecord& record, ThreadId thread) {
  const bool is_known = record.function <= ring::MpiFunction::kRecv;
  return {.time = {record.time},
          .id = record.id,
          .communicator = {record.communicator},
          .sequence = record.sequence,
          .ordinal = record.ordinal,
          .bytes = record.bytes,
          .correlation = record.call,
          .thread = thread,
          .peer = record.peer,
          .tag = record.tag,
          .function = is_known ? static_cast<Function>(record.function) : Function::kUnknown,
          .library = record.is_gloo ? Library::kGloo : Library::kMpi,
          .uneven = record.uneven};
}

void add_mpi_members(const ring::Record& record, Batch& batch) {
  const auto fixed = record.as<ring::MpiMembersRecord>();
  const std::string_view ranks = record.tail<ring::MpiMembersRecord>();
  for (std::size_t index = 0; index < ranks.size() / sizeof(std::int32_t); ++index) {
    Member member{
        {fixed.communicator}, static_cast<std::int32_t>(fixed.first_position + index), {}};
    std::memcpy(&member.rank.value, &ranks[index * sizeof(std::int32_t)], sizeof(std::int32_t));
    if (member.rank.value >= 0) {
      batch.members.push_back(member);
    }
  }
}

}  // namespace

void MpiDecoder::decode(const ring::Record& record, Batch& batch) {
  switch (record.type) {
    case ring::MpiEnterRecord::kType: {
      OpenCall& call = open_calls_[record.thread];
      call.start = {record.as<ring::MpiEnterRecord>().time};
      call.name = record.tail<ring::MpiEnterRecord>();
      break;
    }
    case ring::MpiCallRecord::kType: {
      const auto call = record.as<ring::MpiCallRecord>();
      const StringId name = batch.strings.intern(record.tail<ring::MpiCallRecord>());
      batch.mpi_calls.push_back({{call.start}, {call.end}, name, record.thread, call.id});
      open_calls_[record.thread].name.clear();
      break;
    }
    case ring::MpiOperationRecord::kType:
      batch.operations.push_back(
          mpi_operation(record.as<ring::MpiOperationRecord>(), record.thread));
      break;
    case ring::MpiCompletionRecord::kType: {
      const auto done = record.as<ring::MpiCompletionRecord>();
      batch.completions.push_back(
          {{done.time}, done.operation, done.call, done.sequence, done.bytes, done.peer, done.tag});
      ambiguous_receives_ += done.is_ambiguous ? 1 : 0;
      break;
    }
    case ring::MpiCommunicatorRecord::kType: {
      const auto made = record.as<ring::MpiCommunicatorRecord>();
      const StringId name = batch.strings.intern(record.tail<ring::MpiCommunicatorRecord>());
      batch.communicators.push_back({{made.id},
                                     name,
                                     made.size,
                                     made.position,
                                     kUnknown,
                                     made.is_gloo ? Library::kGloo : Library::kMpi});
      break;
    }
    case ring::MpiMembersRecord::kType:
      add_mpi_members(record, batch);
      break;
    default:
      break;
  }
}

void MpiDecoder::list_open(LocalTime now, Batch& batch) {
  // Here rather than for each one, since facts are never evicted.
  if (ambiguous_receives_ > 0) {
    batch.add_quality("mpi_ambiguous_receives", std::exchange(ambiguous_receives_, 0));
  }
  std::erase_if(open_calls_, [](const auto& entry) { return entry.second.name.empty(); });
  for (const auto& [thread, call] : open_calls_) {
    if (call.start <= now) {
      batch.open_ranges.push_back({now, now - call.start, batch.strings.intern(call.name), thread});
    }
  }
}

}  // namespace dprof::collector
