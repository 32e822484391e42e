#include "report/timeline/details.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/match/groups.h"
#include "trace/frames.h"
#include "trace/names.h"
#include "trace/origin.h"

namespace dprof::report {
namespace {

class DetailList {
 public:
  explicit DetailList(const StringTable* strings) : strings_(strings) {}

  void number(std::string_view key, std::int64_t value) {
    if (value != kUnknown) {
      details_.push_back({key, value});
    }
  }

  void rate(std::string_view key, double value) {
    if (value > 0) {
      details_.push_back({key, value});
    }
  }

  void text(std::string_view key, std::string_view value) {
    if (!value.empty()) {
      details_.push_back({key, std::string(value)});
    }
  }

  void operator()(std::monostate /*none*/) {}

  void operator()(const Kernel* kernel) {
    text("kernel", (*strings_)[kernel->name]);
    origin(kernel->origin);
    if (kernel->block_x != 0) {
      text("grid", fmt::format("{}×{}×{}", kernel->grid_x, kernel->grid_y, kernel->grid_z));
      text("block", fmt::format("{}×{}×{}", kernel->block_x, kernel->block_y, kernel->block_z));
      number("registers", kernel->registers);
      number("shared_bytes",
             std::int64_t{kernel->static_shared_bytes} + kernel->dynamic_shared_bytes);
    }
    text("launched_by", kernel->graph_node != 0 ? "CUDA graph" : "");
  }

  void operator()(const MemoryOp* copy) {
    origin(copy->origin);
    moved(copy->bytes, copy->end - copy->start);
    text("source", copy->source == MemoryKind::kUnknown ? "" : to_string(copy->source));
    text("destination",
         copy->destination == MemoryKind::kUnknown ? "" : to_string(copy->destination));
  }

  void operator()(const CudaCall* call) { text("stack", (*strings_)[call->stack]); }

  void operator()(const Range* range) {
    text("domain", (*strings_)[range->domain]);
    if (range->kind == RangeKind::kPythonFunction) {
      const Frame frame = Frame::read_imported((*strings_)[range->name]);
      text("user_function", frame.is_users() ? frame.text() : "");
    }
  }

  void operator()(const SampledLine* line) {
    text("line", line->lasting_line);
    text("thread_state", to_string(line->sample->activity));
    text("stack", (*strings_)[line->sample->stack]);
  }

  void operator()(const StackSample* sample) { text("stack", (*strings_)[sample->stack]); }

  void operator()(const NetworkTransfer* transfer) {
    moved(transfer->bytes, transfer->end - transfer->start);
    number("peer_in_communicator", transfer->peer);
    number("channel", transfer->channel);
    number("gpu_wait_ns", transfer->gpu_wait_ns);
    number("peer_wait_ns", transfer->peer_wait_ns);
    number("wire_ns", transfer->wire_ns);
  }

  void operator()(const SpanRecord* span) {
    number("iteration", span->iteration);
    number("rank", span->rank.value);
    number("device", span->device);
  }

  void operation(const MemberRecord& member, const Overlay& overlay, const Process& process) {
    const OperationRecord& record = overlay.operations()[member.operation];
    const Function function = overlay.function_of(member);
    text("function", to_string(function));
    number("to_rank", function == Function::kSend ? record.receiver.value : kUnknown);
    number("from_rank", function == Function::kRecv ? record.sender.value : kUnknown);
    text("communicator", communicator_name(record.communicator, process));
    number("sequence", record.sequence);
    number("ranks", record.calls);
    number("bytes", record.bytes);
    rate("bus_bandwidth_gbps", record.bus_bandwidth_gbps);
  }

  std::vector<SliceDetail> take() { return std::move(details_); }

 private:
  void origin(StringId id) {
    if (id == StringId{}) {
      return;
    }
    const Origin known = Origin::read((*strings_)[id]);
    text("module", known.module);
    text("operator", known.operator_name);
    text("shapes", known.shapes);
    text("pass", known.is_backward ? "backward" : "");
    text("operator_taken_from", known.is_inferred ? "the same launch in an earlier step" : "");
  }

  void moved(std::int64_t bytes, Nanos duration_ns) {
    number("bytes", bytes);
    if (duration_ns > 0) {
      rate("bandwidth_gbps", static_cast<double>(bytes) / static_cast<double>(duration_ns));
    }
  }

  /// One that has no name goes by its library and its id, as in the report.
  static std::string communicator_name(CommunicatorId id, const Process& process) {
    const auto& known = process.facts.communicators;
    const auto found = std::ranges::find(known, id, &Communicator::id);
    if (found == known.end()) {
      return "";
    }
    if (found->name != StringId{}) {
      return process.facts.strings[found->name];
    }
    return fmt::format("{} {}", to_string(found->library), analysis::short_id(id));
  }

  const StringTable* strings_;
  std::vector<SliceDetail> details_;
};

}  // namespace

std::vector<SliceDetail> details_of(const Slice& slice, const Overlay& overlay) {
  DetailList list(slice.strings);
  if (!slice.members.empty()) {
    const MemberRecord& member = *slice.members.front();
    list.number("wait_ns", member.transfer_start - slice.interval.start);
    list.number("transfer_ns", slice.interval.end - member.transfer_start);
    list.operation(member, overlay, *slice.process);
    if (slice.members.size() > 1) {
      list.number("operations_in_kernel", static_cast<std::int64_t>(slice.members.size()));
    }
  }
  std::visit(list, slice.source);
  return list.take();
}

std::vector<SliceDetail> details_of(const MemberRecord& member, const Slice& slice,
                                    const Overlay& overlay) {
  DetailList list(slice.strings);
  list.operation(member, overlay, *slice.process);
  return list.take();
}

}  // namespace dprof::report
