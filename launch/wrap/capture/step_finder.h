// Finds a process's iterations in its ranges while it runs.
//
// It follows the rule of the analysis, but cannot wait for the whole run: it chooses the range that
// marks iterations shortly after something first repeats, and keeps to that choice.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "collector/stream/traced_process.h"
#include "trace/batch.h"

namespace dprof::launch {

using OpenRanges = std::vector<collector::OpenNvtxRange>;

class StepFinder {
 public:
  /// `name` is the range that the user chose, or "".
  explicit StepFinder(const std::string& name);

  /// The steps that have come to light, in order. One that is still open ends at
  /// `LocalTime::max()`, and comes again when it has ended. `is_last` forces the choice.
  std::vector<LocalInterval> observe(const Batch& rows, const OpenRanges& open, LocalTime now,
                                     bool is_last);

  /// The chosen range without its number; "" until there is one.
  const std::string& chosen() const { return chosen_; }

 private:
  struct Candidate {
    std::vector<LocalInterval> steps;
    std::size_t finished = 0;
    Nanos total_ns = 0;
    bool is_from_python_hook = false;
  };

  void choose();

  std::string chosen_;
  std::map<std::string, Candidate> candidates_;
  LocalTime choose_at_ = LocalTime::max();
};

}  // namespace dprof::launch
