// The operators that take most of the GPUs' time, each against its limit.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "analysis/model/job.h"
#include "analysis/model/roofline.h"
#include "analysis/roofline/peaks.h"

namespace dprof::analysis {

class RooflineTable {
 public:
  void add(const Job& job);
  /// Null without a known GPU and an operator that has a model.
  std::optional<Roofline> finish() const;

 private:
  struct Sum {
    std::string origin;
    bool uses_tf32 = false;
    double calls = 0;
    double ns = 0;  ///< Each call counts as a typical one, so that a warm-up does not show.
  };

  void keep_longest();

  std::optional<roofline::Peaks> peaks_;
  std::string device_;
  double compute_ns_ = 0;
  std::unordered_map<StringId, Sum> sums_;
};

}  // namespace dprof::analysis
