#include "collector/stream/nccl_group.h"

#include "collector/ring/reader.h"

namespace dprof::collector {
namespace {

/// In the order of ring::NcclFunction.
constexpr std::array<Function, ring::kNcclFunctionNames.size()> kNcclFunctions = {
    Function::kAllReduce, Function::kAllGather, Function::kReduceScatter, Function::kBroadcast,
    Function::kReduce,    Function::kAllToAll,  Function::kGather,        Function::kScatter,
    Function::kSend,      Function::kRecv,      Function::kUnknown};

/// NCCL 2.28 has no name for this one type.
std::string_view datatype_name(const ring::NcclWord& word) {
  const std::string_view name = ring::text_of(word);
  return name == "Unknown" ? "ncclUint8" : name;
}

/// The first number in a type's name is its width in bits, as in ncclFloat8e4m3.
std::int64_t bytes_of(std::uint64_t count, std::string_view datatype) {
  const std::string_view digits =
      datatype.substr(std::min(datatype.find_first_of("0123456789"), datatype.size()));
  for (const auto& [bits, bytes] : {std::pair{"8", 1}, {"16", 2}, {"32", 4}, {"64", 8}}) {
    if (digits.starts_with(bits)) {
      return static_cast<std::int64_t>(count * bytes);
    }
  }
  return kUnknown;
}

bool has_root(Function function) {
  return function == Function::kBroadcast || function == Function::kReduce ||
         function == Function::kGather || function == Function::kScatter;
}

}  // namespace

NcclCall::NcclCall(const ring::NcclCallRecord& record, CommunicatorId communicator, ThreadId thread)
    : row{.time = {record.time},
          .id = record.call,
          .communicator = communicator,
          .sequence = record.sequence,
          .ordinal = record.ordinal,
          .bytes = bytes_of(record.count, datatype_name(record.datatype)),
          .thread = thread,
          .function = kNcclFunctions[static_cast<std::size_t>(
              std::min(record.function, ring::NcclFunction::kOther))]},
      datatype(record.datatype) {
  row.peer = has_root(row.function) ? record.root : kUnknown;
}

Operation NcclCall::with_texts(Batch& batch) const {
  Operation operation = row;
  operation.datatype = batch.strings.intern(datatype_name(datatype));
  operation.algorithm = batch.strings.intern(ring::text_of(algorithm));
  operation.protocol = batch.strings.intern(ring::text_of(protocol));
  return operation;
}

std::optional<std::size_t> NcclGroup::launch_of(const NcclCall& call, bool guess) const {
  if (call.plan) {
    return *call.plan < launches.size() ? call.plan : std::nullopt;
  }
  if ((guess || unannounced) && !launches.empty()) {
    return launches.size() - 1;
  }
  return std::nullopt;
}

}  // namespace dprof::collector
