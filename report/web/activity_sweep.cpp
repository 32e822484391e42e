#include "report/web/activity_sweep.h"

#include <algorithm>
#include <array>

#include "analysis/reduce/kernel_classifier.h"
#include "trace/window_reader.h"

namespace dprof::report {
namespace {

/// What can be under way on a row, several times over.
enum Load : std::uint8_t {
  kComputing,
  kCommunicating,
  kAwaiting,
  kTransferring,
  kCopying,
  kLoads,
};

class Sweep {
 public:
  using Visit = std::function<void(Activity, Nanos)>;

  Sweep(AlignedTime start, const Visit& visit) : since_(start), now_(start), visit_(visit) {}

  void add(Load load, AlignedInterval interval) {
    if (interval.length() > 0) {
      edges_.push_back({interval.start, load, 1});
      edges_.push_back({interval.end, load, -1});
    }
  }

  /// Nothing more will start before `horizon`.
  void advance(AlignedTime horizon) {
    // Edges come nearly in order, which a merge sort is quick at.
    std::ranges::stable_sort(edges_, {}, &Edge::time);
    auto edge = edges_.begin();
    for (; edge != edges_.end() && edge->time < horizon; ++edge) {
      if (edge->time > now_) {
        change_to(activity());
        now_ = edge->time;
      }
      under_way_[edge->load] += edge->step;
    }
    edges_.erase(edges_.begin(), edge);
  }

  void finish() {
    advance(AlignedTime::max());
    change_to(Activity::kIdle);
  }

 private:
  struct Edge {
    AlignedTime time;
    Load load;
    int step;
  };

  Activity activity() const {
    const auto is = [&](Load load) { return under_way_[load] > 0; };
    const bool computes = is(kComputing);
    if (!is(kCommunicating) && !is(kAwaiting) && !is(kTransferring)) {
      return computes ? Activity::kCompute : is(kCopying) ? Activity::kMemory : Activity::kIdle;
    }
    if (computes) {
      return Activity::kOverlap;
    }
    if (is(kTransferring)) {
      return Activity::kTransfer;
    }
    return is(kAwaiting) ? Activity::kWaiting : Activity::kCommunication;
  }

  void change_to(Activity next) {
    if (next != current_) {
      if (now_ > since_) {
        visit_(current_, now_ - since_);
      }
      since_ = now_;
      current_ = next;
    }
  }

  std::vector<Edge> edges_;
  std::array<int, kLoads> under_way_{};
  Activity current_ = Activity::kIdle;
  AlignedTime since_;
  AlignedTime now_;
  const Visit& visit_;
};

/// One process's share of a row.
class RowReader {
 public:
  RowReader(const Timeline& timeline, const Process& process, const RowRecord& row)
      : process_(process),
        row_(row),
        clock_(timeline.overlay().clocks()[process.clock]),
        reader_(process, row.measured_by_mpi ? TableSet{Table::kMpiCalls}
                                             : TableSet{Table::kKernels, Table::kMemoryOps}) {}

  AlignedTime horizon() const { return horizon_; }

  void read_window(analysis::KernelClassifier& classifier, Sweep& sweep) {
    const Batch* batch = reader_.next();
    if (batch == nullptr) {
      horizon_ = AlignedTime::max();
      return;
    }
    const auto add = [&](Load load, const auto& event) {
      const AlignedInterval interval{clock_.to_aligned(event.start), clock_.to_aligned(event.end)};
      horizon_ = std::max(horizon_, interval.start);
      sweep.add(load, interval);
    };
    for (const Kernel& kernel : batch->kernels) {
      if (kernel.device == row_.device) {
        add(classifier.communicates(kernel.name, batch->strings) ? kCommunicating : kComputing,
            kernel);
      }
    }
    for (const MemoryOp& copy : batch->memory_ops) {
      if (copy.device == row_.device) {
        add(kCopying, copy);
      }
    }
    // Without a GPU, a rank computes between its MPI calls. After the last one it may be stuck.
    for (const MpiCall& call : batch->mpi_calls) {
      if (last_call_end_ && was_captured({*last_call_end_, call.start})) {
        add(kComputing, LocalInterval{*last_call_end_, call.start});
      }
      add(kCommunicating, call);
      last_call_end_ = std::max(last_call_end_.value_or(call.end), call.end);
    }
  }

 private:
  bool was_captured(LocalInterval gap) const {
    return std::ranges::none_of(process_.facts.capture_changes, [&](const CaptureChange& change) {
      return change.level == CaptureLevel::kOff && gap.start <= change.time &&
             change.time < gap.end;
    });
  }

  const Process& process_;
  const RowRecord& row_;
  const clocksync::ClockFit& clock_;
  WindowReader reader_;
  AlignedTime horizon_ = AlignedTime::min();
  std::optional<LocalTime> last_call_end_;
};

}  // namespace

void sweep_activity(const Timeline& timeline, const Group& group, analysis::RowIndex row,
                    const std::function<void(Activity, Nanos)>& visit) {
  const Overlay& overlay = timeline.overlay();
  const RowRecord& record = overlay.rows()[row];
  Sweep sweep(overlay.extent().start, visit);
  std::vector<RowReader> readers;
  readers.reserve(group.processes.size());
  for (const Process* process : group.processes) {
    readers.emplace_back(timeline, *process, record);
  }

  analysis::KernelClassifier classifier(timeline.comm_pattern());
  std::optional<AlignedTime> gloo_end;
  const auto laggard = [&] { return std::ranges::min_element(readers, {}, &RowReader::horizon); };
  for (AlignedTime done = AlignedTime::min(); !readers.empty() && done != AlignedTime::max();) {
    laggard()->read_window(classifier, sweep);
    const AlignedTime horizon = laggard()->horizon();
    for (const MemberRecord* member : overlay.members(row, {done, horizon})) {
      if (member->interval.start >= done && member->is_on_host == record.measured_by_mpi) {
        sweep.add(kAwaiting, {member->interval.start, member->transfer_start});
        sweep.add(kTransferring, {member->transfer_start, member->interval.end});
        // Gloo has no calls of its own between which a rank without a GPU would compute.
        if (member->is_gloo) {
          sweep.add(kComputing,
                    {gloo_end.value_or(member->interval.start), member->interval.start});
          gloo_end = std::max(gloo_end.value_or(member->interval.end), member->interval.end);
        }
      }
    }
    sweep.advance(horizon);
    done = horizon;
  }
  sweep.finish();
}

}  // namespace dprof::report
