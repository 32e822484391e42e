// Follows the modules and operators that are open on a process's threads, and so gives each launch
// its origin. Live recordings and imports share it.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "trace/events.h"
#include "trace/origin.h"

namespace dprof {

/// A call of a module or of an operator.
struct Scope {
  std::string module;         ///< "" keeps that of the scope around it.
  std::string operator_name;  ///< "" for a module.
  std::string shapes;
  /// Autograd's number for the node that a forward operator makes, or that a backward one runs.
  std::int64_t sequence = kUnknown;
};

/// The scope that an NVTX range stands for, if it is XLA's or that of PyTorch's `emit_nvtx`.
std::optional<Scope> scope_of_range(std::string_view name);

/// Takes the scopes of all threads in time order.
class OriginTracker {
 public:
  void open(ThreadId thread, std::uint64_t id, Scope scope);
  /// Closes the thread's innermost scope with that id, and any within it whose end was lost.
  void close(ThreadId thread, std::uint64_t id);
  void close_all() { threads_.clear(); }
  bool is_in_scope(ThreadId thread) { return !threads_[thread].empty(); }

  /// The thread launches a kernel or a copy. Its origin is valid until the next change.
  Origin launch(ThreadId thread);
  /// The same for something that is no launch, such as an allocation.
  Origin current(ThreadId thread);
  std::string_view module(ThreadId thread);

 private:
  struct OpenScope {
    std::uint64_t id = 0;
    Scope scope;  ///< With the module that applies within it.
    bool is_backward = false;
    bool has_launched = false;
  };

  struct Forward {
    ThreadId thread = 0;
    std::string module;
  };

  /// The scope whose operator stands for all that are open, or null.
  OpenScope* operator_of(ThreadId thread);
  void note_forward(ThreadId thread, const Scope& scope);

  std::unordered_map<ThreadId, std::vector<OpenScope>> threads_;
  std::unordered_map<std::int64_t, Forward> forwards_;  ///< By sequence number.
};

}  // namespace dprof
