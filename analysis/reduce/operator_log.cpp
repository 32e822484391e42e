#include "analysis/reduce/operator_log.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "analysis/roofline/peaks.h"
#include "analysis/roofline/work.h"

namespace dprof::analysis {
namespace {

/// Neighbours on one stream overlap by a little, with programmatic dependent launch.
constexpr double kMostOverlapOfLoneCall = 0.1;
/// An operator with less of a GPU's time is left out, which bounds what a rank keeps.
constexpr double kLeastOperatorShare = 0.0005;
/// Enough of a chain to recognise it by.
constexpr std::size_t kLongestChainKept = 12;

/// When more than one kernel or copy ran.
LocalStretches crowded_stretches(const DeviceLog& device) {
  std::vector<LocalInterval> all(device.work.size());
  std::ranges::transform(device.work, all.begin(), &DeviceLog::Work::interval);
  std::ranges::sort(all, {}, &LocalInterval::start);
  LocalStretches crowded;
  LocalTime busy_until = LocalTime::min();
  for (const LocalInterval interval : all) {
    extend(crowded, {interval.start, std::min(interval.end, busy_until)});
    busy_until = std::max(busy_until, interval.end);
  }
  return crowded;
}

/// The bytes that fusing `second` into `first` would save: the write of a result and its read.
/// Addresses are not recorded, so an input with the result's type and elements is taken for it.
double bytes_passed_on(const roofline::Work& first, const roofline::Work& second) {
  using roofline::Family;
  if (!first.result || first.family == Family::kNorm || second.family == Family::kNorm ||
      !first.bytes || !second.bytes) {
    return 0;
  }
  const roofline::Tensor& result = *first.result;
  const bool is_read = std::ranges::any_of(second.reads, [&](const roofline::Tensor& input) {
    return input.type == result.type && input.elements() == result.elements();
  });
  return is_read ? 2 * result.bytes() : 0;
}

}  // namespace

/// Of one device's calls.
class OperatorLog::Measurement {
 public:
  Measurement(const OperatorLog& log, const DeviceCalls& own) : log_(log), own_(own) {
    works_.reserve(log.operators_.size());
    for (const Operator& each : log.operators_) {
      works_.push_back(roofline::work_of(Origin::read(each.origin)).value_or(roofline::Work{}));
    }
  }

  void measure_products(RowSummary& row) const {
    const auto peaks = roofline::peaks_of(row.hardware, row.hardware_name);
    std::vector<double> at_peak_ns(row.iterations.size());
    for (const OperatorCall& call : own_.calls) {
      const roofline::Work& work = works_[call.operator_index];
      const auto share =
          std::ranges::upper_bound(row.iterations, call.interval.start, {},
                                   [](const BusyInterval& each) { return each.interval.end; });
      if (work.is_product() && share != row.iterations.end() &&
          holds(share->interval, call.interval.start)) {
        const auto bound =
            roofline::bound_of(work, log_.operators_[call.operator_index].uses_tf32, peaks);
        share->products.flops += work.flops;
        at_peak_ns[share - row.iterations.begin()] += bound ? bound->compute_ns : 0;
      }
    }
    const LocalStretches modelled = united(own_.kernels);
    for (std::size_t k = 0; k < row.iterations.size(); ++k) {
      BusyInterval& share = row.iterations[k];
      share.products.at_peak_ns = static_cast<float>(at_peak_ns[k]);
      share.products.unmodelled_ns =
          static_cast<float>(share.busy.compute_ns - length_within(modelled, share.interval));
    }
  }

  std::vector<OperatorUse> uses(const DeviceLog& device, LocalInterval core) const {
    std::vector<std::vector<std::uint32_t>> by_operator(works_.size());
    Nanos all_ns = 0;
    for (std::uint32_t index = 0; index < own_.calls.size(); ++index) {
      if (const OperatorCall& call = own_.calls[index]; holds(core, call.interval.start)) {
        by_operator[call.operator_index].push_back(index);
        all_ns += call.ns;
      }
    }
    const LocalStretches crowded = crowded_stretches(device);
    const std::vector<std::uint32_t> ends = chain_ends();
    std::vector<OperatorUse> uses;
    for (const std::vector<std::uint32_t>& calls : by_operator) {
      Nanos ns = 0;
      for (const std::uint32_t call : calls) {
        ns += own_.calls[call].ns;
      }
      if (static_cast<double>(ns) > kLeastOperatorShare * static_cast<double>(all_ns)) {
        uses.push_back(use_of(calls, crowded));
        add_chain(calls, ends, uses.back());
      }
    }
    return uses;
  }

 private:
  /// Calls of one operator in a row are a loop over tensors, and no chain.
  double passed_to(const OperatorCall& call) const {
    if (call.previous == kNoIndex ||
        own_.calls[call.previous].operator_index == call.operator_index) {
      return 0;
    }
    return bytes_passed_on(works_[own_.calls[call.previous].operator_index],
                           works_[call.operator_index]);
  }

  /// For each call, the last of its chain.
  std::vector<std::uint32_t> chain_ends() const {
    std::vector<std::uint32_t> ends(own_.calls.size(), kNoIndex);
    for (auto index = static_cast<std::uint32_t>(ends.size()); index-- > 0;) {
      ends[index] = ends[index] == kNoIndex ? index : ends[index];
      if (passed_to(own_.calls[index]) > 0) {
        ends[own_.calls[index].previous] = ends[index];
      }
    }
    return ends;
  }

  OperatorUse use_of(const std::vector<std::uint32_t>& calls, const LocalStretches& crowded) const {
    std::vector<std::uint32_t> judged = calls;
    std::erase_if(judged, [&](std::uint32_t index) {
      const OperatorCall& call = own_.calls[index];
      return static_cast<double>(length_within(crowded, call.interval)) >
             kMostOverlapOfLoneCall * static_cast<double>(call.ns);
    });
    const bool is_overlapped = judged.empty();
    if (is_overlapped) {
      judged = calls;
    }
    const auto middle = judged.begin() + (std::ssize(judged) - 1) / 2;
    std::ranges::nth_element(judged, middle, {},
                             [&](std::uint32_t index) { return own_.calls[index].ns; });
    const OperatorCall& typical = own_.calls[*middle];
    const Operator& known = log_.operators_[typical.operator_index];
    OperatorUse use{.key = known.key,
                    .origin = known.origin,
                    .calls = std::ssize(calls),
                    .typical_ns = typical.ns,
                    .is_overlapped = is_overlapped,
                    .uses_tf32 = known.uses_tf32};
    if (typical.kernel != kNoIndex) {
      std::tie(use.kernel, use.kernel_name) = log_.kernels_[typical.kernel];
    }
    return use;
  }

  void add_chain(const std::vector<std::uint32_t>& calls, const std::vector<std::uint32_t>& ends,
                 OperatorUse& use) const {
    std::vector<std::uint32_t> longest;
    for (const std::uint32_t index : calls) {
      const double passed = passed_to(own_.calls[index]);
      if (passed == 0) {
        continue;
      }
      const double bytes = works_[own_.calls[index].operator_index].bytes.value_or(passed);
      use.fusable_share += std::min(1.0, passed / bytes) / static_cast<double>(calls.size());
      std::vector<std::uint32_t> chain{ends[index]};
      while (chain.size() < kLongestChainKept && passed_to(own_.calls[chain.back()]) > 0) {
        chain.push_back(own_.calls[chain.back()].previous);
      }
      if (chain.size() > longest.size()) {
        longest = std::move(chain);
      }
    }
    std::ranges::reverse(longest);
    for (const std::uint32_t index : longest) {
      use.chain.emplace_back(
          Origin::read(log_.operators_[own_.calls[index].operator_index].origin).operator_name);
    }
  }

  const OperatorLog& log_;
  const DeviceCalls& own_;
  std::vector<roofline::Work> works_;  ///< For each operator.
};

OperatorLog::KnownOrigin OperatorLog::known_origin(StringId origin, const StringTable& strings) {
  const auto [known, is_new] = origins_.try_emplace(origin);
  if (is_new) {
    const Origin read = Origin::read(strings[origin]);
    const auto [index, is_new_key] =
        operators_by_key_.try_emplace(roofline::operator_key(read), kNoIndex);
    if (is_new_key && roofline::work_of(read)) {
      index->second = static_cast<std::uint32_t>(operators_.size());
      operators_.push_back({index->first, strings[origin]});
    }
    known->second = {index->second, read.continues_call};
  }
  return known->second;
}

void OperatorLog::add(const Kernel& kernel, const StringTable& strings) {
  // Most runs without origins are large, and pay nothing here.
  if (kernel.origin == StringId{}) {
    return;
  }
  const auto [operator_index, continues_call] = known_origin(kernel.origin, strings);
  DeviceCalls& device = devices_[kernel.device];
  Launch& launch = device.launches.emplace_back(Launch{{kernel.start, kernel.end},
                                                       kernel.correlation,
                                                       kernel.stream,
                                                       operator_index,
                                                       kNoIndex,
                                                       continues_call});
  if (operator_index == kNoIndex) {
    return;
  }
  const auto [known, is_new] =
      kernels_by_name_.try_emplace({operator_index, kernel.name}, kernels_.size());
  if (is_new) {
    kernels_.emplace_back(kernel, strings[kernel.name]);
    Operator& own = operators_[operator_index];
    own.uses_tf32 = own.uses_tf32 || roofline::is_tf32_kernel(strings[kernel.name]);
  }
  launch.kernel = known->second;
  extend(device.kernels, launch.interval);
}

void OperatorLog::add(const MemoryOp& operation, const StringTable& strings) {
  if (operation.origin != StringId{} && roofline::stays_on_device(operation.kind)) {
    const auto [operator_index, continues_call] = known_origin(operation.origin, strings);
    devices_[operation.device].launches.push_back({{operation.start, operation.end},
                                                   operation.correlation,
                                                   operation.stream,
                                                   operator_index,
                                                   kNoIndex,
                                                   continues_call});
  }
}

void OperatorLog::end_process() {
  for (auto& [index, device] : devices_) {
    std::vector<Launch> launches = std::exchange(device.launches, {});
    std::ranges::sort(launches, {}, [](const Launch& launch) {
      return std::pair(launch.correlation, launch.interval.start);
    });
    std::vector<std::uint32_t> open(operators_.size(), kNoIndex);
    std::map<StreamId, std::uint32_t> last_on_stream;
    for (const Launch& launch : launches) {
      std::uint32_t& last = last_on_stream.try_emplace(launch.stream, kNoIndex).first->second;
      if (launch.operator_index == kNoIndex) {
        last = kNoIndex;
        continue;
      }
      std::uint32_t& own = open[launch.operator_index];
      if (!launch.continues_call) {
        own = static_cast<std::uint32_t>(device.calls.size());
        device.calls.push_back({.interval = launch.interval,
                                .operator_index = launch.operator_index,
                                .previous = last});
      }
      // Without one, the call began before what was read.
      if (own != kNoIndex) {
        OperatorCall& call = device.calls[own];
        call.interval = hull(call.interval, launch.interval);
        call.ns += launch.interval.length();
        if (launch.interval.length() > call.longest_ns) {
          call.longest_ns = launch.interval.length();
          call.kernel = launch.kernel;
        }
      }
      last = own;
    }
  }
}

void OperatorLog::measure(const DeviceLog& device, LocalInterval core, RowSummary& row) const {
  if (const auto own = devices_.find(row.device.value_or(kUnknown));
      own != devices_.end() && !own->second.calls.empty()) {
    const Measurement measurement(*this, own->second);
    measurement.measure_products(row);
    row.operators = measurement.uses(device, core);
  }
}

}  // namespace dprof::analysis
