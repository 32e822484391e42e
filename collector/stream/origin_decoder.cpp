#include "collector/stream/origin_decoder.h"

#include <fmt/format.h>

#include "collector/ring/cuda_records.h"
#include "collector/ring/nccl_records.h"
#include "collector/ring/origin_records.h"
#include "collector/ring/process_records.h"
#include "trace/names.h"

namespace dprof::collector {
namespace {

constexpr Nanos kLaunchesLastNs = 60 * kSecond;
constexpr std::size_t kMostRememberedLaunches = 1 << 15;
constexpr std::size_t kMostNodes = 1 << 21;
/// Only a thread whose scopes are never closed has more.
constexpr std::size_t kMostOpenScopes = 1024;
/// Keeps the ids of NVTX ranges apart from addresses.
constexpr std::uint64_t kRangeScopeBit = std::uint64_t{1} << 63;

std::array<std::string_view, 3> three_texts(std::string_view tail) {
  std::array<std::string_view, 3> texts;
  for (std::string_view& text : texts) {
    text = tail.substr(0, tail.find('\0'));
    tail.remove_prefix(std::min(text.size() + 1, tail.size()));
  }
  return texts;
}

}  // namespace

void OriginDecoder::mark(const Batch& batch) {
  first_call_ = batch.cuda_calls.size();
  first_kernel_ = batch.kernels.size();
  first_memory_op_ = batch.memory_ops.size();
}

void OriginDecoder::open(ThreadId thread, std::int64_t time, std::uint64_t id, Scope scope) {
  if (open_[thread].size() >= kMostOpenScopes) {
    close(thread, time, open_[thread].front());
  }
  open_[thread].push_back(id);
  events_.push_back({time, Action::kOpen, thread, id, 0, std::move(scope)});
}

void OriginDecoder::close(ThreadId thread, std::int64_t time, std::uint64_t id) {
  if (id == ring::ScopeClosedRecord::kAll) {
    events_.push_back({time, Action::kClose, thread, id});
  } else if (is_in_scope(thread)) {
    std::vector<std::uint64_t>& ids = open_[thread];
    if (const auto found = std::find(ids.rbegin(), ids.rend(), id); found != ids.rend()) {
      ids.erase(std::next(found).base(), ids.end());
      events_.push_back({time, Action::kClose, thread, id});
    }
    if (ids.empty()) {
      open_.erase(thread);
    }
  }
}

void OriginDecoder::decode(const ring::Record& record, Batch& batch) {
  if (record.type == ring::ScopeOpenedRecord::kType) {
    const auto opened = record.as<ring::ScopeOpenedRecord>();
    const auto [module, name, shapes] = three_texts(record.tail<ring::ScopeOpenedRecord>());
    open(record.thread, opened.time, opened.id,
         {std::string(module), std::string(name), std::string(shapes), opened.sequence});
  } else if (record.type == ring::ScopeClosedRecord::kType) {
    const auto closed = record.as<ring::ScopeClosedRecord>();
    close(record.thread, closed.time, closed.id);
  } else if (record.type == ring::PhaseRecord::kType) {
    const auto phase = record.as<ring::PhaseRecord>();
    const auto [name, model, shapes] = three_texts(record.tail<ring::PhaseRecord>());
    repeated_.begin_phase({phase.time}, fmt::format("{} {}", name, model),
                          model.empty() ? std::nullopt : std::optional(shapes));
    if (!model.empty()) {
      batch.model_inputs.push_back({{phase.time},
                                    batch.strings.intern(model),
                                    batch.strings.intern(shapes),
                                    phase.evaluating});
    }
  } else if (record.type == ring::MemoryPeakRecord::kType) {
    const auto peak = record.as<ring::MemoryPeakRecord>();
    events_.push_back({peak.time, Action::kReachPeak, record.thread,
                       static_cast<std::uint64_t>(peak.device),
                       static_cast<std::uint64_t>(peak.bytes)});
  } else if (record.type == ring::MemoryReadingRecord::kType) {
    add_reading(record, batch);
  }
}

void OriginDecoder::add_reading(const ring::Record& record, Batch& batch) {
  const auto memory = record.as<ring::MemoryReadingRecord>();
  const auto [phase, holders, stack] = three_texts(record.tail<ring::MemoryReadingRecord>());
  events_.push_back(
      {memory.time, Action::kReadMemory, record.thread, batch.memory_readings.size()});
  batch.memory_readings.push_back({.time = {memory.time},
                                   .allocated_bytes = memory.allocated_bytes,
                                   .reserved_bytes = memory.reserved_bytes,
                                   .peak_bytes = memory.peak_bytes,
                                   .highest_bytes = memory.highest_bytes,
                                   .capacity_bytes = memory.capacity_bytes,
                                   .requested_bytes = memory.requested_bytes,
                                   .phase = batch.strings.intern(phase),
                                   .stack = batch.strings.intern(stack),
                                   .holders = batch.strings.intern(holders),
                                   .device = static_cast<DeviceIndex>(memory.device)});
}

void OriginDecoder::place_reading(ThreadId thread, MemoryReading& reading, StringTable& strings) {
  const auto [bytes, origin] = std::exchange(peaks_[reading.device], {});
  if (reading.requested_bytes != kUnknown) {
    reading.origin = strings.intern(tracker_.current(thread).text());
  } else if (std::cmp_equal(bytes, reading.peak_bytes)) {  // Or the peak's own record was lost.
    reading.origin = strings.intern(origin);
  }
}

void OriginDecoder::observe(const ring::Record& record) {
  switch (record.type) {
    case ring::CallRecord::kType:
      if (is_in_scope(record.thread)) {
        const auto call = record.as<ring::CallRecord>();
        events_.push_back(
            {call.end, Action::kLaunch, record.thread, call.correlation, call.function});
      }
      return;
    case ring::CallNameRecord::kType:
      if (starts_gpu_work(cuda_call_kind(record.tail<ring::CallNameRecord>()))) {
        launching_functions_.insert(record.as<ring::CallNameRecord>().function);
      }
      return;
    case ring::NvtxBeginRecord::kType: {
      const auto range = record.as<ring::NvtxBeginRecord>();
      const std::string_view texts = record.tail<ring::NvtxBeginRecord>();
      std::optional<Scope> scope =
          scope_of_range(texts.substr(std::min<std::size_t>(range.domain_bytes, texts.size())));
      if (scope && range.shape == ring::NvtxShape::kPushed) {
        open(record.thread, range.time, kRangeScopeBit | range.id, std::move(*scope));
      }
      return;
    }
    case ring::NvtxPopRecord::kType: {
      const auto pop = record.as<ring::NvtxPopRecord>();
      return close(record.thread, pop.time, kRangeScopeBit | pop.id);
    }
    case ring::RangeRecord::kType:
      if (const auto texts = three_texts(record.tail<ring::RangeRecord>()); texts[1] == "pytorch") {
        repeated_.begin_phase({record.as<ring::RangeRecord>().end},
                              fmt::format("after {}", texts[0]), std::nullopt);
      }
      return;
    case ring::GraphRecord::kType:
      return observe_graph(record);
    default:
      return;
  }
}

void OriginDecoder::observe_graph(const ring::Record& record) {
  const auto step = record.as<ring::GraphRecord>();
  // A node that is destroyed keeps its origin, since its last kernels may have yet to be told.
  if (step.step == ring::GraphStep::kNodeVoid && step.value == 1) {
    events_.push_back({step.time, Action::kCreateNode, record.thread, step.subject});
  } else if (step.step == ring::GraphStep::kNodeCloned) {
    events_.push_back({step.time, Action::kCloneNode, record.thread, step.subject, step.value});
  }
}

void OriginDecoder::set_node(std::uint64_t node, StringId origin) {
  if (origin == StringId{}) {
    nodes_.erase(node);
    return;
  }
  // A job may build graphs without end.
  if (nodes_.size() >= kMostNodes) {
    nodes_.clear();
  }
  nodes_[node] = origin;
}

void OriginDecoder::apply(Event& event, Batch& batch) {
  switch (event.action) {
    case Action::kOpen:
      return tracker_.open(event.thread, event.id, std::move(event.scope));
    case Action::kClose:
      return event.id == ring::ScopeClosedRecord::kAll ? tracker_.close_all()
                                                       : tracker_.close(event.thread, event.id);
    case Action::kLaunch:
      if (launching_functions_.contains(event.other)) {
        launches_[0][static_cast<std::uint32_t>(event.id)] = tracker_.launch(event.thread).text();
      }
      return;
    case Action::kCreateNode:
      return set_node(event.id, node_origins_.intern(tracker_.launch(event.thread).text()));
    case Action::kReachPeak:
      peaks_[event.id] = {event.other, tracker_.current(event.thread).text()};
      return;
    case Action::kReadMemory:
      return place_reading(event.thread, batch.memory_readings[event.id], batch.strings);
    case Action::kCloneNode: {
      const auto original = nodes_.find(event.other);
      return set_node(event.id, original != nodes_.end() ? original->second : StringId{});
    }
  }
}

void OriginDecoder::settle(LocalTime /*cut*/, Batch& batch) {
  const LocalTime now{ring::now_ns()};
  if (launches_[0].size() > kMostRememberedLaunches ||
      now - launches_turned_at_ > kLaunchesLastNs) {
    launches_[1] = std::exchange(launches_[0], {});
    launches_turned_at_ = now;
  }
  std::ranges::stable_sort(events_, {}, &Event::time);
  for (Event& event : events_) {
    apply(event, batch);
  }
  events_.clear();
  std::erase_if(open_, [this](const auto& thread) { return !tracker_.is_in_scope(thread.first); });
}

const std::string* OriginDecoder::own_origin(Correlation correlation,
                                             std::uint64_t graph_node) const {
  if (const auto node = graph_node != 0 ? nodes_.find(graph_node) : nodes_.end();
      node != nodes_.end()) {
    return &node_origins_[node->second];
  }
  for (const auto& launches : launches_) {
    if (const auto found = launches.find(static_cast<std::uint32_t>(correlation));
        found != launches.end()) {
      return &found->second;
    }
  }
  return nullptr;
}

template <class Row>
void OriginDecoder::annotate_rows(std::span<Row> rows, StringTable& strings) {
  std::vector<Row*> in_order;
  in_order.reserve(rows.size());
  for (Row& row : rows) {
    in_order.push_back(&row);
  }
  if (!std::ranges::is_sorted(rows, {}, &Row::correlation)) {
    std::ranges::stable_sort(in_order, {}, &Row::correlation);
  }
  for (Row* row : in_order) {
    const std::string* own = own_origin(row->correlation, row->graph_node);
    const StringId repeated =
        row->graph_node == 0 ? repeated_.follow(*row, own, strings) : StringId{};
    row->origin = own != nullptr ? strings.intern(*own) : repeated;
  }
}

void OriginDecoder::annotate(Batch& batch) {
  repeated_.place_calls(std::span(batch.cuda_calls).subspan(first_call_));
  if (repeated_.has_phases() || !nodes_.empty() || !launches_[0].empty() || !launches_[1].empty()) {
    annotate_rows(std::span(batch.kernels).subspan(first_kernel_), batch.strings);
    annotate_rows(std::span(batch.memory_ops).subspan(first_memory_op_), batch.strings);
  }
}

}  // namespace dprof::collector
