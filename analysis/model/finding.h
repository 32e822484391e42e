// A finding: one thing that slows or stops a job, with its evidence, its gain and its remedy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/types.h"

namespace dprof::analysis {

/// A place in the user's program. What is not known is "" or null.
struct Where {
  std::string file;
  std::optional<int> line;
  std::string function;
  std::string module;         ///< The framework's: "encoder.layers.3".
  std::string operator_name;  ///< "aten::mm"
};

/// What a change would save. The step's figures are null in a run without iterations.
struct Price {
  Nanos gain_ns = 0;                    ///< Over the whole run.
  double gain_pct = 0;                  ///< Of the run's iterations.
  std::optional<Nanos> step_gain_ns;    ///< For each steady iteration...
  std::optional<double> step_gain_pct;  ///< Of their mean.
  bool counts_slow_steps = false;       ///< ...or with this, for each steady or slow one.
  bool covers_all_steps = false;  ///< Its shares are also of the iterations without full detail.
};

struct Finding {
  std::string kind;  ///< "straggler", "hang", "slow_link"…
  std::vector<Rank> ranks;
  std::string cause;  ///< "host", "gpu"…; "" if the kind has none.
  std::vector<int> iterations;
  // Those of its Price, if it has one.
  std::optional<Nanos> gain_ns;
  std::optional<double> gain_pct;
  std::optional<Nanos> step_gain_ns;
  std::optional<double> step_gain_pct;
  bool counts_slow_steps = false;
  bool covers_all_steps = false;

  std::string message;  ///< One or two sentences that stand alone.
  std::string advice;
  std::vector<std::string> evidence;
  std::optional<AlignedInterval> example;  ///< Where a timeline shows it best.
  Where where;
  std::string
      reason;  ///< Why a rank or step is late: one of `reason.h`, or "" if nothing shows it.

  /// The share that a report leads with, and sorts by.
  double leading_pct() const { return step_gain_pct.value_or(gain_pct.value_or(0)); }
  void set(const Price& price) {
    gain_ns = price.gain_ns;
    gain_pct = price.gain_pct;
    step_gain_ns = price.step_gain_ns;
    step_gain_pct = price.step_gain_pct;
    counts_slow_steps = price.counts_slow_steps;
    covers_all_steps = price.covers_all_steps;
  }
};

}  // namespace dprof::analysis
