#include "trace/import/operation_links.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "trace/names.h"

namespace dprof::import {
namespace {

/// Correlations of our own making start here, far above CUPTI's 32 bits.
constexpr Correlation kFirstMadeCorrelation = Correlation{1} << 62;
/// Real requests nest four deep. The limit keeps a malformed file from taking quadratic time.
constexpr std::size_t kMaxRequestDepth = 16;

/// Makes (correlation, graph_node) unique to the kernel, and keeps its tie to its launch.
void single_out(Kernel& kernel, const std::optional<CallSite>& launch, std::uint64_t serial,
                std::set<std::pair<Correlation, std::uint64_t>>& taken) {
  if (!launch) {
    kernel.correlation = kFirstMadeCorrelation + serial;
    return;
  }
  if (launch->kind == CudaCallKind::kGraphLaunch && kernel.graph_node == 0) {
    kernel.graph_node = kFirstMadeCorrelation;
  }
  while (!taken.emplace(kernel.correlation, kernel.graph_node).second) {
    const auto last = std::prev(taken.upper_bound({kernel.correlation, UINT64_MAX}));
    kernel.graph_node = std::max(last->second + 1, kFirstMadeCorrelation);
  }
}

/// What `outer` knows and `inner` does not, if they are one call. A label can know more than NCCL,
/// to which an all-to-all is a group of sends and receives.
std::vector<Operation> refine(std::vector<Operation> inner, const Operation& outer) {
  if (inner.empty()) {
    return {outer};
  }
  if (is_point_to_point(inner[0].function) && !is_point_to_point(outer.function) &&
      outer.function != Function::kUnknown) {
    Operation whole = outer;
    whole.communicator = inner[0].communicator;
    if (whole.function == Function::kAllToAll && whole.bytes == kUnknown) {
      whole.bytes = inner[0].bytes;
    }
    return {whole};
  }
  if (inner.size() == 1 && inner[0].function == outer.function &&
      inner[0].communicator == CommunicatorId{}) {
    inner[0].peer = inner[0].peer == kUnknown ? outer.peer : inner[0].peer;
    inner[0].bytes = inner[0].bytes == kUnknown ? outer.bytes : inner[0].bytes;
  }
  return inner;
}

/// Grouped sends and receives without peers say no more than one kSendRecv does.
void fold_anonymous_transfers(std::vector<Operation>& operations) {
  const auto anonymous = [](const Operation& operation) {
    return is_point_to_point(operation.function) && operation.peer == kUnknown;
  };
  if (operations.size() > 1 && std::all_of(operations.begin(), operations.end(), anonymous)) {
    operations = {{.communicator = operations[0].communicator, .function = Function::kSendRecv}};
  }
}

using StreamKey = std::pair<DeviceIndex, StreamId>;

/// When each kernel was launched. Without a record, that was no later than its stream's next.
std::vector<std::pair<LocalTime, std::size_t>> launch_order(
    std::vector<CommunicationKernel>& kernels) {
  std::sort(kernels.begin(), kernels.end(), [](const auto& a, const auto& b) {
    return std::tie(a.kernel.start, a.kernel.stream) < std::tie(b.kernel.start, b.kernel.stream);
  });
  std::vector<std::pair<LocalTime, std::size_t>> order(kernels.size());
  std::map<StreamKey, LocalTime> next_launch;
  for (std::size_t i = kernels.size(); i-- > 0;) {
    const auto& [kernel, named, described, launch] = kernels[i];
    LocalTime& time =
        next_launch.try_emplace({kernel.device, kernel.stream}, kernel.start).first->second;
    time = launch ? launch->time : std::min(time, kernel.start);
    order[i] = {time, i};
  }
  std::sort(order.begin(), order.end());
  return order;
}

/// For each stream, the communicator of all of its collectives; 0 if there are several, or sends.
std::map<StreamKey, CommunicatorId> sole_communicators(
    const std::vector<Operation>& operations,
    const std::vector<const CommunicationKernel*>& kernels) {
  std::map<StreamKey, CommunicatorId> sole;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    if (kernels[i]->launch) {
      const StreamKey stream{kernels[i]->kernel.device, kernels[i]->kernel.stream};
      CommunicatorId& id = sole.try_emplace(stream, operation.communicator).first->second;
      id = id == operation.communicator && !is_point_to_point(operation.function)
               ? id
               : CommunicatorId{};
    }
  }
  return sole;
}

}  // namespace

std::optional<Request> request_from_label(std::string_view name, LocalInterval interval,
                                          ThreadId thread) {
  if (!name.starts_with("nccl:")) {
    return std::nullopt;
  }
  // Under emit_nvtx, PyTorch appends ", op_id = 7" and the like.
  const std::string label(name.substr(0, name.find(',')));
  Request request{.interval = interval, .thread = thread};
  Operation& operation = request.operation;
  operation.function = function_named(label);
  operation.uneven = operation.function == Function::kAllToAll;
  if (label == "nccl:coalesced") {
    request.source = RequestSource::kGroupEnd;
  } else if (operation.function == Function::kUnknown) {
    return std::nullopt;
  }
  // "nccl:send 1->2" and "nccl:recv 2<-1"
  std::sscanf(label.c_str(), "%*s %9d%*2[-<>]%9d", &request.position, &operation.peer);
  return request;
}

OperationLinker::OperationLinker(std::vector<Request> requests, std::optional<int> rank) {
  std::sort(requests.begin(), requests.end(), [](const Request& a, const Request& b) {
    return std::tie(a.thread, a.interval.start, b.interval.end, a.source) <
           std::tie(b.thread, b.interval.start, a.interval.end, b.source);
  });
  // Before PyTorch 2.9, "nccl:coalesced" lasted until its work was freed, over later requests.
  for (std::size_t i = 1; i < requests.size(); ++i) {
    Request& before = requests[i - 1];
    if (before.source == RequestSource::kGroupEnd && before.thread == requests[i].thread) {
      before.interval.end = std::min(before.interval.end, requests[i].interval.start);
    }
  }
  std::vector<std::size_t> open;
  for (Request& request : requests) {
    if (request.position != kUnknown && request.position != rank) {
      request.operation.peer = kUnknown;
    }
    while (!open.empty() && (entries_[open.back()].request.thread != request.thread ||
                             entries_[open.back()].request.interval.end < request.interval.end)) {
      open.pop_back();
    }
    Entry& entry = entries_.emplace_back(Entry{.request = request});
    if (!open.empty()) {
      entry.parent = open.back();
    }
    if (open.size() < kMaxRequestDepth) {
      open.push_back(entries_.size() - 1);
    }
  }
}

std::size_t OperationLinker::first_after(const CallSite& launch) const {
  const auto after =
      std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& entry) {
        return std::tie(entry.request.thread, entry.request.interval.start) <=
               std::tie(launch.thread, launch.time);
      });
  return after - entries_.begin();
}

std::vector<std::size_t> OperationLinker::enclosing(const CallSite& launch) const {
  std::vector<std::size_t> found;
  const std::size_t after = first_after(launch);
  if (after == 0 || entries_[after - 1].request.thread != launch.thread) {
    return found;
  }
  for (std::optional<std::size_t> at = after - 1; at; at = entries_[*at].parent) {
    if (launch.time <= entries_[*at].request.interval.end) {
      found.push_back(*at);
    }
  }
  return found;
}

void OperationLinker::note_launch(const CallSite& launch) {
  for (const std::size_t index : enclosing(launch)) {
    entries_[index].launched = true;
  }
}

void OperationLinker::note_copy(const CallSite& copy) {
  const std::vector<std::size_t> around = enclosing(copy);
  // A label alone does not say whether the group has any other member.
  const auto described = std::ranges::find_if(around, [&](std::size_t index) {
    return entries_[index].request.source <= RequestSource::kLibrary;
  });
  if (described == around.end() || entries_[around.back()].launched ||
      std::exchange(entries_[around.back()].copied, true)) {
    return;
  }
  Operation& operation = in_copies_.emplace_back(entries_[*described].request.operation);
  operation.time = copy.time;
  operation.thread = copy.thread;
}

std::vector<Operation> OperationLinker::grouped_before(std::size_t group_end) const {
  const Request& end = entries_[group_end].request;
  std::vector<Operation> operations;
  for (std::size_t at = group_end; at-- > 0 && entries_[at].request.thread == end.thread;) {
    const Request& request = entries_[at].request;
    if (entries_[at].launched && request.interval.end < end.interval.end) {
      break;
    }
    if (!entries_[at].launched && request.source <= RequestSource::kLibrary) {
      operations.push_back(request.operation);
    }
  }
  std::reverse(operations.begin(), operations.end());
  return operations;
}

std::vector<Operation> OperationLinker::next_of_group(std::size_t group_end) {
  const auto [slot, is_new] = unlaunched_.try_emplace(group_end);
  std::vector<Operation>& left = slot->second;
  if (is_new) {
    left = grouped_before(group_end);
  }
  const std::size_t kernels_left = entries_[group_end].kernels--;
  // NCCL launches a kernel for each communicator of a group, in the order of their first use.
  const CommunicatorId first = left.empty() ? CommunicatorId{} : left[0].communicator;
  auto others = std::stable_partition(
      left.begin(), left.end(), [&](const Operation& each) { return each.communicator == first; });
  // A thread that drives several GPUs makes the same calls for each.
  if (others == left.end() && kernels_left > 1 && left.size() % kernels_left == 0) {
    others = left.begin() + static_cast<std::ptrdiff_t>(left.size() / kernels_left);
  }

  std::vector<Operation> operations(left.begin(), others);
  left.erase(left.begin(), others);
  return operations;
}

std::vector<Operation> OperationLinker::requested(const CallSite& launch) {
  std::vector<std::size_t> around = enclosing(launch);
  std::stable_sort(around.begin(), around.end(), [&](std::size_t a, std::size_t b) {
    return entries_[a].request.source < entries_[b].request.source;
  });
  std::vector<Operation> operations;
  const auto group = std::find_if(around.begin(), around.end(), [&](std::size_t index) {
    return entries_[index].request.source == RequestSource::kGroupEnd;
  });
  if (group != around.end() && entries_[around[0]].request.source > RequestSource::kLibrary) {
    operations = next_of_group(*group);
  }
  for (auto at = around.begin(); at != group; ++at) {
    operations = refine(std::move(operations), entries_[*at].request.operation);
  }
  fold_anonymous_transfers(operations);
  return operations;
}

std::vector<Operation> OperationLinker::operations_of(const CommunicationKernel& held) {
  const auto& [kernel, named, described, launch] = held;
  if (described && described->function != Function::kUnknown) {
    return {*described};
  }
  if (launch && launch->kind == CudaCallKind::kLaunch) {
    if (std::vector<Operation> operations = requested(*launch); !operations.empty()) {
      return operations;
    }
  }
  // The SendRecv kernel also runs all-to-alls, which its peers' labels may well call so.
  const bool misleads = named == Function::kSendRecv && !entries_.empty() && !launch;
  Operation operation = described.value_or(Operation{});
  operation.function = misleads ? Function::kUnknown : named;
  return {operation};
}

std::vector<Operation> OperationLinker::link(std::vector<CommunicationKernel>& kernels) {
  for (const CommunicationKernel& held : kernels) {
    for (const std::size_t index :
         held.launch ? enclosing(*held.launch) : std::vector<std::size_t>{}) {
      entries_[index].kernels += 1;
    }
  }
  std::vector<Operation> all;
  std::vector<const CommunicationKernel*> kernel_of;
  std::set<std::pair<Correlation, std::uint64_t>> taken;
  for (const auto& [time, index] : launch_order(kernels)) {
    CommunicationKernel& held = kernels[index];
    single_out(held.kernel, held.launch, index, taken);
    for (Operation operation : operations_of(held)) {
      operation.id = all.size() + 1;
      operation.time = time;
      operation.thread = held.launch.value_or(CallSite{}).thread;
      operation.correlation = held.kernel.correlation;
      operation.graph_node = held.kernel.graph_node;
      all.push_back(operation);
      kernel_of.push_back(&held);
    }
  }
  // A kernel that was launched before the recording began has nothing to describe it.
  std::map<StreamKey, CommunicatorId> sole = sole_communicators(all, kernel_of);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!kernel_of[i]->launch && all[i].communicator == CommunicatorId{}) {
      all[i].communicator = sole[{kernel_of[i]->kernel.device, kernel_of[i]->kernel.stream}];
      guessed_communicators_ += all[i].communicator == CommunicatorId{} ? 0 : 1;
    }
  }
  for (Operation& operation : in_copies_) {
    operation.id = all.size() + 1;
    all.push_back(operation);
  }
  return all;
}

}  // namespace dprof::import
