#include "analysis/host/gpu_work.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/model/reason.h"
#include "trace/names.h"
#include "trace/origin.h"
#include "trace/units.h"
#include "trace/window_reader.h"

namespace dprof::analysis {
namespace {

/// Amounts of work that differ by less than this are the same.
constexpr double kSameWork = 0.03;
/// Many kernels have one grid at any size, so those that do show more work need only hold this
/// share of the extra time, provided that nothing speaks against them.
constexpr double kLeastShareWithMoreWork = 0.1;
/// A slower device slows other operators too, by at least this share of the slowdown of them all.
constexpr double kLeastSlowdownOfOthers = 0.25;
constexpr std::size_t kMostCallsKept = 32;

bool is_more(double own, double usual) {
  return own > (1 + kSameWork) * usual;
}

void add_launch(const Kernel& kernel, const Origin& origin, bool begins_call, OperatorWork& work) {
  const Nanos ns = kernel.end - kernel.start;
  work.ns += static_cast<double>(ns);
  work.launches += 1;
  work.kernels.insert(kernel.name);
  work.threads += 1.0 * kernel.grid_x * kernel.grid_y * kernel.grid_z * kernel.block_x *
                  kernel.block_y * kernel.block_z;
  work.elements += begins_call ? elements_in(origin.shapes) : 0;
  work.is_operator = !origin.operator_name.empty();
  work.lacks_shapes = work.lacks_shapes || origin.shapes.empty();
  if (begins_call && work.first_shapes.size() < kMostCallsKept) {
    work.first_shapes.emplace_back(origin.shapes);
  }
}

void add_to_modules(std::string_view module, double ns, std::map<std::string, double>& module_ns) {
  for (; !module.empty();
       module = module.substr(0, module.find('.') == module.npos ? 0 : module.rfind('.'))) {
    module_ns[std::string(module)] += ns;
  }
}

enum class Amount : std::uint8_t { kUnknown, kSame, kMore };

bool has_fewer_cores(const GpuWorkload& own, const GpuWorkload& usual) {
  return own.device && usual.device && own.device->multiprocessors > 0 &&
         own.device->multiprocessors < usual.device->multiprocessors;
}

Amount compare_amounts(const OperatorWork& own, const OperatorWork& usual, bool devices_differ) {
  if (!own.lacks_shapes && !usual.lacks_shapes) {
    return is_more(own.elements, usual.elements)   ? Amount::kMore
           : is_more(usual.elements, own.elements) ? Amount::kUnknown
                                                   : Amount::kSame;
  }
  // Libraries cut the same work up differently for another kernel or another device.
  if (devices_differ || !std::ranges::includes(own.kernels, usual.kernels)) {
    return Amount::kUnknown;
  }
  // The same grid can do more work, so it is no evidence that the work is the same.
  return is_more(own.threads, usual.threads) || is_more(own.launches, usual.launches)
             ? Amount::kMore
             : Amount::kUnknown;
}

/// The operators with one Amount.
struct Share {
  double extra_ns = 0;
  double usual_ns = 0;
  const std::string* largest = nullptr;  ///< That with the most extra time.
  double largest_extra_ns = 0;
  double largest_usual_ns = 0;

  void add(const std::string& name, double own_ns, double others_ns) {
    extra_ns += own_ns - others_ns;
    usual_ns += others_ns;
    if (own_ns - others_ns > largest_extra_ns) {
      largest = &name;
      largest_extra_ns = own_ns - others_ns;
      largest_usual_ns = others_ns;
    }
  }

  /// One operator alone may take longer for what its tensors hold, as with packed sequences.
  bool is_slower_throughout() const {
    const double others_ns = usual_ns - largest_usual_ns;
    return others_ns > 0 && (extra_ns - largest_extra_ns) / others_ns >=
                                kLeastSlowdownOfOthers * extra_ns / usual_ns;
  }
};

struct Shares {
  Share all;
  Share same;
  Share more;
};

Shares share_out(const GpuWorkload& own, const GpuWorkload& usual) {
  double replaced_ns = 0;
  for (const auto& [name, work] : usual.operators) {
    replaced_ns += own.operators.contains(name) ? 0 : work.ns;
  }
  Shares shares;
  Share unshared;
  for (const auto& [name, work] : own.operators) {
    const auto other = usual.operators.find(name);
    const bool is_shared = other != usual.operators.end();
    shares.all.add(name, work.ns, is_shared ? other->second.ns : 0);
    if (!is_shared) {
      unshared.add(name, work.ns, 0);
    } else if (const Amount amount =
                   compare_amounts(work, other->second, has_fewer_cores(own, usual));
               amount != Amount::kUnknown) {
      (amount == Amount::kMore ? shares.more : shares.same).add(name, work.ns, other->second.ns);
    }
  }
  shares.all.extra_ns -= replaced_ns;
  // Libraries choose kernels by size and by device, so one in place of another tells nothing.
  if (unshared.largest != nullptr && replaced_ns < kLeastShareWithMoreWork * unshared.extra_ns) {
    shares.more.add(*unshared.largest, unshared.extra_ns, 0);
  }
  return shares;
}

/// "gets float32[192,8], against float32[128,8]": the first tensor that is larger. "" if none is.
std::string larger_tensor(std::string_view own, std::string_view usual) {
  const auto take = [](std::string_view& shapes) {
    const std::string_view tensor = shapes.substr(0, shapes.find(", "));
    shapes.remove_prefix(std::min(tensor.size() + 2, shapes.size()));
    return tensor;
  };
  while (!own.empty() && !usual.empty()) {
    const std::string_view one = take(own);
    if (const std::string_view other = take(usual); is_more(elements_in(one), elements_in(other))) {
      return printable(fmt::format("gets {}, against {}", one, other));
    }
  }
  return "";
}

std::string describe_more(const std::string& name, const GpuWorkload& own, const GpuWorkload& usual,
                          std::string_view other) {
  const OperatorWork& work = own.operators.at(name);
  const std::string quoted = fmt::format("`{}`", printable(name));
  const auto found = usual.operators.find(name);
  if (found == usual.operators.end()) {
    return fmt::format("It has more work: {} does not run {}.", quoted, other);
  }
  const OperatorWork& less = found->second;
  for (std::size_t call = 0; work.launches < 1.5 * less.launches &&
                             call < std::min(work.first_shapes.size(), less.first_shapes.size());
       ++call) {
    if (const std::string larger = larger_tensor(work.first_shapes[call], less.first_shapes[call]);
        !larger.empty()) {
      return fmt::format("It has more work: {} {} {}.", quoted, larger, other);
    }
  }
  if (is_more(work.launches, less.launches)) {
    return fmt::format("It has more work: {} launches of {}, against {} {}.", work.launches, quoted,
                       less.launches, other);
  }
  if (work.lacks_shapes || less.lacks_shapes) {
    return fmt::format("It has more work: {} is launched with {:.1f} times as many threads as {}.",
                       quoted, work.threads / std::max(less.threads, 1.0), other);
  }
  return fmt::format("It has more work: {} gets {:.1f} times as many elements as {}.", quoted,
                     work.elements / std::max(less.elements, 1.0), other);
}

/// The innermost module that holds most of the extra time.
std::string module_with(double extra_ns, const GpuWorkload& own, const GpuWorkload& usual) {
  std::string innermost;
  for (const auto& [module, ns] : own.module_ns) {
    const auto other = usual.module_ns.find(module);
    const double over_ns = ns - (other == usual.module_ns.end() ? 0 : other->second);
    const bool compares = other != usual.module_ns.end() || !usual.module_ns.empty();
    if (compares && 2 * over_ns > extra_ns && module.size() > innermost.size()) {
      innermost = module;
    }
  }
  return innermost;
}

}  // namespace

ModelCalls read_model_calls(const Run& run, const clocksync::ClockModel& clocks, Rank rank,
                            AlignedInterval within) {
  ModelCalls calls;
  for (const Process* process : run.processes_of(rank)) {
    const Batch events =
        read_events(*process, {Table::kModelInputs}, clocks[process->clock].to_local(within));
    for (const ModelInput& input : events.model_inputs) {
      const std::string& shapes = events.strings[input.shapes];
      calls.evaluations += input.evaluating ? 1 : 0;
      calls.elements += elements_in(shapes);
      calls.first_shapes = calls.first_shapes.empty() ? shapes : calls.first_shapes;
    }
  }
  return calls;
}

GpuWorkload read_gpu_workload(const Run& run, const clocksync::ClockModel& clocks, Rank rank,
                              AlignedInterval on_gpu,
                              const std::vector<std::string>& compute_kernels) {
  GpuWorkload workload;
  for (const Process* process : run.processes_of(rank)) {
    const LocalInterval local = clocks[process->clock].to_local(on_gpu);
    std::unordered_map<StringId, std::string> short_names;
    std::unordered_map<StreamId, Origin> last_origins;
    WindowReader reader(*process, {Table::kKernels}, local);
    while (const Batch* window = reader.next()) {
      for (const Kernel& kernel : window->kernels) {
        std::string& name = short_names[kernel.name];
        name = name.empty() ? short_kernel_name(window->strings[kernel.name]) : name;
        const LocalTime middle = kernel.start + (kernel.end - kernel.start) / 2;
        if (middle < local.start || middle >= local.end ||
            !std::ranges::binary_search(compute_kernels, name)) {
          continue;
        }
        const Origin origin = Origin::read(window->strings[kernel.origin]);
        // A call may launch more kernels on one device than on another, and a memset before them.
        const Origin last = std::exchange(last_origins[kernel.stream], origin);
        const bool begins_call = !origin.continues_call ||
                                 last.operator_name != origin.operator_name ||
                                 last.shapes != origin.shapes;
        add_launch(
            kernel, origin, begins_call,
            workload.operators[origin.operator_name.empty() ? name
                                                            : std::string(origin.operator_name)]);
        add_to_modules(origin.module, static_cast<double>(kernel.end - kernel.start),
                       workload.module_ns);
        const auto& devices = process->facts.devices;
        if (const auto device = std::ranges::find(devices, kernel.device, &Device::index);
            device != devices.end()) {
          workload.device = *device;
        }
      }
    }
  }
  return workload;
}

WorkDifference compare_workloads(const GpuWorkload& own, const GpuWorkload& usual,
                                 std::string_view other) {
  const auto [all, same, more] = share_out(own, usual);
  WorkDifference difference;
  if (all.largest == nullptr || all.extra_ns <= 0) {
    return difference;
  }
  if (2 * all.largest_extra_ns > all.extra_ns && own.operators.at(*all.largest).is_operator) {
    difference.where.operator_name = *all.largest;
  }
  difference.where.module = module_with(all.extra_ns, own, usual);

  const auto conclude = [&](std::string_view why, std::string sentence) {
    return WorkDifference{why, std::move(sentence), difference.where};
  };

  if (own.calls.evaluates_unlike(usual.calls)) {
    return conclude(reason::kEvaluation,
                    fmt::format("It evaluates the model, which is not done {}.", other));
  }
  if (const std::string larger = larger_tensor(own.calls.first_shapes, usual.calls.first_shapes);
      !larger.empty() && is_more(own.calls.elements, usual.calls.elements) &&
      2 * same.extra_ns < all.extra_ns) {
    return conclude(reason::kMoreWork,
                    fmt::format("It has more work: the model {} {}.", larger, other));
  }
  const bool nothing_against = !has_fewer_cores(own, usual) && more.extra_ns > same.extra_ns;
  if (more.largest != nullptr &&
      more.extra_ns > (nothing_against ? kLeastShareWithMoreWork : 0.5) * all.extra_ns) {
    return conclude(reason::kMoreWork, describe_more(*more.largest, own, usual, other));
  }
  if (has_fewer_cores(own, usual)) {
    return conclude(reason::kSlowerDevice,
                    fmt::format("Its device is slower: it has {} multiprocessors, against {} {}.",
                                own.device->multiprocessors, usual.device->multiprocessors, other));
  }
  if (2 * same.extra_ns > all.extra_ns && same.is_slower_throughout()) {
    return conclude(
        reason::kSlowerDevice,
        fmt::format("Its device is slower: the same shapes take {:.0f}% longer than {}.",
                    100 * same.extra_ns / same.usual_ns, other));
  }
  return difference;
}

}  // namespace dprof::analysis
