// NVTX ranges and marks.
#include <fmt/format.h>

#include "trace/import/as_name.h"
#include "trace/import/nsys/export_file.h"
#include "trace/import/nsys/nccl_ranges.h"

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

}  // namespace

void read_nvtx_tables(ExportFile& file) {
  constexpr std::string_view kColumns =
      "start end eventType globalTid domainId textId text binaryData jsonText jsonTextId";
  const auto text_in = [&](const TableRow& row) {
    const auto id = row.optional_integer(5);
    return id ? file.text(*id) : as_name(row.bytes(6));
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
  std::map<std::int64_t, NcclRanges> nccl_ranges;  // By pid.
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
    const std::string_view domain_name =
        domain == domains.end() ? std::string_view() : domain->second;
    // A range that was still open ends with the recording, as it does in nsys's own reports.
    const LocalTime start{row.integer(0)};
    const LocalTime open_end = *kind == RangeKind::kNvtxMark ? start : latest;
    const Range range{.start = start,
                      .end = {row.optional_integer(1).value_or(open_end.ns)},
                      .name = process.writer.intern(name),
                      .domain = process.writer.intern(domain_name),
                      .thread = thread.thread(),
                      .kind = *kind};
    if (NcclRanges::concern(name, domain_name)) {
      const auto json_id = row.optional_integer(9);
      const std::string json = json_id ? file.text(*json_id) : std::string(row.bytes(8));
      nccl_ranges[thread.pid()].add(name, range, decoder.decode(row.bytes(7), json),
                                    process.writer);
    }
    process.writer.add(range);
  });

  std::int64_t unsized_calls = 0;
  for (auto& [pid, ranges] : nccl_ranges) {
    unsized_calls += ranges.finish(file.processes().at(pid).writer);
  }
  if (unsized_calls > 0) {
    file.processes()
        .at(nccl_ranges.begin()->first)
        .writer.facts()
        .add_quality(
            "nccl_calls_unsized", unsized_calls,
            fmt::format(
                "{}: {} NCCL call(s) have no size or communicator; export it with "
                "--include-blobs true --include-json true, or else record it without -t nccl",
                file.file_name(), unsized_calls));
  }
}

}  // namespace dprof::import::nsys
