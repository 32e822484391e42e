// The base of the rules about one anti-pattern, such as pageable copies. It sums what each rank
// spends on that kind of Cost, and estimates the gain of cutting it.
#pragma once

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {

/// What a rank spends on something, over the usual periods.
struct Spending {
  double count = 0;
  double ns = 0;
};

class AntiPatternRule : public Rule {
 public:
  /// A fix leaves `remaining` of the time.
  AntiPatternRule(CostKind kind, double remaining) : kind_(kind), remaining_(remaining) {}

  void add(const WindowContext& window) final;
  std::vector<Finding> finish(const RunContext& context) final;

 protected:
  /// Whether the cost in this node belongs there, and so is no anti-pattern.
  virtual bool is_set_up(const WindowContext& /*window*/, const Node& /*node*/) const {
    return false;
  }
  /// `fixed` has the anti-pattern's own time cut already.
  virtual double gain(const WindowContext& window, Scenario& fixed) const {
    return window.usual_gain(fixed);
  }
  /// Completes a finding that has its ranks and its gain. `most` is of the rank that spends most.
  /// False if it is not to be reported after all.
  virtual bool describe(const RunContext& context, Spending most, Finding& finding) const = 0;

 private:
  CostKind kind_;
  double remaining_;
  std::vector<Spending> by_rank_;
  double gain_ns_ = 0;
};

}  // namespace dprof::analysis::findings
