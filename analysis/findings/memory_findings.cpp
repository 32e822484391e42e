#include "analysis/findings/memory_findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "analysis/findings/rule.h"
#include "analysis/host/places.h"
#include "analysis/model/wording.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

constexpr std::string_view kLeakAdvice =
    "Look for tensors that outlive their step, such as a list of outputs, or a sum of losses "
    "without .detach() or .item(). torch.cuda.memory._record_memory_history() shows the line that "
    "allocated each.";

/// Below this share of the GPU, more than CUDA's and NCCL's own buffers keep the process out.
constexpr double kUsualCapacityShare = 0.85;

constexpr std::array<std::pair<const char*, const char*>, 4> kHolderNames{
    {{"parameters", "parameters"},
     {"gradients", "gradients"},
     {"optimizer_state", "optimizer state"},
     {"other", "activations and other tensors"}}};

Where where_of_error(const MemoryError& error) {
  return {error.file, error.line, error.function, error.place.module, error.place.operator_name};
}

/// "3 hours". A forecast is no more exact than that.
std::string rough_duration(double seconds) {
  constexpr std::array<std::pair<double, const char*>, 3> kUnits{
      {{86400, "day"}, {3600, "hour"}, {60, "minute"}}};
  for (const auto& [unit, name] : kUnits) {
    if (seconds >= 2 * unit) {
      return counted(std::llround(seconds / unit), name);
    }
  }
  return counted(std::max(1LL, std::llround(seconds)), "second");
}

std::string holders_sentence(const MemoryError& error) {
  std::vector<std::pair<std::int64_t, const char*>> parts;
  for (const auto& [key, name] : kHolderNames) {
    if (const auto held = error.holders.find(key); held != error.holders.end()) {
      parts.emplace_back(held->second, name);
    }
  }
  std::ranges::stable_sort(parts, std::greater(), [](const auto& part) { return part.first; });
  std::string text = fmt::format("Tensors held {}", format_bytes(error.allocated_bytes));
  for (const auto& part : parts) {
    text += fmt::format("{} {} {}", &part == parts.data() ? ":" : ",", part.second,
                        format_bytes(part.first));
  }
  return text + ".";
}

std::vector<std::string> error_evidence(const MemoryError& error, const DeviceMemory& device) {
  std::vector<std::string> evidence;
  if (error.carried_bytes && *error.carried_bytes <= error.allocated_bytes) {
    evidence.push_back(fmt::format("{} was there before this iteration, which added {}",
                                   format_bytes(*error.carried_bytes),
                                   format_bytes(error.allocated_bytes - *error.carried_bytes)));
  }
  evidence.push_back(fmt::format("another {} was reserved but free, in pieces that did not fit",
                                 format_bytes(error.reserved_bytes - error.allocated_bytes)));
  if (error.capacity_bytes && device.device_bytes &&
      static_cast<double>(*error.capacity_bytes) <
          kUsualCapacityShare * static_cast<double>(*device.device_bytes)) {
    evidence.insert(
        evidence.begin(),
        fmt::format("the allocator could get only {} of the GPU's {}: other processes or libraries "
                    "hold the rest, or a memory fraction is set",
                    format_bytes(*error.capacity_bytes), format_bytes(*device.device_bytes)));
  }
  return evidence;
}

std::string error_advice(const MemoryError& error, const DeviceMemory& device) {
  if (error.capacity_bytes && error.requested_bytes > *error.capacity_bytes) {
    return "This one tensor is larger than all the memory there is. Check its shape, or compute it "
           "in pieces.";
  }
  if (device.growth) {
    return fmt::format("Memory grew by {} a step until then; see `memory_growth`.",
                       format_bytes(device.growth->bytes_per_step));
  }
  if (error.reserved_bytes - error.allocated_bytes >= error.requested_bytes) {
    return "Enough was free, but not in one piece. If it is not set, try "
           "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
  }
  const auto other = error.holders.find("other");
  if (other == error.holders.end()) {
    return "Keep less on this GPU: a smaller batch, a narrower type, or a model that is sharded "
           "over more GPUs.";
  }
  return error.allocated_bytes - other->second > other->second + error.requested_bytes
             ? "The model's own state takes most of it. Shard that over more GPUs, or store it in "
               "a narrower type."
             : "Run fewer samples at a time, or keep fewer activations, as "
               "torch.utils.checkpoint does in training.";
}

const DeviceMemory& device_of_error(const GpuMemory& memory, const MemoryError& error) {
  return *std::ranges::find_if(memory.devices, [&](const DeviceMemory& device) {
    return device.rank == error.rank && device.device == error.device;
  });
}

/// One finding for all ranks that stopped at the same line. It describes the first of them.
Finding out_of_memory(const Result& result, const std::vector<const MemoryError*>& errors) {
  const MemoryError& error = *errors.front();
  const DeviceMemory& device = device_of_error(result.memory, error);
  const Nanos lead_ns = result.median_iteration_ns.value_or(kSecond);
  std::set<Rank> ranks;
  for (const MemoryError* each : errors) {
    ranks.insert(each->rank);
  }
  Finding finding{
      .kind = "out_of_memory",
      .ranks = {ranks.begin(), ranks.end()},
      .cause = std::string(name_of(error.outcome)),
      .advice = error_advice(error, device),
      .evidence = error_evidence(error, device),
      .example = AlignedInterval{std::max(result.extent.start, error.time - lead_ns), error.time},
      .where = where_of_error(error)};
  const auto with = [](std::string_view before, const std::string& text) {
    return text.empty() ? text : std::string(before) + text;
  };
  finding.message = fmt::format(
      "Rank {} ran out of GPU memory{}{}, and {}. It asked for {}{}{}. {}", error.rank.value,
      error.place.iteration ? fmt::format(" in iteration {}", *error.place.iteration) : "",
      with(" at ", describe_line(error)),
      error.outcome == ErrorOutcome::kFatal && error.ending ? describe_ending(*error.ending)
                                                            : "was not seen to go on",
      format_bytes(error.requested_bytes), with(" ", describe_place(error.place)),
      error.capacity_bytes ? ", with room for " + format_bytes(*error.capacity_bytes) + " in all"
                           : "",
      holders_sentence(error));
  ranks.erase(error.rank);
  if (!ranks.empty()) {
    finding.message +=
        fmt::format(" {} ran out {}too.", capitalised(name_ranks({ranks.begin(), ranks.end()})),
                    error.line ? "there " : "");
  }
  return finding;
}

std::string forecast(const DeviceMemory& device, const MemoryGrowth& growth, const Result& result) {
  for (const MemoryError& error : result.memory.errors) {
    if (error.rank == device.rank && error.device == device.device &&
        error.outcome != ErrorOutcome::kCaught) {
      return "It then ran out.";
    }
  }
  if (!growth.steps_left) {
    return "How much room is left was not recorded.";
  }
  const double seconds = result.steady ? static_cast<double>(*growth.steps_left) *
                                             static_cast<double>(result.steady->mean_step_ns) /
                                             static_cast<double>(kSecond)
                                       : 0;
  return fmt::format("At that rate its peak fills the {} that it can have within another {}{}.",
                     format_bytes(device.capacity_bytes.value_or(device.device_bytes.value_or(0))),
                     counted(*growth.steps_left, "step"),
                     result.steady ? ", or " + rough_duration(seconds) : "");
}

/// Describes the device that runs out first.
std::optional<Finding> memory_growth(const Result& result) {
  std::set<Rank> ranks;
  const DeviceMemory* first = nullptr;
  MemoryGrowth growth;
  const auto urgency = [](const MemoryGrowth& each) {
    return std::pair(each.steps_left.value_or(INT64_MAX), -each.bytes_per_step);
  };
  for (const DeviceMemory& device : result.memory.devices) {
    if (device.growth) {
      ranks.insert(device.rank);
      if (first == nullptr || urgency(*device.growth) < urgency(growth)) {
        first = &device;
        growth = *device.growth;
      }
    }
  }
  if (first == nullptr) {
    return std::nullopt;
  }
  Finding finding{.kind = "memory_growth",
                  .ranks = {ranks.begin(), ranks.end()},
                  .advice = std::string(kLeakAdvice)};
  finding.message =
      fmt::format("Rank {}'s GPU memory grows by {} a step. {}", first->rank.value,
                  format_bytes(growth.bytes_per_step), forecast(*first, growth, result));
  ranks.erase(first->rank);
  if (!ranks.empty()) {
    finding.message +=
        fmt::format(" It grows on {} too.", name_ranks({ranks.begin(), ranks.end()}));
  }
  finding.evidence.push_back(
      fmt::format("{} was allocated after iteration {}, and {} after iteration {}",
                  format_bytes(growth.from_bytes), growth.from_iteration,
                  format_bytes(growth.to_bytes), growth.to_iteration));
  return finding;
}

}  // namespace

std::string describe_place(const MemoryPlace& place) {
  std::string text = place.phase.empty()          ? ""
                     : place.phase == "other"     ? "outside the passes and the optimizer"
                     : place.phase == "optimizer" ? "in the optimizer"
                                                  : "in the " + printable(place.phase) + " pass";
  const std::string& first = place.module.empty() ? place.operator_name : place.module;
  if (!first.empty()) {
    text += fmt::format("{}{}in {}", text.empty() ? "" : ", ", place.is_inferred ? "probably " : "",
                        quoted_name(first));
  }
  if (!place.module.empty() && !place.operator_name.empty()) {
    text += fmt::format(" ({})", printable(place.operator_name));
  }
  return text;
}

std::string describe_line(const MemoryError& error) {
  return error.function.empty() ? "" : Place{.where = where_of_error(error)}.describe();
}

std::vector<Finding> memory_findings(const Result& result) {
  std::vector<std::vector<const MemoryError*>> by_line;
  for (const MemoryError& error : result.memory.errors) {
    if (error.outcome != ErrorOutcome::kCaught) {
      const auto same = std::ranges::find_if(by_line, [&](const auto& errors) {
        return errors.front()->file == error.file && errors.front()->line == error.line;
      });
      (same != by_line.end() ? *same : by_line.emplace_back()).push_back(&error);
    }
  }
  std::vector<Finding> all;
  all.reserve(by_line.size() + 1);
  for (const auto& errors : by_line) {
    all.push_back(out_of_memory(result, errors));
  }
  if (std::optional<Finding> growth = memory_growth(result)) {
    all.push_back(std::move(*growth));
  }
  return all;
}

}  // namespace dprof::analysis::findings
