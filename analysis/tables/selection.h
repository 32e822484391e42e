// What --ranks and --iterations choose. They apply after matching, and never renumber iterations.
#pragma once

#include <vector>

#include "analysis/model/job.h"
#include "analysis/model/options.h"

namespace dprof::analysis {

class Selection {
 public:
  /// Throws UsageError if `ranks` leaves nothing.
  Selection(const Job& job, NumberSet ranks, NumberSet iterations);

  /// Throws UsageError if none of a run's `count` iterations is chosen.
  void check_iterations(int count) const;
  /// Whether the rank is chosen, and the iteration that launched the call.
  bool contains(const Job& job, CallRef member) const;
  /// Where a row of the whole result is in the narrowed one; kNoIndex if it is not.
  RowIndex narrowed(RowIndex row) const { return narrowed_rows_[row]; }

  /// Visits those that are chosen, with only their chosen rows.
  void visit(std::span<const Iteration> iterations, const IterationVisitor& visitor) const;
  /// Removes the rows, waits and findings that are only about what is not chosen.
  void narrow(Result& result) const;

 private:
  bool concerns(const Finding& finding) const;

  NumberSet ranks_;
  NumberSet iterations_;
  std::vector<RowIndex> narrowed_rows_;
};

}  // namespace dprof::analysis
