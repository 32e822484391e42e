// The calls that NCCL launched together on one GPU, and which of their kernels holds each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/ring/nccl_records.h"
#include "trace/batch.h"

namespace dprof::collector {

struct NcclCall {
  NcclCall(const ring::NcclCallRecord& record, CommunicatorId communicator, ThreadId thread);

  /// Whether it can be matched: a send or receive learns its peer only when it is planned.
  bool is_identified() const { return row.sequence != kUnknown; }
  /// `row` with its texts.
  Operation with_texts(Batch& batch) const;

  Operation row;
  ring::NcclWord datatype;
  ring::NcclWord algorithm{};
  ring::NcclWord protocol{};
  std::optional<std::size_t> plan;     ///< Its place among the group's plans.
  std::optional<Correlation> written;  ///< The correlation that its row was written with.
};

struct NcclLaunch {
  Correlation correlation = 0;
  std::uint64_t graph_node = 0;
  std::uint64_t replays = 0;
};

/// The n-th plan is the n-th launch's.
struct NcclGroup {
  /// The kernel that holds `call`. With `guess`, an unplanned call is taken to be in the last one.
  std::optional<std::size_t> launch_of(const NcclCall& call, bool guess) const;
  /// Whether everything that its `launch`-th kernel holds is known.
  bool is_planned(std::size_t launch) const { return unannounced || launch < ended_plans; }

  LocalTime time;  ///< Of its first call.
  std::uint64_t context = 0;
  std::vector<NcclCall> calls;
  std::vector<NcclLaunch> launches;
  std::vector<std::uint64_t> plans;
  std::size_t ended_plans = 0;
  bool captured = false;
  bool unannounced = false;  ///< Its one kernel holds every call, and no plan will come.
};

}  // namespace dprof::collector
