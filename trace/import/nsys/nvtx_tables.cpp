// NVTX ranges and marks, and the collective arguments that NCCL attaches to its own.
#include <cstring>

#include "trace/chunk.h"
#include "trace/import/json_object.h"
#include "trace/import/nsys/export_file.h"
#include "trace/import/ranks.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::import::nsys {
namespace {

constexpr std::int64_t kDomainCreated = 75;

std::optional<RangeKind> range_kind_of(std::int64_t event_type) {
  switch (event_type) {
    case 34:
      return RangeKind::kNvtxMark;
    case 59:
    case 70:  // The second of each pair comes from an NVTXT file.
      return RangeKind::kNvtx;
    case 60:
    case 71:
      return RangeKind::kNvtxStartEnd;
    default:
      return std::nullopt;
  }
}

/// A range's typed payload, by the names of its integer fields.
using Payload = std::map<std::string, std::int64_t, std::less<>>;

std::optional<std::int64_t> payload_field(const Payload& payload, std::string_view name) {
  const auto found = payload.find(name);
  return found == payload.end() ? std::nullopt : std::optional(found->second);
}

template <class Integer>
std::optional<std::int64_t> integer_at(std::string_view bytes, std::uint64_t offset) {
  Integer value = 0;
  if (offset > bytes.size() || bytes.size() - offset < sizeof value) {
    return std::nullopt;
  }
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

class PayloadDecoder {
 public:
  explicit PayloadDecoder(ExportFile& file) {
    file.for_each("NVTX_PAYLOAD_SCHEMA_ENTRIES", "domainId schemaId name type offset",
                  [&](const TableRow& row) {
                    schemas_[{row.integer(0), row.integer(1)}][std::string(row.bytes(2))] = {
                        row.integer(3), static_cast<std::uint64_t>(row.integer(4))};
                  });
  }

  /// A blob has four 64-bit words (domain, schema and two sizes) and then the caller's struct.
  Payload from_blob(std::string_view blob) const {
    constexpr std::size_t kHeaderBytes = 32;
    Payload payload;
    const auto schema = schemas_.find({integer_at<std::int64_t>(blob, 0).value_or(0),
                                       integer_at<std::int64_t>(blob, 8).value_or(0)});
    if (blob.size() < kHeaderBytes || schema == schemas_.end()) {
      return payload;
    }
    blob.remove_prefix(kHeaderBytes);
    for (const auto& [name, field] : schema->second) {
      const bool is_wide = field.type == kUint64 || field.type == kSize;
      const auto value = is_wide ? integer_at<std::int64_t>(blob, field.offset)
                                 : integer_at<std::int32_t>(blob, field.offset);
      if (value && (is_wide || field.type == kInt)) {
        payload[name] = *value;
      }
    }
    return payload;
  }

  /// For an export that spells the payload out.
  static Payload from_json(std::string_view text) {
    Payload payload;
    const JsonObject object(text);
    for (const char* name : {"Message size [bytes]", "Peer rank", "Root", "No. of ranks", "Rank"}) {
      if (const auto value = object.number(name)) {
        payload[name] = *value;
      }
    }
    if (const std::string_view id = object.raw("NCCL communicator ID"); !id.empty()) {
      payload["NCCL communicator ID"] = static_cast<std::int64_t>(string_id(id).value);
    }
    return payload;
  }

 private:
  // NVTX's numbers for the types that NCCL uses.
  static constexpr std::int64_t kInt = 5;
  static constexpr std::int64_t kUint64 = 18;
  static constexpr std::int64_t kSize = 22;

  struct Field {
    std::int64_t type = 0;
    std::uint64_t offset = 0;
  };
  std::map<std::pair<std::int64_t, std::int64_t>, std::map<std::string, Field>> schemas_;
};

void note_communicator(CommunicatorId id, const Payload& payload, Batch& facts) {
  auto row = std::find_if(facts.communicators.begin(), facts.communicators.end(),
                          [&](const Communicator& known) { return known.id == id; });
  if (row == facts.communicators.end()) {
    row = facts.communicators.insert(row, {.id = id});
  }
  const auto size = as_rank(payload_field(payload, "No. of ranks"));
  const auto position = as_rank(payload_field(payload, "Rank"));
  if (!size || !position) {
    return;
  }
  const Communicator made{
      .id = id,
      .size = *size,
      .position = *position,
      .device = as_rank(payload_field(payload, "CUDA device")).value_or(kUnknown)};
  if (row->position == kUnknown) {
    *row = made;
  } else if (std::none_of(row, facts.communicators.end(), [&](const Communicator& known) {
               return known.id == id && known.position == made.position;
             })) {
    facts.communicators.push_back(made);
  }
}

/// For a range whose name starts with "nccl", be it NCCL's or PyTorch's.
void note_nccl_range(std::string_view name, const Range& range, const Payload& payload,
                     ProcessWriter& writer) {
  const LocalInterval interval{range.start, range.end};
  if (const auto labelled = request_from_label(name, interval, range.thread)) {
    writer.add(*labelled);
    return;
  }
  Request request{.interval = interval, .thread = range.thread, .source = RequestSource::kLibrary};
  Operation& operation = request.operation;
  if (const auto id = payload_field(payload, "NCCL communicator ID")) {
    operation.communicator = {static_cast<std::uint64_t>(*id)};
    note_communicator(operation.communicator, payload, writer.facts());
  }
  operation.function = function_named(name);
  operation.bytes = payload_field(payload, "Message size [bytes]").value_or(kUnknown);
  operation.peer = as_rank(payload_field(payload, "Root")).value_or(kUnknown);
  operation.peer = as_rank(payload_field(payload, "Peer rank")).value_or(operation.peer);
  if (name == "ncclGroupEnd") {
    request.source = RequestSource::kGroupEnd;
    writer.add(request);
  } else if (operation.function != Function::kUnknown && name != "ncclBcast") {
    // ncclBcast only calls ncclBroadcast, which has a range of its own.
    writer.add(request);
  }
}

}  // namespace

void read_nvtx_tables(ExportFile& file) {
  constexpr std::string_view kColumns =
      "start end eventType globalTid domainId textId text binaryData jsonText jsonTextId";
  const auto text_in = [&](const TableRow& row) {
    const auto id = row.optional_integer(5);
    return id ? file.text(*id) : valid_utf8(row.bytes(6).substr(0, kMaxStringBytes));
  };

  std::map<std::pair<std::int64_t, std::int64_t>, std::string> domains;
  LocalTime latest = LocalTime::min();
  file.for_each("NVTX_EVENTS", kColumns, [&](const TableRow& row) {
    latest.ns = std::max({latest.ns, row.integer(0), row.optional_integer(1).value_or(latest.ns)});
    if (row.integer(2) == kDomainCreated) {
      domains.try_emplace({GlobalId{row.integer(3)}.pid(), row.integer(4)}, text_in(row));
    }
  });

  const PayloadDecoder decoder(file);
  file.for_each("NVTX_EVENTS", kColumns, [&](const TableRow& row) {
    const auto kind = range_kind_of(row.integer(2));
    if (!kind) {
      return;
    }
    const GlobalId thread{row.integer(3)};
    TracedProcess& process = file.process(thread);
    process.uses_nvtx = true;
    const std::string name = text_in(row);
    const auto domain = domains.find({thread.pid(), row.integer(4)});
    // A range that was still open ends with the recording, as it does in nsys's own reports.
    const LocalTime start{row.integer(0)};
    const LocalTime open_end = *kind == RangeKind::kNvtxMark ? start : latest;
    const Range range{
        .start = start,
        .end = {row.optional_integer(1).value_or(open_end.ns)},
        .name = process.writer.intern(name),
        .domain = process.writer.intern(domain == domains.end() ? "" : domain->second),
        .thread = thread.thread(),
        .kind = *kind};
    if (name.starts_with("nccl") && *kind == RangeKind::kNvtx) {
      const auto json_id = row.optional_integer(9);
      const Payload payload =
          !row.bytes(7).empty()
              ? decoder.from_blob(row.bytes(7))
              : PayloadDecoder::from_json(json_id ? file.text(*json_id) : row.bytes(8));
      note_nccl_range(name, range, payload, process.writer);
    }
    process.writer.add(range);
  });
}

}  // namespace dprof::import::nsys
