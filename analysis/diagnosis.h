// What only the graph can tell: blame, findings and the answers to --what-if.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "analysis/blame/blame_log.h"
#include "analysis/findings/rule.h"
#include "analysis/replay/user_findings.h"
#include "analysis/replay/what_if.h"

namespace dprof::analysis {

class Diagnosis {
 public:
  Diagnosis(const Run& run, const Options& options, Windows& windows);

  /// `classes` are those of the iterations so far.
  void add(const Window& window, const IterationClasses& classes, const FabricSummary& fabric);
  /// The result has all of its rows.
  void finish(const IterationClasses& classes, Result& result);
  /// Once it has finished.
  const std::vector<Finding>& user_findings() const { return priced_user_findings_; }

 private:
  void apply_rules(const Window& window, const Blame& blame, const FabricSummary& fabric);
  /// An `iteration` of -1 picks one of median length.
  std::optional<IterationGraph> graph_of(int iteration, const Blame& blame);

  const Run& run_;
  const Options& options_;
  Windows& windows_;
  DelayReplayer delays_;
  BlameLog blame_;
  UserFindings user_findings_;
  std::vector<Finding> priced_user_findings_;
  std::vector<WhatIf> what_ifs_;
  std::vector<std::unique_ptr<findings::Rule>> rules_ = findings::all_rules();
  std::optional<Nanos> replay_error_ns_;
  std::vector<float> unexplained_by_period_;
  std::optional<IterationGraph> exported_;
};

}  // namespace dprof::analysis
