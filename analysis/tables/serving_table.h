// A server's prefill and decode steps apart, and what the slow ones of each kind have in common.
#pragma once

#include "analysis/model/job.h"

namespace dprof::analysis {

/// What is kept of each step. A count that its name does not give is 0.
struct ServedStep {
  int index = 0;
  bool is_prefill = false;
  bool follows_prefill = false;
  float requests = 0;
  float tokens = 0;
  Nanos ns = 0;
  float compute_ns = 0;
  float idle_ns = 0;
  float wait_ns = 0;
  float transfer_ns = 0;
};

class ServingTable {
 public:
  void add(const Job& job, const Iteration& iteration);
  /// Empty for a job that does not serve.
  std::vector<ServingSteps> finish() const;

 private:
  std::vector<ServedStep> steps_;
  bool is_inferred_ = false;
};

}  // namespace dprof::analysis
