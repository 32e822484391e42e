#include "trace/import/process_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "trace/chunk.h"
#include "trace/communication_kernels.h"
#include "trace/names.h"

namespace dprof::import {
namespace {

/// Bounds a batch whose names never repeat.
constexpr std::size_t kMaxBatchTextBytes = std::size_t{16} << 20;
/// Records stamped with another clock lie some 1e14 ns from their neighbours. This is 14 hours.
constexpr Nanos kFarthestNeighbourNs = 50'000 * kSecond;
/// Fewer events than this may well be mostly strays, so they do not move the middle.
constexpr std::size_t kFewestForMiddle = 16;
/// Leaves room to add a base time and to subtract any two times. It falls in the year 2096.
constexpr Nanos kLatestTimeNs = 4'000'000'000 * kSecond;

bool is_representable(LocalTime time) {
  return time.ns > -kLatestTimeNs && time.ns < kLatestTimeNs;
}

/// Whether the call is the kind that makes such a record, rather than a query.
bool makes(CudaCallKind call, SyncKind sync) {
  return sync == SyncKind::kEventSync    ? call == CudaCallKind::kEventSync
         : sync == SyncKind::kStreamSync ? call != CudaCallKind::kOther
                                         : true;
}

}  // namespace

ProcessWriter::ProcessWriter(RunBuilder& builder, ProcessId process, std::string file)
    : builder_(builder), process_(process), file_(std::move(file)) {}

ProcessWriter::Name ProcessWriter::learn(NameUse use, const DecodedString& decoded) {
  const std::string text = use == NameUse::kKernel ? demangle(decoded.text) : decoded.text;
  batch_text_bytes_ += text.size();
  return {.id = intern(text),
          .call_kind = use == NameUse::kCall ? cuda_call_kind(text) : CudaCallKind::kOther,
          .communicates = use == NameUse::kKernel && is_communication_kernel(text),
          .repaired = decoded.repaired};
}

template <class Row>
void ProcessWriter::push(std::vector<Row>& rows, const Row& row) {
  if (!is_representable(start_of(row)) || !is_representable(end_of(row)) ||
      end_of(row) < start_of(row)) {
    count_untimed();
    return;
  }
  rows.push_back(row);
  if (++batch_events_ >= kMaxChunkRows || batch_text_bytes_ > kMaxBatchTextBytes) {
    flush();
  }
}

void ProcessWriter::add(Kernel kernel, const Name& name, std::optional<Operation> described) {
  kernel.name = name.id;
  if (!name.communicates) {
    push(batch_.kernels, kernel);
  } else if (is_representable(kernel.start) && is_representable(kernel.end)) {
    const std::string& text = facts_.strings[facts_.strings.intern(batch_.strings[name.id])];
    facts_.strings.intern(batch_.strings[kernel.origin]);
    held_kernels_.push_back({kernel, function_of_kernel(text), described});
  } else {
    count_untimed();
  }
}

void ProcessWriter::add(const MemoryOp& operation) {
  memory_op_correlations_.push_back(operation.correlation);
  push(batch_.memory_ops, operation);
}

void ProcessWriter::add(const MemoryReading& reading) {
  push(batch_.memory_readings, reading);
}

void ProcessWriter::add(const CudaCall& call) {
  if (call.kind != CudaCallKind::kOther && call.correlation != 0) {
    call_sites_.push_back({call.start, call.correlation, call.thread, call.kind});
  }
  push(batch_.cuda_calls, call);
}

void ProcessWriter::add(const Range& range) {
  if (const auto scope =
          range.kind == RangeKind::kNvtx ? scope_of_range(text(range.name)) : std::nullopt) {
    add_scope(range, *scope);
  }
  push(batch_.ranges, range);
}

void ProcessWriter::add(const MpiCall& call) {
  push(batch_.mpi_calls, call);
}

void ProcessWriter::add(const Operation& operation) {
  intern(facts_.strings[operation.datatype]);
  intern(facts_.strings[operation.split]);
  push(batch_.operations, operation);
}

void ProcessWriter::add_gloo(LocalInterval interval, Operation operation) {
  // The linker numbers its operations from 1.
  constexpr std::uint64_t kFirstId = std::uint64_t{1} << 62;
  if (gloo_operations_ == 0) {
    facts_.add_source("gloo", true);
  }
  operation.time = interval.start;
  operation.id = kFirstId + gloo_operations_++;
  operation.library = Library::kGloo;
  add(operation);
  add(Completion{.time = interval.end, .operation = operation.id});
}

void ProcessWriter::add(const Completion& completion) {
  push(batch_.completions, completion);
}

void ProcessWriter::settle_middle() {
  std::vector<LocalTime> starts;
  const std::size_t stride = 1 + batch_events_ / (4 * kFewestForMiddle);
  const auto sample = [&](const auto& rows) {
    for (std::size_t i = 0; i < rows.size(); i += stride) {
      if (rows[i].end.ns != 0) {
        starts.push_back(rows[i].start);
      }
    }
  };
  sample(batch_.kernels);
  sample(batch_.memory_ops);
  sample(batch_.cuda_calls);
  sample(batch_.ranges);
  for (std::size_t i = 0; !middle_ && i < std::min(held_kernels_.size(), kFewestForMiddle); ++i) {
    starts.push_back(held_kernels_[i].kernel.start);
  }
  if (starts.size() >= (middle_ ? kFewestForMiddle : 1)) {
    std::sort(starts.begin(), starts.end());
    middle_ = starts[(starts.size() - 1) / 2];
  }
}

template <class Row>
bool ProcessWriter::is_timed(const Row& row) const {
  constexpr bool kOnGpu = requires {
    row.stream;
  };
  const auto is_near = [&](LocalTime time) {
    return std::abs(time - middle_.value_or(time)) < kFarthestNeighbourNs;
  };
  if (kOnGpu && ((row.start.ns == 0 && row.end.ns == 0) || !is_near(row.end))) {
    return false;
  }
  return row.start <= row.end && is_near(row.start);
}

void ProcessWriter::flush() {
  settle_middle();
  const auto screen = [&](auto& rows) {
    untimed_ += std::erase_if(rows, [&](const auto& row) { return !is_timed(row); });
    for (const auto& row : rows) {
      latest_ = std::max(latest_, row.end);
    }
  };
  screen(batch_.kernels);
  screen(batch_.memory_ops);
  screen(batch_.cuda_calls);
  screen(batch_.ranges);
  for (const MpiCall& call : batch_.mpi_calls) {
    latest_ = std::max(latest_, call.end);
  }
  if (const std::size_t events = batch_.event_count(); events > 0) {
    written_ += events;
    builder_.add(process_, std::move(batch_));
  }
  batch_ = {};
  batch_events_ = 0;
  batch_text_bytes_ = 0;
  for (auto& known : names_) {
    known.clear();
  }
}

std::unordered_map<Correlation, CallSite> ProcessWriter::awaited_calls() const {
  std::unordered_map<Correlation, CallSite> calls;
  for (const CommunicationKernel& held : held_kernels_) {
    calls[held.kernel.correlation];
  }
  for (const Sync& sync : syncs_) {
    calls[sync.correlation];
  }
  for (const CallSite& site : call_sites_) {
    // A runtime call and the driver call inside it can share a correlation. The outer one counts.
    const auto found = calls.find(site.correlation);
    if (found != calls.end() && is_representable(site.time) &&
        (found->second.correlation == 0 || site.time < found->second.time)) {
      found->second = site;
    }
  }
  std::erase_if(calls, [](const auto& entry) { return entry.second.correlation == 0; });
  return calls;
}

void ProcessWriter::write_syncs(const std::unordered_map<Correlation, CallSite>& calls) {
  std::set<Correlation> recorded;
  for (Sync sync : syncs_) {
    const auto call = calls.find(sync.correlation);
    if (call == calls.end() || !makes(call->second.kind, sync.kind) ||
        (sync.kind == SyncKind::kEventRecord && !recorded.insert(sync.correlation).second)) {
      continue;
    }
    sync.time = call->second.time;
    push(batch_.syncs, sync);
  }
}

std::vector<Operation> ProcessWriter::link_operations(std::optional<int> rank) {
  flush();
  // The middle has moved along with the file, so these are held against their own neighbours.
  const auto by_start = [](const auto& a, const auto& b) {
    return a.kernel.start < b.kernel.start;
  };
  if (held_kernels_.size() >= kFewestForMiddle) {
    std::sort(held_kernels_.begin(), held_kernels_.end(), by_start);
    middle_ = held_kernels_[held_kernels_.size() / 2].kernel.start;
  }
  untimed_ +=
      std::erase_if(held_kernels_, [&](const auto& held) { return !is_timed(held.kernel); });

  const auto calls = awaited_calls();
  OperationLinker linker(std::move(requests_), rank);
  for (const CallSite& site : call_sites_) {
    if (site.launches()) {
      linker.note_launch(site);
    }
  }
  for (const CallSite& site : call_sites_) {
    if (site.kind == CudaCallKind::kCopy) {
      linker.note_copy(site);
    }
  }
  for (CommunicationKernel& held : held_kernels_) {
    if (const auto launch = calls.find(held.kernel.correlation); launch != calls.end()) {
      held.launch = launch->second;
    }
  }
  std::vector<Operation> operations = linker.link(held_kernels_);
  if (linker.guessed_communicators() > 0) {
    facts_.add_quality("guessed_communicators", linker.guessed_communicators());
  }
  for (const CommunicationKernel& held : std::exchange(held_kernels_, {})) {
    intern(facts_.strings[held.kernel.name]);
    intern(facts_.strings[held.kernel.origin]);
    push(batch_.kernels, held.kernel);
  }
  write_syncs(calls);
  return operations;
}

// cuBLAS sets 0 bytes before some products, which gives the GPU no work. If that counted as the
// operator's first launch, no row would stand for its call.
void ProcessWriter::forget_calls_without_memory_op() {
  std::ranges::sort(memory_op_correlations_);
  std::erase_if(call_sites_, [&](const CallSite& call) {
    return starts_gpu_work(call.kind) && !call.launches() &&
           !std::ranges::binary_search(memory_op_correlations_, call.correlation);
  });
}

void ProcessWriter::finish(bool whole, Nanos base_ns) {
  flush();
  if (untimed_ > 0) {
    facts_.add_quality("untimed_events", untimed_,
                       fmt::format("{}: left out {} event(s) whose times are missing, reversed or "
                                   "far from all others",
                                   file_, untimed_));
  }
  if (whole) {
    facts_.endings.push_back({.time = latest_, .kind = EndKind::kReplaced});
  }
  builder_.add(process_, std::move(facts_));
  forget_calls_without_memory_op();
  builder_.set_origins(process_, origins_.link(std::move(call_sites_)));
  builder_.shift(process_, is_representable({base_ns}) ? base_ns : 0);
}

}  // namespace dprof::import
