#include "trace/origin_tracker.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace dprof {
namespace {

constexpr std::string_view kBackwardNode = "autograd::engine::evaluate_function: ";
/// Far more than one step's forward passes make.
constexpr std::size_t kMostForwards = 1 << 18;

/// What follows `key`, up to one of `ends`.
std::string_view value_after(std::string_view text, std::string_view key, std::string_view ends) {
  const std::size_t found = text.find(key);
  if (found == std::string_view::npos) {
    return {};
  }
  text.remove_prefix(found + key.size());
  return text.substr(0, text.find_first_of(ends));
}

// "aten::mm, seq = 7, op_id = 31, sizes = [[8, 4], [], [4, 2]], input_op_ids = …"
Scope scope_of_emitted_range(std::string_view name) {
  Scope scope{.operator_name = std::string(name.substr(0, name.find(", ")))};
  const std::string_view sequence = value_after(name, ", seq = ", ",");
  std::from_chars(sequence.begin(), sequence.end(), scope.sequence);
  std::vector<std::int64_t> sizes;
  const std::string_view list = value_after(name, ", sizes = ", "i");
  for (const char* at = list.begin(); at != list.end(); ++at) {
    if (*at >= '0' && *at <= '9') {
      at = std::from_chars(at, list.end(), sizes.emplace_back()).ptr - 1;
    } else if (*at == ']' && !sizes.empty()) {
      append_shape(scope.shapes, "", sizes);
      sizes.clear();
    }
  }
  return scope;
}

/// "aten::mm" is one. "MmBackward0" and "record_param_comms" only surround or serve one.
bool is_dispatched(std::string_view name) {
  return name.find("::") != std::string_view::npos && !name.starts_with(kBackwardNode);
}

}  // namespace

std::optional<Scope> scope_of_range(std::string_view name) {
  if (name.starts_with("XlaModule:")) {
    return Scope{.module = std::string(value_after(name, "hlo_module=", ",#"))};
  }
  if (name.starts_with("Thunk:")) {
    return Scope{.operator_name = std::string(value_after(name, "hlo_op=", ",#"))};
  }
  if (name.find(", op_id = ") != std::string_view::npos) {
    return scope_of_emitted_range(name);
  }
  return std::nullopt;
}

void OriginTracker::open(ThreadId thread, std::uint64_t id, Scope scope) {
  std::vector<OpenScope>& stack = threads_[thread];
  const bool in_backward = !stack.empty() && stack.back().is_backward;
  const bool is_node = scope.operator_name.starts_with(kBackwardNode);
  // The engine's scope around a node has no number, except in a trace, but the node's own has. A
  // node within a node belongs to a recomputed pass, whose numbers are another thread's.
  const bool is_outermost_node =
      in_backward && std::ranges::count(stack, true, &OpenScope::is_backward) == 1 &&
      stack.back().scope.operator_name.substr(kBackwardNode.size()) == scope.operator_name;
  if (const auto forward = forwards_.find(scope.sequence);
      is_outermost_node && forward != forwards_.end()) {
    scope.module = stack.back().scope.module = forward->second.module;
  } else if (scope.module.empty() && !stack.empty()) {
    scope.module = stack.back().scope.module;
  }
  if (!is_node && !in_backward && scope.sequence >= 0) {
    note_forward(thread, scope);
  }
  stack.push_back({id, std::move(scope), is_node || in_backward});
}

// Operators that make no node repeat the next number, so the last one with a number made its node.
void OriginTracker::note_forward(ThreadId thread, const Scope& scope) {
  if (forwards_.size() >= kMostForwards) {
    forwards_.clear();
  }
  Forward& forward = forwards_.try_emplace(scope.sequence, Forward{thread, ""}).first->second;
  if (forward.thread == thread) {
    forward.module = scope.module;
  } else if (!scope.module.empty()) {
    // Each thread counts for itself, so two that run modules leave the number in doubt.
    forward =
        forward.module.empty() && forward.thread != 0 ? Forward{thread, scope.module} : Forward{};
  }
}

void OriginTracker::close(ThreadId thread, std::uint64_t id) {
  std::vector<OpenScope>& stack = threads_[thread];
  const auto found = std::find_if(stack.rbegin(), stack.rend(),
                                  [id](const OpenScope& open) { return open.id == id; });
  if (found != stack.rend()) {
    stack.erase(std::next(found).base(), stack.end());
  }
}

std::string_view OriginTracker::module(ThreadId thread) {
  const std::vector<OpenScope>& stack = threads_[thread];
  return stack.empty() ? std::string_view() : stack.back().scope.module;
}

OriginTracker::OpenScope* OriginTracker::operator_of(ThreadId thread) {
  OpenScope* chosen = nullptr;
  for (OpenScope& open : threads_[thread]) {
    const std::string& name = open.scope.operator_name;
    if (!name.empty() &&
        (is_dispatched(name) || chosen == nullptr || !is_dispatched(chosen->scope.operator_name))) {
      chosen = &open;
    }
  }
  return chosen;
}

Origin OriginTracker::current(ThreadId thread) {
  const std::vector<OpenScope>& stack = threads_[thread];
  Origin origin{.module = module(thread),
                .is_backward = !stack.empty() && stack.back().is_backward};
  if (const OpenScope* open = operator_of(thread)) {
    origin.operator_name = open->scope.operator_name;
    origin.shapes = open->scope.shapes;
  }
  if (origin.operator_name.starts_with(kBackwardNode)) {
    origin.operator_name.remove_prefix(kBackwardNode.size());
  }
  return origin;
}

Origin OriginTracker::launch(ThreadId thread) {
  Origin origin = current(thread);
  OpenScope* launcher = operator_of(thread);
  origin.continues_call = launcher != nullptr && std::exchange(launcher->has_launched, true);
  return origin;
}

}  // namespace dprof
