// Works out which collective each communication kernel ran. Foreign traces say so indirectly: the
// kernel has a launch, and the launch lies inside, or follows, host ranges that describe the call.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/events.h"

namespace dprof::import {

/// The little that linking needs of a CudaCall.
struct CallSite {
  LocalTime time;
  Correlation correlation = 0;
  ThreadId thread = 0;
  CudaCallKind kind = CudaCallKind::kOther;

  bool launches() const {
    return kind == CudaCallKind::kLaunch || kind == CudaCallKind::kGraphLaunch;
  }
};

/// From the most trusted description to the least.
enum class RequestSource : std::uint8_t {
  kArguments,  ///< PyTorch's record_param_comms.
  kLibrary,    ///< NCCL's own NVTX range, such as ncclAllReduce.
  kLabel,      ///< PyTorch's "nccl:all_reduce".
  kGroupEnd,   ///< Describes nothing, but launches what was asked for since the last launch.
};

/// A host range that asks for communication.
struct Request {
  LocalInterval interval;
  ThreadId thread = 0;
  RequestSource source = RequestSource::kLabel;
  Operation operation;  ///< What the range says: function, communicator, size and peer.
  /// A label numbers both ends of a send within a group that it does not name. This is the own end.
  std::int32_t position = kUnknown;
};

/// The request made by a PyTorch range named "nccl:…", if it is one.
std::optional<Request> request_from_label(std::string_view name, LocalInterval interval,
                                          ThreadId thread);

struct CommunicationKernel {
  Kernel kernel;
  Function named = Function::kUnknown;  ///< As its name suggests, which may mislead.
  std::optional<Operation> described;   ///< By the kernel's own arguments.
  std::optional<CallSite> launch;
};

class OperationLinker {
 public:
  /// `rank` is the process's own, if it is known.
  OperationLinker(std::vector<Request> requests, std::optional<int> rank);

  /// Hears of each launch, of any kernel.
  void note_launch(const CallSite& launch);

  /// Hears of each copy, after all launches. A request that launches nothing can run in copies.
  void note_copy(const CallSite& copy);

  /// At least one operation for each kernel, in launch order, and then those that run in copies.
  /// Changes a kernel's correlation or graph node where the pair would not single it out.
  std::vector<Operation> link(std::vector<CommunicationKernel>& kernels);

  /// Kernels without a launch record that were given the communicator of their stream's others.
  std::int64_t guessed_communicators() const { return guessed_communicators_; }

 private:
  struct Entry {
    Request request;
    bool launched = false;    ///< Something was launched inside it.
    std::size_t kernels = 0;  ///< The communication kernels launched inside it and not yet linked.
    bool copied = false;
    std::optional<std::size_t> parent;
  };

  /// The requests of the launch's thread that started by its time are those before this index.
  std::size_t first_after(const CallSite& launch) const;
  /// Innermost first.
  std::vector<std::size_t> enclosing(const CallSite& launch) const;
  std::vector<Operation> grouped_before(std::size_t group_end) const;
  std::vector<Operation> next_of_group(std::size_t group_end);
  std::vector<Operation> requested(const CallSite& launch);
  std::vector<Operation> operations_of(const CommunicationKernel& kernel);

  std::vector<Entry> entries_;  ///< By thread, then start.
  /// For the entry that ends each group, the operations that none of its kernels has taken yet.
  std::unordered_map<std::size_t, std::vector<Operation>> unlaunched_;
  std::vector<Operation> in_copies_;
  std::int64_t guessed_communicators_ = 0;
};

}  // namespace dprof::import
