// Records PyTorch's operators, through the callbacks that its own profiler uses.
//
// No header of PyTorch is needed: its functions are found by name, and `torch_layout.h` finds the
// fields. A callback only reads, so it cannot fail or change what an operator computes.

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <utility>

#include "collector/inject/api.h"
#include "collector/inject/python/record_function.h"
#include "collector/inject/python/torch_layout.h"
#include "collector/ring/origin_records.h"

namespace dprof::inject::torch {
namespace {

/// By `c10::ScalarType`. The rest are quantised or newer, and are given without their type.
constexpr std::array<std::string_view, 25> kTypeNames{"uint8",
                                                      "int8",
                                                      "int16",
                                                      "int32",
                                                      "int64",
                                                      "float16",
                                                      "float32",
                                                      "float64",
                                                      "complex32",
                                                      "complex64",
                                                      "complex128",
                                                      "bool",
                                                      "",
                                                      "",
                                                      "",
                                                      "bfloat16",
                                                      "",
                                                      "",
                                                      "",
                                                      "",
                                                      "",
                                                      "",
                                                      "",
                                                      "float8_e5m2",
                                                      "float8_e4m3fn"};

/// A step with more operators than this is being compiled, or is a loop that never ends a step.
constexpr std::int64_t kMostOperatorsInStep = 500'000;

struct Functions {
  std::uint64_t (*add)(Callback);
  void (*enable)(std::uint64_t);
  void (*disable)(std::uint64_t);
  const char* (*name)(const void* call);
  std::int64_t (*next_sequence)();
};

enum class Probe : int { kNone, kPair, kList, kScalars };

constinit Functions pytorch{};
constinit std::uint64_t handle = 0;
constinit Layout layout;
constinit Layout::Probes probes{};
constinit thread_local Probe probe = Probe::kNone;
constinit std::atomic<std::int64_t> operators_left{0};

/// Texts for a record's tail. What does not fit is left out.
class Tail {
 public:
  void add(std::string_view text) { used_ += text.copy(&bytes_[used_], kBytes - used_); }
  void end_text() { add({"\0", 1}); }
  std::string_view text() const { return {bytes_.data(), used_}; }

  /// A list of tensors is cut after a whole one.
  bool add(const Shape& shape, bool is_first) {
    if (!has_room_for_numbers(shape.sizes.size() + 1)) {
      return false;
    }
    add(is_first ? "" : ", ");
    add(shape.type < kTypeNames.size() ? kTypeNames[shape.type] : "");
    add("[");
    for (const std::int64_t& size : shape.sizes) {
      add(&size == shape.sizes.data() ? "" : ",");
      add_number(size);
    }
    add("]");
    return true;
  }

  bool has_room_for_numbers(std::size_t count) const {
    constexpr std::size_t kLongestNumber = 21;
    return used_ + count * kLongestNumber <= kBytes;
  }
  void add_number(std::int64_t number) {
    used_ = std::to_chars(&bytes_[used_], &bytes_[kBytes], number).ptr - bytes_.data();
  }

 private:
  static constexpr std::size_t kBytes = 640;
  std::array<char, kBytes + 1> bytes_;
  std::size_t used_ = 0;
};

/// An optional tensor that was not given has no type and no elements.
bool is_absent(const Shape& shape) {
  return shape.type >= kTypeNames.size() && shape.sizes.size() == 1 && shape.sizes[0] == 0;
}

void add_shapes(const void* call, Tail& tail) {
  bool is_first = true;
  for (const Value& input : layout.inputs(call)) {
    for (const Value& item : layout.items(input)) {
      const std::optional<Shape> shape = layout.shape(item);
      if (shape && !is_absent(*shape) && !tail.add(*shape, std::exchange(is_first, false))) {
        return;
      }
    }
  }
}

/// Shapes alone do not tell how much these compute. Other operators' scalars, such as the bounds of
/// a slice, would only multiply the origins.
bool needs_scalars(std::string_view name) {
  return name.find("conv") != std::string_view::npos ||
         name.find("attention") != std::string_view::npos ||
         name.find("attn") != std::string_view::npos;
}

/// As `trace/origin.h` has them: "; 2=1,1 5=8".
void add_scalars(const void* call, Tail& tail) {
  const std::span<const Value> inputs = layout.inputs(call);
  const auto is_integer = [](const Value& item) { return layout.integer(item).has_value(); };
  std::string_view separator = "; ";
  for (std::size_t place = 0; place < inputs.size(); ++place) {
    const std::span<const Value> items = layout.items(inputs[place]);
    if (items.empty() || !std::ranges::all_of(items, is_integer) ||
        !tail.has_room_for_numbers(items.size() + 1)) {
      continue;
    }
    tail.add(std::exchange(separator, " "));
    tail.add_number(static_cast<std::int64_t>(place));
    for (const Value& item : items) {
      tail.add(&item == items.data() ? "=" : ",");
      tail.add_number(layout.integer(item).value_or(0));
    }
  }
}

void write_opened(std::uint64_t id, std::int64_t sequence, const Tail& tail) {
  write_record(ring::ScopeOpenedRecord{ring::now_ns(), id, sequence}, ring::Weight::kDetail,
               tail.text());
}

void write_closed(std::uint64_t id) {
  write_record(ring::ScopeClosedRecord{ring::now_ns(), id}, ring::Weight::kDetail);
}

Tail tail_of(const char* first, const char* second, const char* third) {
  Tail tail;
  for (const char* text : {first, second}) {
    tail.add(text);
    tail.end_text();
  }
  tail.add(third);
  return tail;
}

NoContext on_start(const void* call) {
  if (probe == Probe::kPair) {
    layout.learn_from_pair(call, probes, pytorch.next_sequence());
  } else if (probe == Probe::kList) {
    layout.learn_from_list(call, probes);
  } else if (probe == Probe::kScalars) {
    layout.learn_from_scalars(call, probes);
  } else if (const std::int64_t left = operators_left.fetch_sub(1); left > 0) {
    const char* name = pytorch.name(call);
    Tail tail = tail_of("", name, "");
    if (layout.is_known()) {
      add_shapes(call, tail);
      if (needs_scalars(name)) {
        add_scalars(call, tail);
      }
    }
    write_opened(reinterpret_cast<std::uintptr_t>(call),
                 layout.is_known() ? layout.sequence(call) : -1, tail);
    if (left == 1) {
      pytorch.disable(handle);
      write_closed(ring::ScopeClosedRecord::kAll);
    }
  }
  return {};
}

void on_end(const void* call, void* /*context*/) {
  if (operators_left.load(std::memory_order_relaxed) > 0) {
    write_closed(reinterpret_cast<std::uintptr_t>(call));
  }
}

}  // namespace

/// Adds the callbacks, which record nothing yet. `library` is the path of the loaded torch._C, and
/// the tensors are those of `Layout::Probes`. False if PyTorch lacks a function.
DPROF_EXPORT bool dprof_hook_operators(const char* library, const void* first_tensor,
                                       const void* second_tensor) noexcept {
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (loaded == nullptr || !find_in_pytorch(loaded, pytorch.add, kAddCallback) ||
      !find_in_pytorch(loaded, pytorch.enable, "_ZN2at16reenableCallbackEm") ||
      !find_in_pytorch(loaded, pytorch.disable, "_ZN2at15disableCallbackEm") ||
      !find_in_pytorch(loaded, pytorch.name, kNameOfCall) ||
      !find_in_pytorch(loaded, pytorch.next_sequence, "_ZN2at15sequence_number4peekEv")) {
    return false;
  }
  probes = {first_tensor, second_tensor};
  handle = pytorch.add({.start = on_start, .end = on_end});
  return true;
}

/// Announces this thread's next operator as a `Probe`. Returns whether shapes can be read by now.
DPROF_EXPORT bool dprof_probe_operators(int kind) noexcept {
  probe = static_cast<Probe>(kind);
  return layout.is_known();
}

/// Records operators for one more step, or stops.
DPROF_EXPORT void dprof_record_operators(bool on) noexcept {
  if (operators_left.exchange(on ? kMostOperatorsInStep : 0) > 0 && !on) {
    write_closed(ring::ScopeClosedRecord::kAll);
  }
  if (handle != 0) {
    (on ? pytorch.enable : pytorch.disable)(handle);
  }
}

/// For a forked child, in which another thread may have held the lock that disabling takes.
DPROF_EXPORT void dprof_ignore_operators() noexcept {
  operators_left = 0;
}

DPROF_EXPORT void dprof_open_scope(std::uint64_t id, const char* module, const char* operator_name,
                                   const char* shapes) noexcept {
  write_opened(id, -1, tail_of(module, operator_name, shapes));
}

DPROF_EXPORT void dprof_close_scope(std::uint64_t id) noexcept {
  write_closed(id);
}

DPROF_EXPORT void dprof_phase(const char* name, const char* model, const char* shapes,
                              bool evaluating) noexcept {
  if (dprof_level(ring::kPythonSource) != ring::Level::kOff) {
    write_record(ring::PhaseRecord{ring::now_ns(), evaluating}, ring::Weight::kDetail,
                 tail_of(name, model, shapes).text());
  }
}

}  // namespace dprof::inject::torch
