// The job's groups and its layout, such as "pipeline 2 × data 4", over all windows.
#pragma once

#include "analysis/match/roles.h"

namespace dprof::analysis {

class LayoutTable {
 public:
  void add(const Job& job, const Roles& roles);
  /// Fills the result's groups, layout and microbatches, and warns of the inferred kernels.
  void finish(const std::vector<std::string>& inferred_kernels, Result& result) const;

 private:
  struct Judged {
    Group group;
    int iterations = 0;  ///< Of the window that gave it its role.
  };

  std::optional<Dimension> dimension_of(GroupRole role) const;

  std::map<CommunicatorId, Judged> groups_;
  // Of the window with the most iterations.
  int most_iterations_ = -1;
  std::vector<std::vector<Rank>> stages_;
  std::optional<int> microbatches_;
};

}  // namespace dprof::analysis
