#include "tests/simulator/simulator.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include "tests/simulator/recorder.h"
#include "trace/names.h"

namespace dprof::simulator {
namespace {

constexpr Nanos kCallNs = 4 * kMicrosecond;
constexpr Nanos kBetweenCallsNs = 8 * kMicrosecond;
constexpr Nanos kLaunchLatencyNs = 3 * kMicrosecond;
constexpr Nanos kBetweenKernelsNs = kMicrosecond;
constexpr Nanos kNetworkLatencyNs = 25 * kMicrosecond;
constexpr double kNetworkBytesPerNs = 40;
constexpr double kHiccupChance = 0.05;
constexpr std::size_t kLaunchQueueDepth = 1024;

/// A collective, or a send with its receive, while its members arrive.
struct Rendezvous {
  int arrived = 0;
  int left = 0;
  Nanos latest = 0;
  double pace = 1;
};

/// Communicator, function, sender, receiver and sequence number.
using RendezvousKey = std::tuple<std::uint64_t, Function, int, int, std::int64_t>;
using Network = std::map<RendezvousKey, Rendezvous>;

bool holds(const std::vector<int>& numbers, int number) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

/// Executes one rank's program.
class Worker {
 public:
  Worker(const JobPlan& plan, int rank, const std::vector<Instruction>& program)
      : plan_(plan),
        rank_(rank),
        program_(program),
        recorder_(plan, rank),
        random_(std::mt19937_64(plan.seed * 104'729 + rank)()),
        gpu_(plan.recording != Recording::kMpi),
        own_pace_(jitter(plan.noise / 4)) {}

  void begin(int iteration) {
    next_ = 0;
    const double chance = static_cast<double>(random_()) / std::minstd_rand::max();
    delay_ns_ = chance < kHiccupChance
                    ? static_cast<Nanos>(-std::log(chance / kHiccupChance) * plan_.hiccup_ns)
                    : 0;
    gpu_pace_ = own_pace_ * jitter(plan_.noise / 4);
    host_pace_ = jitter(2 * plan_.noise);
    network_pace_ = 1;
    open_ = {{"step " + std::to_string(iteration), host_}};
    for (const Fault& fault : plan_.faults) {
      if (fault.iterations.empty() || holds(fault.iterations, iteration)) {
        apply(fault);
      }
    }
  }

  /// Runs until it needs a peer that has not got as far. False if it could do nothing.
  bool advance(Network& network) {
    const auto before = std::pair(next_, arrival_.has_value());
    while (!done() && execute(program_[next_], network)) {
      ++next_;
    }
    return before != std::pair(next_, arrival_.has_value());
  }

  bool done() const { return next_ == program_.size(); }

  Nanos end(bool last, const std::function<void(Rank, const Batch&)>& store) {
    pop();
    const Nanos end = std::max(host_, streams_[kComputeStream]);
    recorder_.flush(end, last, store);
    return end;
  }

 private:
  struct Arrival {
    RendezvousKey key;
    Nanos called = 0;
    Nanos start = 0;
  };

  /// Near 1, and bell-shaped with the standard deviation `spread`.
  double jitter(double spread) {
    const double sum = static_cast<double>(random_()) + random_() + random_();
    return std::max(0.2, 1 + 2 * spread * (sum / std::minstd_rand::max() - 1.5));
  }
  Nanos vary(double ns) { return static_cast<Nanos>(ns * jitter(plan_.noise)); }

  void apply(const Fault& fault) {
    const bool named = holds(fault.ranks, rank_);
    delay_ns_ += named && fault.kind == FaultKind::kLateHost ? fault.delay_ns : 0;
    extra_kernel_ns_ += named && fault.kind == FaultKind::kExtraKernel ? fault.delay_ns : 0;
    gpu_pace_ *= named && fault.kind == FaultKind::kSlowGpu ? fault.factor : 1;
    if (fault.kind == FaultKind::kSlowNetwork &&
        place_of(plan_, fault.ranks.at(0), Axis::kData).communicator ==
            place_of(plan_, rank_, Axis::kData).communicator) {
      network_pace_ *= fault.factor;
    }
  }

  void serve_requests() {
    for (int request = 0; request < plan_.request_ranges; ++request) {
      const std::string id = std::to_string(plan_.names_requests ? requests_++ : 0);
      open_.emplace_back("request " + id + " served", host_ += kMicrosecond);
      pop();
    }
  }

  void pop() {
    host_ += kMicrosecond;
    recorder_.range(open_.back().first, {open_.back().second, host_});
    open_.pop_back();
    host_ += kMicrosecond;
  }

  /// Returns when the call began. It blocks until `until`.
  Nanos call(std::string_view name, CudaCallKind kind, Nanos until = 0) {
    const Nanos start = host_ + vary(kBetweenCallsNs * host_pace_);
    host_ = std::max(start, until) + kCallNs;
    recorder_.call(name, kind, {start, host_});
    return start;
  }

  void order(StreamId first, StreamId second) {
    recorder_.sync(SyncKind::kEventRecord, first,
                   call("cudaEventRecord", CudaCallKind::kEventRecord));
    recorder_.sync(SyncKind::kStreamWaitEvent, second,
                   call("cudaStreamWaitEvent", CudaCallKind::kStreamWaitEvent));
    streams_[second] = std::max(streams_[second], streams_[first]);
  }

  Nanos start_on(StreamId stream) {
    return std::max(streams_[stream] + kBetweenKernelsNs, host_ + kLaunchLatencyNs);
  }

  Span compute_for(Nanos ns) {
    const Nanos start = start_on(kComputeStream);
    streams_[kComputeStream] = start + ns;
    return {start, start + ns};
  }

  void launch(const Instruction& instruction) {
    Nanos& room = queue_[launches_++ % queue_.size()];
    call("cudaLaunchKernel", CudaCallKind::kLaunch, room);
    const Span span = compute_for(vary(instruction.ns * gpu_pace_));
    room = span.end;
    recorder_.kernel(instruction, span);
  }

  void copy(const Instruction& instruction) {
    if (!instruction.pageable) {
      call("cudaMemcpyAsync", CudaCallKind::kCopy);
      return recorder_.copy(instruction, compute_for(vary(instruction.ns)));
    }
    host_ += 2 * kBetweenCallsNs;
    const Span span = compute_for(vary(instruction.ns));
    host_ -= 2 * kBetweenCallsNs;
    call("cudaMemcpyAsync", CudaCallKind::kCopy, span.end);
    recorder_.copy(instruction, span);
  }

  void use_gpu(const Instruction& instruction) {
    switch (instruction.action) {
      case Action::kKernel:
        return launch(instruction);
      case Action::kCopy:
        return copy(instruction);
      case Action::kAllocate:
        call("cudaMalloc", CudaCallKind::kAllocate, host_ + vary(instruction.ns));
        return;
      case Action::kJoin:
        return order(stream_of(instruction.axis), kComputeStream);
      default:
        return recorder_.sync(
            SyncKind::kStreamSync, kComputeStream,
            call("cudaStreamSynchronize", CudaCallKind::kStreamSync, streams_[kComputeStream]));
    }
  }

  Arrival arrive(const Instruction& instruction, const Place& place, Network& network) {
    Arrival arrival{.called = host_, .start = host_};
    if (gpu_) {
      order(kComputeStream, stream_of(instruction.axis));
      arrival.called = call("cuLaunchKernelEx", CudaCallKind::kLaunch);
      arrival.start = start_on(stream_of(instruction.axis));
    }
    const std::uint64_t id = place.communicator.value;
    const std::int64_t sequence = sequences_[{id, instruction.function, instruction.peer}]++;
    arrival.key = {id, instruction.function, 0, 0, sequence};
    if (instruction.function == Function::kSend) {
      arrival.key = {id, Function::kSend, place.position, instruction.peer, sequence};
    } else if (instruction.function == Function::kRecv) {
      arrival.key = {id, Function::kSend, instruction.peer, place.position, sequence};
    }
    Rendezvous& rendezvous = network[arrival.key];
    // A send is buffered, so only the sender's arrival counts.
    if (instruction.function != Function::kRecv) {
      ++rendezvous.arrived;
      rendezvous.latest = std::max(rendezvous.latest, arrival.start);
    }
    const double pace = jitter(plan_.noise) * (instruction.axis == Axis::kData ? network_pace_ : 1);
    if (place.position == 0 || instruction.function == Function::kSend) {
      rendezvous.pace = instruction.function == Function::kRecv ? rendezvous.pace : pace;
    }
    return arrival;
  }

  bool communicate(const Instruction& instruction, Network& network) {
    const Place place = place_of(plan_, rank_, instruction.axis);
    const Arrival arrival = arrival_ ? *arrival_ : arrive(instruction, place, network);
    arrival_ = arrival;
    const bool pair = is_point_to_point(instruction.function);
    Rendezvous& rendezvous = network[arrival.key];
    if (rendezvous.arrived < (pair ? 1 : place.size)) {
      return false;
    }
    const bool shares = !pair && instruction.function != Function::kAllReduce;
    const double wire_ns = instruction.bytes * (shares ? place.size / 2.0 : 1) / kNetworkBytesPerNs;
    const Nanos moved = rendezvous.latest + static_cast<Nanos>(wire_ns * rendezvous.pace);
    const Nanos end = std::max(moved, arrival.start) + vary(kNetworkLatencyNs);
    recorder_.exchange(instruction, std::get<4>(arrival.key), arrival.called, {arrival.start, end});
    (gpu_ ? streams_[stream_of(instruction.axis)] : host_) = end;
    host_ += kMicrosecond;
    if (++rendezvous.left == (pair ? 2 : place.size)) {
      network.erase(arrival.key);
    }
    arrival_.reset();
    return true;
  }

  bool execute(const Instruction& instruction, Network& network) {
    if (instruction.action == Action::kCommunicate) {
      return communicate(instruction, network);
    }
    if (instruction.action == Action::kPush) {
      open_.emplace_back(instruction.name, host_ += kMicrosecond);
    } else if (instruction.action == Action::kPop) {
      pop();
    } else if (instruction.action == Action::kLoad) {
      serve_requests();
      host_ += vary(instruction.ns * host_pace_) + std::exchange(delay_ns_, 0);
      if (extra_kernel_ns_ > 0) {
        launch({.name = "weight_norms", .ns = std::exchange(extra_kernel_ns_, 0)});
      }
    } else if (gpu_) {
      use_gpu(instruction);
    } else if (instruction.action == Action::kKernel) {
      host_ += vary(instruction.ns * gpu_pace_);
    }
    return true;
  }

  const JobPlan& plan_;
  int rank_;
  const std::vector<Instruction>& program_;
  Recorder recorder_;
  std::minstd_rand random_;
  bool gpu_;
  double own_pace_;

  double gpu_pace_ = 1;
  double host_pace_ = 1;
  double network_pace_ = 1;
  Nanos delay_ns_ = 0;
  Nanos extra_kernel_ns_ = 0;

  std::size_t next_ = 0;
  Nanos host_ = 0;
  std::array<Nanos, stream_of(Axis::kPipeline) + 1> streams_{};  ///< When each is free.
  std::array<Nanos, kLaunchQueueDepth> queue_{};                 ///< When the latest kernels end.
  std::size_t launches_ = 0;
  std::size_t requests_ = 0;
  std::vector<std::pair<std::string, Nanos>> open_;
  std::map<std::tuple<std::uint64_t, Function, int>, std::int64_t> sequences_;
  std::optional<Arrival> arrival_;
};

void run_iteration(std::vector<Worker>& workers, Network& network) {
  for (bool moved = true; moved;) {
    moved = false;
    for (Worker& worker : workers) {
      moved = worker.advance(network) || moved;
    }
  }
  if (!std::all_of(workers.begin(), workers.end(), std::mem_fn(&Worker::done))) {
    throw std::logic_error("the simulated job deadlocks");
  }
}

}  // namespace

Nanos simulate(const JobPlan& plan, const std::function<void(Rank, const Batch&)>& store) {
  std::vector<std::vector<Instruction>> programs(plan.pipeline);
  for (int stage = 0; stage < plan.pipeline; ++stage) {
    programs[stage] = program_of(plan, stage);
  }
  std::vector<Worker> workers;
  workers.reserve(plan.ranks());
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    workers.emplace_back(plan, rank, programs[place_of(plan, rank, Axis::kPipeline).position]);
  }
  Network network;
  Nanos length = 0;
  for (int iteration = 0; iteration < plan.iterations; ++iteration) {
    for (Worker& worker : workers) {
      worker.begin(iteration);
    }
    run_iteration(workers, network);
    for (Worker& worker : workers) {
      length = std::max(length, worker.end(iteration + 1 == plan.iterations, store));
    }
  }
  return length;
}

Run simulate_run(const JobPlan& plan) {
  RunBuilder builder;
  simulate(plan, [&](Rank rank, const Batch& batch) {
    builder.add({static_cast<std::uint64_t>(rank.value) + 1}, batch);
  });
  return builder.finish("simulated");
}

Nanos true_length(const JobPlan& plan) {
  return simulate(plan, [](Rank, const Batch&) {});
}

}  // namespace dprof::simulator
