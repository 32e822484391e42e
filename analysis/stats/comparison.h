// What changed between two runs of a job. Times are for one steady step of one GPU where both runs
// have iterations, so runs of different lengths compare; otherwise they are for the whole run.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model/options.h"
#include "analysis/stats/run_problems.h"
#include "analysis/stats/step_change.h"
#include "trace/run.h"

namespace dprof::analysis::stats {

struct Change {
  std::optional<double> before;
  std::optional<double> after;

  /// Null unless both were measured and `before` is not 0.
  std::optional<double> pct() const;
};

/// Also of an operator, a module or a line.
struct KernelChange {
  std::string name;
  Change time_ns;
  Change count;
  std::string operator_name;  ///< Of a kernel: the one that it runs for longest.
  // Of an operator or a module, as in `RooflineSum`.
  Change flops{};
  Change teraflops_per_s{};
  Change terabytes_per_s{};
  Change of_limit_pct{};
};

/// Of the operations with one function and size, on whichever communicator.
struct CollectiveChange {
  Function function = Function::kUnknown;
  std::optional<std::int64_t> bytes;
  Change count;
  Change transfer_ns;  ///< Of a typical one.
  Change bus_bandwidth_gbps;
};

struct ComparedRun {
  std::string name;
  std::size_t ranks = 0;
  std::size_t iterations = 0;
  std::map<IterationClass, ClassTotal> classes;
  Figures figures;
  std::string iteration_source;
  std::vector<RunProblem> problems;
};

struct Comparison {
  StepMetric metric = StepMetric::kMedian;
  std::optional<StepChange> steps;  ///< Null if the runs are compared whole.
  ComparedRun before;
  ComparedRun after;
  Change step_ns;  ///< That of `steps`, or the longest span.
  Change mfu_pct;
  std::vector<KernelChange> kernels;          ///< The largest change in time first.
  std::vector<CollectiveChange> collectives;  ///< Likewise.
  // Likewise, and empty unless both runs have them. The name "" holds work with no known origin.
  std::vector<KernelChange> operators;
  std::vector<KernelChange> modules;
  std::vector<KernelChange> lines;  ///< Only those that changed by more than chance.

  /// As a share of the first run's step. Null if the runs are compared whole.
  std::optional<double> noise_pct() const;
  bool is_within_noise() const;
  bool counts_slow_steps() const {
    return steps && steps->slow_steps_differ && metric != StepMetric::kMedian;
  }
};

/// Each run is analysed twice: to class its steps, and then for the steady ones alone.
Comparison compare_runs(const Run& before, const Run& after, const Options& options,
                        StepMetric metric,
                        const std::function<Analysis(const Run&, const Options&)>& analyse);

}  // namespace dprof::analysis::stats
