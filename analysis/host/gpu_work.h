// Compares the kernels of a late rank or step with the usual ones: is it more work, or is the same
// work slower?
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/model/finding.h"
#include "clocksync/clock_model.h"
#include "trace/run.h"

namespace dprof::analysis {

/// The launches of one operator, or of one kernel whose operator is not known.
struct OperatorWork {
  double ns = 0;
  double launches = 0;
  double threads = 0;
  double elements = 0;  ///< Of the inputs of all its calls.
  std::set<StringId> kernels;
  bool is_operator = false;
  bool lacks_shapes = false;
  std::vector<std::string> first_shapes;  ///< Of its first calls.
};

struct ModelCalls {
  int evaluations = 0;
  double elements = 0;
  std::string first_shapes;

  bool evaluates_unlike(const ModelCalls& usual) const {
    return evaluations > 2 * usual.evaluations;
  }
};

struct GpuWorkload {
  std::map<std::string, OperatorWork> operators;
  std::map<std::string, double> module_ns;  ///< Each with the modules within it.
  ModelCalls calls;
  std::optional<Device> device;
};

ModelCalls read_model_calls(const Run& run, const clocksync::ClockModel& clocks, Rank rank,
                            AlignedInterval within);

/// The kernels that start in `on_gpu` and whose short names are among the sorted `compute_kernels`.
GpuWorkload read_gpu_workload(const Run& run, const clocksync::ClockModel& clocks, Rank rank,
                              AlignedInterval on_gpu,
                              const std::vector<std::string>& compute_kernels);

struct WorkDifference {
  std::string_view reason;  ///< "" if the evidence takes no side.
  std::string sentence;     ///< That evidence.
  Where where;              ///< The operator and the module that hold most of the extra time.
};

/// `other` names the usual workload in a sentence: "on rank 0".
WorkDifference compare_workloads(const GpuWorkload& own, const GpuWorkload& usual,
                                 std::string_view other);

}  // namespace dprof::analysis
