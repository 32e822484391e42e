#include "analysis/reduce/reduce_rank.h"

#include <algorithm>
#include <tuple>

#include "analysis/iterations/cadence.h"
#include "analysis/iterations/marker_finder.h"
#include "analysis/model/options.h"
#include "analysis/reduce/call_log.h"
#include "analysis/reduce/copy_collectives.h"
#include "analysis/reduce/kernel_classifier.h"
#include "analysis/reduce/last_seen.h"
#include "analysis/reduce/operator_log.h"
#include "analysis/reduce/rows.h"
#include "analysis/reduce/survey.h"
#include "analysis/reduce/unmatched_communication.h"
#include "trace/quality.h"
#include "trace/window_reader.h"

namespace dprof::analysis {
namespace {

constexpr TableSet kReducedTables{Table::kKernels,    Table::kMemoryOps,     Table::kCudaCalls,
                                  Table::kSyncs,      Table::kRanges,        Table::kOpenRanges,
                                  Table::kOperations, Table::kMpiCalls,      Table::kCompletions,
                                  Table::kHeartbeats, Table::kMemoryReadings};

/// A process with under one part in this many of the main one's events only set things up.
constexpr std::size_t kSideProcessShare = 4;

/// Room for this many launches is made at once, which spares copying them as the logs grow.
constexpr std::size_t kMostReserved = 1 << 16;

/// When the process was captured at `level` or more.
std::vector<LocalInterval> capture_intervals(const Process& process, CaptureLevel level) {
  std::vector<CaptureChange> changes = process.facts.capture_changes;
  std::ranges::stable_sort(changes, {}, &CaptureChange::time);
  // A first change to less than everything ends a capture, unless no event precedes it.
  const LocalTime first_event = process.extent().value_or(LocalInterval{}).start;
  const bool on_at_first = changes.empty() || (changes.front().level != CaptureLevel::kFull &&
                                               first_event < changes.front().time);
  changes.insert(changes.begin(),
                 {LocalTime::min(), on_at_first ? CaptureLevel::kFull : CaptureLevel::kOff});
  changes.push_back({LocalTime::max()});
  LocalStretches captured;
  for (std::size_t i = 0; i + 1 < changes.size(); ++i) {
    if (changes[i].level >= level) {
      extend(captured, {changes[i].time, changes[i + 1].time});
    }
  }
  return captured;
}

const SourceStatus* last_status(const Process& process, std::string_view source) {
  const std::vector<SourceStatus>& all = process.facts.sources;
  const auto last =
      std::ranges::find(all.rbegin(), all.rend(), string_id(source), &SourceStatus::source);
  return last == all.rend() ? nullptr : &*last;
}

class RankReduction {
 public:
  RankReduction(const RankSlice& slice, const RankSurvey* survey, const Options& options,
                BatchObserver* observer)
      : survey_(survey),
        options_(options),
        observer_(observer),
        summary_{.slice = slice},
        classifier_(options.comm_pattern),
        calls_(summary_),
        markers_(WantedMarker(options.iteration_range), true,
                 survey != nullptr ? survey->marker : std::nullopt) {}

  RankSummary run(std::span<const Process* const> processes,
                  std::span<const LocalInterval> borrowed) {
    const Process& main = main_process(processes);
    describe(main);
    for (const Process* process : processes) {
      summary_.complete =
          summary_.complete && (process->role != ProcessRole::kRank || ended_by_itself(*process));
      read(*process, process == &main);
      if (process != &main && process->role == ProcessRole::kRank &&
          kSideProcessShare * process->event_count() >= main.event_count()) {
        summary_.quality["ranks_with_several_processes"] = 1;
      }
    }
    activity_.host_span = host_span_.interval();
    activity_.has_gpu_records = !activity_.devices.empty();
    if (survey_ != nullptr) {
      follow_survey(*survey_);
    }
    note_devices_without_work(main);
    calls_.order_calls();
    order_host_calls();
    if (borrowed.empty()) {
      look_for_cadence();
    } else {
      borrow_iterations(summary_, borrowed);
    }
    // One that was counted stays, since the next one begins where it ends.
    std::erase_if(summary_.iterations, [&](const HostIteration& iteration) {
      return iteration.interval.end < summary_.slice.counted_until;
    });
    measure_rows(activity_, summary_);
    calls_.assign_rows();
    unmatched_.finish();
    for (RowSummary& row : summary_.rows) {
      std::tie(row.hardware, row.hardware_name) = devices_[row.device.value_or(kUnknown)];
      if (row.device) {
        operators_.measure(activity_.devices[*row.device], summary_.slice.core, row);
      }
    }
    summary_.last_seen = last_seen_.finish(main.ending);
    return std::move(summary_);
  }

 private:
  void order_host_calls() {
    HostCalls& host = activity_.host;
    host.mpi = united(std::move(host.mpi));
    if (!std::ranges::is_sorted(host.launches, {}, &HostLaunch::time)) {
      std::ranges::stable_sort(host.launches, {}, &HostLaunch::time);
    }
  }

  /// A doubtful marker stays only if there is no cadence.
  void look_for_cadence() {
    if (options_.iteration_range.empty() && (!marker_ || marker_->is_doubtful)) {
      find_iterations_by_cadence(summary_, activity_.host,
                                 survey_ != nullptr ? survey_->cadence : std::nullopt);
    }
  }

  void mark_iterations(const StringTable& strings) {
    if (survey_ == nullptr) {
      marker_ = markers_.choose();
    } else if (survey_->marker) {
      marker_ = {*survey_->marker};
    }
    if (marker_) {
      markers_.mark(marker_->marker, strings, summary_);
      activity_.is_by_profiler_step = marker_->marker.tier == Marker::Tier::kProfilerStep;
    }
  }

  /// Gives the rank the same rows in every window, whatever it did in this one.
  void follow_survey(const RankSurvey& survey) {
    for (const DeviceIndex device : survey.devices) {
      activity_.devices.try_emplace(device);
    }
    summary_.contradicts_survey =
        activity_.devices.size() > survey.devices.size() ||
        (survey.devices.empty() && activity_.uses_gpu && !survey.uses_nccl);
    activity_.has_gpu_records = !survey.devices.empty();
    activity_.uses_gpu = survey.uses_nccl;
    activity_.uses_mpi = survey.uses_mpi;
    activity_.host_span = survey.host_span;
    summary_.quality[std::string(kLostEvents)] = survey.unreadable_events;
  }

  static bool ended_by_itself(const Process& process) {
    return process.ending && process.ending->kind != EndKind::kSignalled;
  }

  void describe(const Process& main) {
    summary_.rank = main.rank.value_or(Rank{});
    summary_.host = main.host;
    summary_.clock = main.clock;
    summary_.complete = true;
    const SourceStatus* gloo = last_status(main, "gloo");
    activity_.uses_gloo = gloo != nullptr && gloo->available;
    summary_.full_capture = capture_intervals(main, CaptureLevel::kFull);
    summary_.any_capture = capture_intervals(main, CaptureLevel::kLight);
    if (const SourceStatus* cuda = last_status(main, "cuda"); cuda != nullptr && !cuda->available) {
      const std::string& reason = main.facts.strings[cuda->reason];
      summary_.gpu_not_collected = reason.empty() ? "no reason was recorded" : reason;
    }
  }

  void read(const Process& process, bool is_main) {
    if (const std::optional<LocalInterval> extent = process.extent()) {
      const LocalInterval seen = intersection(*extent, summary_.slice.read);
      if (seen.start <= seen.end) {
        summary_.extent = hull(summary_.extent.value_or(seen), seen);
      }
    }
    for (const Device& device : process.facts.devices) {
      devices_.try_emplace(device.index, device, process.facts.strings[device.name]);
    }
    for (const QualityCount& count : process.facts.quality) {
      summary_.lost_events += count.counter == string_id(kLostEvents) ? count.count : 0;
    }
    calls_.begin_process(process);
    if (observer_ != nullptr) {
      observer_->begin_process(process);
    }
    WindowReader reader(process, kReducedTables, summary_.slice.read);
    LaunchTimes launches;
    const std::size_t room = std::min(reader.most_events(), kMostReserved);
    launches.reserve(room);
    if (survey_ != nullptr && is_main && survey_->devices.size() == 1) {
      DeviceLog& device = activity_.devices[*survey_->devices.begin()];
      device.work.reserve(room);
      device.compute.reserve(room);
    }
    CopyCollectives copy_collectives(process, summary_, calls_);
    GlooWaits gloo;
    while (const Batch* batch = reader.next()) {
      add_kernels(*batch, launches);
      add_operations(*batch);
      const std::vector<CopiedSpan> copy_spans = copy_collectives.add(*batch);
      add_copies(*batch, copy_spans);
      const std::vector<GlooWait> gloo_waits = gloo.add(*batch);
      if (is_main) {
        add_host_activity(*batch, gloo_waits);
        add_memory_readings(*batch);
      }
      if (observer_ != nullptr) {
        observer_->add(
            {*batch, kernel_spans_, operation_spans_, reader.horizon(), copy_spans, gloo_waits});
      }
    }
    if (is_main) {
      mark_iterations(reader.strings());
    }
    calls_.end_process(launches);
    operators_.end_process();
    for (auto& [index, device] : activity_.devices) {
      device.end_process(launches, summary_);
    }
    if (is_main) {
      activity_.host.launches = launches.of_kernels_and_graphs();
    }
    summary_.quality[std::string(kLostEvents)] += reader.unreadable_events();
  }

  template <class Row>
  bool is_usable(const Row& row) {
    if (!is_timed(row) && holds(summary_.slice.core, row.start)) {
      ++summary_.quality["untimed_events"];
    }
    return is_timed(row);
  }

  void add_kernels(const Batch& batch, LaunchTimes& launches) {
    kernel_spans_.clear();
    for (const Kernel& kernel : batch.kernels) {
      if (!is_usable(kernel)) {
        kernel_spans_.push_back(kUntimedKernel);
        continue;
      }
      const bool communicates = classifier_.communicates(kernel.name, batch.strings);
      kernel_spans_.push_back(communicates ? calls_.add(kernel, batch.strings) : kNoIndex);
      if (!communicates) {
        unmatched_.add_compute(kernel, batch.strings);
        operators_.add(kernel, batch.strings);
      }
      activity_.devices[kernel.device].add(communicates ? WorkKind::kComm : WorkKind::kCompute,
                                           {kernel.start, kernel.end}, kernel.correlation);
    }
    for (const CudaCall& call : batch.cuda_calls) {
      launches.add(call, batch.strings);
    }
  }

  void add_copies(const Batch& batch, std::span<const CopiedSpan> spans) {
    for (std::size_t index = 0; index < batch.memory_ops.size(); ++index) {
      const MemoryOp& copy = batch.memory_ops[index];
      if (!is_usable(copy)) {
        continue;
      }
      const bool communicates = !spans.empty() && spans[index].span != kNoIndex;
      DeviceLog& device = activity_.devices[copy.device];
      if (communicates) {
        extend(device.comm, {spans[index].start, copy.end});
      } else {
        operators_.add(copy, batch.strings);
      }
      device.add(communicates ? WorkKind::kComm : WorkKind::kMemory, {copy.start, copy.end},
                 copy.correlation);
    }
  }

  void add_operations(const Batch& batch) {
    operation_spans_.clear();
    for (const Operation& operation : batch.operations) {
      operation_spans_.push_back(calls_.add(operation, batch.strings));
      activity_.uses_mpi = activity_.uses_mpi || operation.library == Library::kMpi;
      activity_.uses_gpu = activity_.uses_gpu || operation.library == Library::kNccl;
    }
    for (const Completion& completion : batch.completions) {
      calls_.add(completion);
    }
  }

  void add_host_activity(const Batch& batch, std::span<const GlooWait> gloo_waits) {
    if (survey_ == nullptr) {
      host_span_.add(batch);
    }
    if (survey_ == nullptr || survey_->marker) {
      markers_.add(batch);
    }
    for (const CudaCall& call : batch.cuda_calls) {
      if (call.kind >= CudaCallKind::kEventSync || call.kind == CudaCallKind::kBlockingCopy) {
        activity_.host.syncs.push_back(call.start);
      }
    }
    for (const MpiCall& call : batch.mpi_calls) {
      activity_.uses_mpi = true;
      summary_.note_activity({call.start, call.end});
      if (!HostSpan::is_bound(call)) {
        extend(activity_.host.mpi, {call.start, call.end});
      }
    }
    for (const GlooWait& wait : gloo_waits) {
      extend(activity_.host.mpi, wait.interval);
    }
    last_seen_.add(batch);
    if (!activity_.uses_gloo) {
      unmatched_.add_ranges(batch);
    }
  }

  void add_memory_readings(const Batch& batch) {
    for (const MemoryReading& reading : batch.memory_readings) {
      summary_.memory_readings.push_back(reading);
      for (const StringId text : {reading.phase, reading.origin, reading.stack, reading.holders}) {
        if (text != StringId{}) {
          summary_.memory_texts.try_emplace(text.value, batch.strings[text]);
        }
      }
    }
  }

  /// A GPU that was not traced, or not while it worked, is still no reason to report MPI figures.
  void note_devices_without_work(const Process& main) {
    const SourceStatus* cuda = last_status(main, "cuda");
    const bool sampled = summary_.full_capture != summary_.any_capture;
    activity_.uses_gpu = activity_.uses_gpu || (cuda != nullptr && (!cuda->available || sampled));
    if (!activity_.devices.empty()) {
      return;
    }
    for (const Communicator& communicator : main.facts.communicators) {
      if (activity_.uses_gpu && communicator.device != kUnknown) {
        activity_.devices.try_emplace(communicator.device);
      }
    }
  }

  const RankSurvey* survey_;

  const Options& options_;
  BatchObserver* observer_;
  RankSummary summary_;
  RankActivity activity_;
  KernelClassifier classifier_;
  CallLog calls_;
  MarkerFinder markers_;
  std::optional<MarkerChoice> marker_;
  LastSeenLog last_seen_;
  UnmatchedCommunicationLog unmatched_{summary_};
  OperatorLog operators_;
  std::map<DeviceIndex, std::pair<Device, std::string>> devices_;  ///< With their names.
  HostSpan host_span_;
  std::vector<SpanIndex> kernel_spans_;
  std::vector<SpanIndex> operation_spans_;
};

}  // namespace

RankSummary reduce_rank(std::span<const Process* const> processes, const RankSlice& slice,
                        const RankSurvey* survey, const Options& options, BatchObserver* observer,
                        std::span<const LocalInterval> borrowed) {
  return RankReduction(slice, survey, options, observer).run(processes, borrowed);
}

}  // namespace dprof::analysis
