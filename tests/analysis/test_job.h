// Writes small jobs event by event, for tests of the analysis.
#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/analyse.h"

namespace dprof::test {

constexpr Nanos kMs = kMillisecond;
constexpr Nanos kUs = kMicrosecond;
constexpr CommunicatorId kWorld{1};
constexpr const char* kNcclKernel = "ncclDevKernel_Generic";

/// An all-reduce in the world with no sequence number, unless it is told otherwise.
struct Call {
  std::int64_t sequence = kUnknown;
  Function function = Function::kAllReduce;
  CommunicatorId communicator = kWorld;
  std::int64_t bytes = 1000;
  std::int32_t peer = kUnknown;
  std::int64_t ordinal = kUnknown;
  std::uint32_t replay = 0;
};

struct Place {
  std::optional<Nanos> launch{};  ///< Unset: as it starts.
  StreamId stream = 7;
  DeviceIndex device = 0;
};

/// Times are true ones, which the rank's clock turns into its own.
class TestRank {
 public:
  void set_clock(const std::string& name, Nanos offset_ns, double drift_ppm = 0);
  LocalTime at(Nanos true_ns) const;

  Correlation kernel(const std::string& name, Nanos start, Nanos end, Place place = {});
  void copy(Nanos start, Nanos end);
  void fused(Nanos start, Nanos end, const std::vector<Call>& calls, Place place = {.stream = 9});
  void nccl(Nanos start, Nanos end, const Call& call) { fused(start, end, {call}); }
  /// An NCCL call whose kernel is never recorded.
  void enqueue(Nanos time, const Call& call);

  Correlation mpi_call(const std::string& name, Nanos start, Nanos end);
  /// Returns the request, for `mpi_finish`.
  std::uint64_t mpi_start(Nanos time, const Call& call, Correlation in_call = 0);
  void mpi_finish(std::uint64_t request, Nanos time, Correlation in_call);
  void mpi(Nanos start, Nanos end, const Call& call);

  void range(const std::string& name, Nanos start, Nanos end, RangeKind kind = RangeKind::kNvtx,
             const std::string& domain = "", ThreadId thread = 1);
  /// Heartbeats until `end`, with `open` still open since `start` unless it is "".
  void live_on(Nanos start, Nanos end, const std::string& open = "");
  void capture(Nanos time, CaptureLevel level);

  Batch batch;
  std::string clock = "shared";
  std::optional<EndKind> ending = EndKind::kExited;

 private:
  Operation operation(Nanos time, const Call& call, Library library);

  Nanos offset_ns_ = 0;
  double drift_ppm_ = 0;
  std::uint64_t last_id_ = 0;
};

class TestJob {
 public:
  /// All of them are members of kWorld.
  explicit TestJob(int ranks);

  TestRank& operator[](int rank) { return ranks_.at(rank); }
  void add_group(CommunicatorId id, const std::string& name, const std::vector<int>& members);
  void lose(int rank) { ranks_.erase(rank); }

  Run run() const;
  /// Without the graph and its findings.
  analysis::Result analyse(analysis::Options options = {}) const;

 private:
  int size_;
  std::map<int, TestRank> ranks_;
};

/// Matched, partial and unmatched.
std::vector<std::int64_t> counts(const analysis::Result& result);
std::int64_t counter(const analysis::Result& result, const std::string& name);

}  // namespace dprof::test
