#include "tests/analysis/test_job.h"

#include <cmath>
#include <numeric>

namespace dprof::test {

void TestRank::set_clock(const std::string& name, Nanos offset_ns, double drift_ppm) {
  clock = name;
  offset_ns_ = offset_ns;
  drift_ppm_ = drift_ppm;
}

LocalTime TestRank::at(Nanos true_ns) const {
  return {true_ns + offset_ns_ + std::llround(static_cast<double>(true_ns) * drift_ppm_ / 1e6)};
}

Correlation TestRank::kernel(const std::string& name, Nanos start, Nanos end, Place place) {
  const Correlation correlation = ++last_id_;
  const LocalTime launch = at(place.launch.value_or(start));
  batch.cuda_calls.push_back({.start = launch,
                              .end = launch,
                              .name = batch.strings.intern("cuLaunchKernel"),
                              .thread = 1,
                              .correlation = correlation,
                              .kind = CudaCallKind::kLaunch});
  batch.kernels.push_back({.start = at(start),
                           .end = at(end),
                           .name = batch.strings.intern(name),
                           .stream = place.stream,
                           .correlation = correlation,
                           .device = place.device});
  return correlation;
}

void TestRank::copy(Nanos start, Nanos end) {
  batch.memory_ops.push_back({.start = at(start), .end = at(end)});
}

Operation TestRank::operation(Nanos time, const Call& call, Library library) {
  return {.time = at(time),
          .id = ++last_id_,
          .communicator = call.communicator,
          .sequence = call.sequence,
          .ordinal = call.ordinal,
          .bytes = call.bytes,
          .thread = 1,
          .replay = call.replay,
          .peer = call.peer,
          .function = call.function,
          .library = library};
}

void TestRank::fused(Nanos start, Nanos end, const std::vector<Call>& calls, Place place) {
  const Correlation correlation = kernel(kNcclKernel, start, end, place);
  for (const Call& call : calls) {
    enqueue(place.launch.value_or(start), call);
    batch.operations.back().correlation = correlation;
  }
}

void TestRank::enqueue(Nanos time, const Call& call) {
  batch.operations.push_back(operation(time, call, Library::kNccl));
}

Correlation TestRank::mpi_call(const std::string& name, Nanos start, Nanos end) {
  batch.mpi_calls.push_back({at(start), at(end), batch.strings.intern(name), 1, ++last_id_});
  return last_id_;
}

std::uint64_t TestRank::mpi_start(Nanos time, const Call& call, Correlation in_call) {
  batch.operations.push_back(operation(time, call, Library::kMpi));
  batch.operations.back().correlation = in_call;
  return batch.operations.back().id;
}

void TestRank::mpi_finish(std::uint64_t request, Nanos time, Correlation in_call) {
  batch.completions.push_back({.time = at(time), .operation = request, .call = in_call});
}

void TestRank::mpi(Nanos start, Nanos end, const Call& call) {
  const Correlation id = mpi_call("MPI_Call", start, end);
  mpi_finish(mpi_start(start, call, id), end, id);
}

void TestRank::range(const std::string& name, Nanos start, Nanos end, RangeKind kind,
                     const std::string& domain, ThreadId thread) {
  batch.ranges.push_back(
      {at(start), at(end), batch.strings.intern(name), batch.strings.intern(domain), thread, kind});
}

void TestRank::live_on(Nanos start, Nanos end, const std::string& open) {
  ending.reset();
  for (Nanos time = end; time > start; time -= kSecond) {
    batch.heartbeats.push_back({at(time)});
    if (!open.empty()) {
      batch.open_ranges.push_back({at(time), time - start, batch.strings.intern(open), 1});
    }
  }
}

void TestRank::capture(Nanos time, CaptureLevel level) {
  batch.capture_changes.push_back({at(time), level});
}

TestJob::TestJob(int ranks) : size_(ranks) {
  std::vector<int> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  add_group(kWorld, "world", all);
}

void TestJob::add_group(CommunicatorId id, const std::string& name,
                        const std::vector<int>& members) {
  const auto size = static_cast<std::int32_t>(members.size());
  for (std::int32_t position = 0; position < size; ++position) {
    Batch& batch = ranks_[members[position]].batch;
    batch.communicators.push_back({id, batch.strings.intern(name), size, position});
  }
}

Run TestJob::run() const {
  RunBuilder builder;
  for (const auto& [number, rank] : ranks_) {
    Batch batch = rank.batch;
    const StringId clock = batch.strings.intern(rank.clock);
    batch.identities.push_back(
        {.host = clock, .clock = clock, .rank = number, .world_size = size_});
    if (rank.ending) {
      batch.endings.push_back({.kind = *rank.ending});
    }
    builder.add(ProcessId{static_cast<std::uint64_t>(number) + 1}, std::move(batch));
  }
  return builder.finish("test");
}

analysis::Result TestJob::analyse(analysis::Options options) const {
  options.diagnose = false;
  return analysis::analyse(run(), options).result;
}

std::vector<std::int64_t> counts(const analysis::Result& result) {
  return {result.collectives.matched, result.collectives.partial, result.collectives.unmatched};
}

std::int64_t counter(const analysis::Result& result, const std::string& name) {
  const auto found = result.quality.counters.find(name);
  return found == result.quality.counters.end() ? 0 : found->second;
}

}  // namespace dprof::test
