#include "analysis/memory/memory_log.h"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "analysis/host/places.h"
#include "analysis/model/robust.h"
#include "trace/attempts.h"
#include "trace/frames.h"
#include "trace/origin.h"

namespace dprof::analysis {
namespace {

/// A dying process may allocate once more, for a barrier or a checkpoint. One that allocates in
/// this many stretches has gone on.
constexpr int kRisesOfWork = 2;
constexpr std::size_t kMostCaughtLines = 8;
/// A peak this many times the median decides the batch size for all the other ranks.
constexpr double kUnevenRatio = 1.2;

const std::string& memory_text(const RankSummary& rank, StringId id) {
  static const std::string kNone;
  const auto found = rank.memory_texts.find(id.value);
  return found != rank.memory_texts.end() ? found->second : kNone;
}

/// The iteration that was under way, even if it never ended. Null before the first.
std::optional<int> iteration_under_way(const RankSummary& rank, LocalTime time) {
  const auto next = std::ranges::lower_bound(
      rank.iterations, time, {}, [](const HostIteration& each) { return each.interval.end; });
  if (next != rank.iterations.end()) {
    return next->interval.start < time ? std::optional(next->index) : std::nullopt;
  }
  return rank.iterations.empty() ? std::nullopt : std::optional(rank.iterations.back().index + 1);
}

MemoryPlace place_of_reading(const RankSummary& rank, const MemoryReading& reading) {
  const Origin origin = Origin::read(memory_text(rank, reading.origin));
  const HostIteration* iteration = rank.iteration_at(reading.time);
  return {.iteration = iteration != nullptr ? std::optional(iteration->index) : std::nullopt,
          .phase = memory_text(rank, reading.phase),
          .module = std::string(origin.module),
          .operator_name = std::string(origin.operator_name),
          .shapes = std::string(origin.shapes)};
}

std::map<std::string, std::int64_t> holders_in(std::string_view text, std::int64_t allocated) {
  std::map<std::string, std::int64_t> holders;
  for (const std::string_view line : frames_of(text)) {
    std::int64_t bytes = 0;
    const char* end = std::from_chars(line.begin(), line.end(), bytes).ptr;
    if (bytes > 0 && end != line.end()) {
      holders[std::string(end + 1, line.end())] = bytes;
      allocated -= std::min(bytes, allocated + 1);
    }
  }
  // More than was allocated: some of those tensors are another allocator's.
  if (holders.empty() || allocated < 0) {
    return {};
  }
  holders["other"] = allocated;
  return holders;
}

MemoryError error_of(const RankSummary& rank, const MemoryReading& reading) {
  MemoryError error{
      .rank = rank.rank,
      .device = reading.device,
      .requested_bytes = reading.requested_bytes,
      .allocated_bytes = reading.allocated_bytes,
      .reserved_bytes = reading.reserved_bytes,
      .holders = holders_in(memory_text(rank, reading.holders), reading.allocated_bytes),
      .place = place_of_reading(rank, reading),
      .stack = memory_text(rank, reading.stack)};
  const Where where = place_in(error.stack).where;
  std::tie(error.file, error.line, error.function) =
      std::tie(where.file, where.line, where.function);
  return error;
}

ErrorOutcome outcome_by(const std::optional<Ending>& ending) {
  if (ending && is_failure(*ending)) {
    return ErrorOutcome::kFatal;
  }
  const bool ended_well = ending && ending->kind == EndKind::kExited && ending->code == 0;
  return ended_well ? ErrorOutcome::kCaught : ErrorOutcome::kUnresolved;
}

void mark_uneven(GpuMemory& memory) {
  // A rank that touches a second GPU, as one that logs on device 0 does, counts by its main one.
  std::map<Rank, std::int64_t> by_rank;
  for (const DeviceMemory& device : memory.devices) {
    by_rank[device.rank] = std::max(by_rank[device.rank], device.peak_bytes);
  }
  Series peaks;
  peaks.reserve(by_rank.size());
  for (const auto& [rank, bytes] : by_rank) {
    peaks.push_back(static_cast<double>(bytes));
  }
  if (peaks.empty()) {
    return;
  }
  const double median = lower_median(std::move(peaks));
  memory.median_peak_bytes = static_cast<std::int64_t>(median);
  for (DeviceMemory& device : memory.devices) {
    device.is_uneven = static_cast<double>(device.peak_bytes) > kUnevenRatio * median;
  }
}

}  // namespace

void MemoryLog::DeviceState::add_peak(const MemoryReading& reading, MemoryPlace place) {
  summary.peak_bytes = std::max({summary.peak_bytes, reading.peak_bytes, reading.highest_bytes});
  summary.reserved_bytes = std::max(summary.reserved_bytes, reading.reserved_bytes);
  PhasePeak& phase = phases[place.phase];
  if ((!place.module.empty() || !place.operator_name.empty()) &&
      reading.peak_bytes > phase.placed_bytes) {
    phase.placed_bytes = reading.peak_bytes;
    phase.placed = place;
  }
  // A stretch that allocates nothing only inherits the peak of the one before.
  const bool is_inherited = reading.peak_bytes <= allocated_bytes;
  if (reading.peak_bytes > phase.bytes) {
    phase.bytes = reading.peak_bytes;
    phase.place = std::move(place);
  }
  if (!is_inherited && reading.peak_bytes > highest_read_bytes) {
    highest_read_bytes = reading.peak_bytes;
    highest_phase = phase.place.phase;
  }
  if (!is_inherited && last_error && ++rises_since_error >= kRisesOfWork) {
    note_caught();
  }
}

void MemoryLog::DeviceState::add_error(MemoryError error) {
  note_caught();
  error.capacity_bytes = summary.capacity_bytes;
  error.carried_bytes = carried_bytes;
  error.place.iteration = iteration;
  last_error = std::move(error);
  rises_since_error = 0;
}

void MemoryLog::DeviceState::note_caught() {
  if (!last_error) {
    return;
  }
  auto same = std::ranges::find_if(caught, [&](const MemoryError& each) {
    return each.file == last_error->file && each.line == last_error->line;
  });
  if (same != caught.end()) {
    last_error->count += same->count;
    *same = std::move(*last_error);
  } else if (caught.size() < kMostCaughtLines) {
    caught.push_back(std::move(*last_error));
  }
  last_error.reset();
}

MemoryPlace MemoryLog::DeviceState::place_of_peak() const {
  // The reading that had it was evicted, or came while nothing was captured.
  if (highest_read_bytes < summary.peak_bytes || !phases.contains(highest_phase)) {
    return {};
  }
  const PhasePeak& phase = phases.at(highest_phase);
  if (phase.placed_bytes == phase.bytes) {
    return phase.placed;
  }
  // Anything may run between the phases, so nothing is inferred there.
  if (phase.placed_bytes == kUnknown || highest_phase == "other") {
    return phase.place;
  }
  return {.iteration = phase.place.iteration,
          .phase = highest_phase,
          .module = phase.placed.module,
          .operator_name = phase.placed.operator_name,
          .is_inferred = true};
}

void MemoryLog::add_reading(const Job& job, RankIndex index, const MemoryReading& reading) {
  const RankSummary& rank = job.ranks[index];
  DeviceState& device = devices_[{rank.rank, reading.device}];
  if (reading.capacity_bytes > 0) {
    device.summary.capacity_bytes = reading.capacity_bytes;
  }
  const std::optional<int> iteration = iteration_under_way(rank, reading.time);
  if (iteration && iteration != device.iteration) {
    const bool follows = device.iteration && *device.iteration + 1 == *iteration;
    device.carried_bytes = follows ? std::optional(device.allocated_bytes) : std::nullopt;
    device.iteration = iteration;
  }
  if (reading.requested_bytes == kUnknown) {
    device.add_peak(reading, place_of_reading(rank, reading));
  } else {
    MemoryError error = error_of(rank, reading);
    error.time = job.aligned(index, reading.time);
    device.add_error(std::move(error));
  }
  device.allocated_bytes = reading.allocated_bytes;
}

void MemoryLog::add(const Job& job) {
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    for (const MemoryReading& reading : rank.memory_readings) {
      if (holds(rank.slice.core, reading.time)) {
        add_reading(job, index, reading);
      }
    }
    for (auto own = devices_.lower_bound({rank.rank, kUnknown});
         own != devices_.end() && own->first.first == rank.rank; ++own) {
      own->second.ending = rank.last_seen.ending;
      for (const RowSummary& row : rank.rows) {
        if (row.device == own->first.second && row.hardware.memory_bytes > 0) {
          own->second.summary.device_bytes = row.hardware.memory_bytes;
        }
      }
    }
  }
}

void MemoryLog::add(const Iteration& iteration) {
  for (const RowIteration& row : iteration.rows) {
    if (row.memory.allocated_bytes != kUnknown &&
        iteration.iteration_class != IterationClass::kPartial) {
      courses_[row.row].add(iteration.index, row.memory);
    }
  }
}

GpuMemory MemoryLog::finish(const std::vector<Row>& rows) const {
  std::map<std::pair<Rank, std::optional<DeviceIndex>>, const MemoryCourse*> courses;
  for (const auto& [row, course] : courses_) {
    courses[{rows[row].rank, rows[row].device}] = &course;
  }
  GpuMemory memory;
  for (auto [key, device] : devices_) {
    DeviceMemory& summary = device.summary;
    std::tie(summary.rank, summary.device) = key;
    summary.peak = device.place_of_peak();
    for (const auto& [name, phase] : device.phases) {
      summary.peak_by_phase[name] = phase.bytes;
    }
    summary.peak_by_phase.erase("");
    auto course = courses.find(key);
    course = course != courses.end() ? course : courses.find({key.first, std::nullopt});
    if (course != courses.end()) {
      summary.course = course->second->bins();
      summary.growth = course->second->growth(summary.capacity_bytes ? summary.capacity_bytes
                                                                     : summary.device_bytes);
    }
    for (const MemoryBin& bin : summary.course) {
      summary.reserved_bytes = std::max(summary.reserved_bytes, bin.reserved_bytes);
    }
    memory.devices.push_back(std::move(summary));

    if (const ErrorOutcome outcome = outcome_by(device.ending); outcome == ErrorOutcome::kCaught) {
      device.note_caught();
    } else if (device.last_error) {
      device.last_error->outcome = outcome;
      device.last_error->ending = device.ending;
      memory.errors.push_back(*device.last_error);
    }
    memory.errors.insert(memory.errors.end(), device.caught.begin(), device.caught.end());
  }
  std::ranges::stable_sort(memory.errors, {}, &MemoryError::time);
  mark_uneven(memory);
  return memory;
}

}  // namespace dprof::analysis
