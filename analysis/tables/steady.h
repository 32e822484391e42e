// The steady step: its figures, its budget and its critical path.
//
// Which iterations are steady is known only after the last one. So the sums are kept by rounded
// length, and those up to the limit are added up at the end.
#pragma once

#include <vector>

#include "analysis/iterations/classes.h"
#include "analysis/tables/figures.h"

namespace dprof::analysis {

/// What each row of a pipeline waits in this iteration while the pipeline fills and drains. Even
/// the busiest stage waits that long. What the others wait on top of it, they wait for the busier
/// ones.
Nanos pipeline_bubble(const Iteration& iteration);

class SteadySums {
 public:
  void add(const Iteration& iteration, Nanos bubble_ns);
  /// Fills the result's `steady`, `classes`, `path` and `median_iteration_ns`.
  void finish(const IterationClasses& classes, Result& result) const;

 private:
  /// Over the rows and iterations in which some product had a model. Others, such as the steps
  /// whose shapes were not recorded, would only pull the MFU down.
  struct ProductSums {
    double rows = 0;
    double flops = 0;
    double at_peak_ns = 0;
    double rated_span_ns = 0;  ///< Of the rows whose peaks are known.
    double compute_ns = 0;
    double unmodelled_ns = 0;

    void add(const RowIteration& row);
    void add(const ProductSums& other);
    void describe(Steady& steady) const;
  };
  /// Over the rows that have figures, and over iterations.
  struct Sums {
    FigureSum figures;
    double rows = 0;
    double exposed_transfer_ns = 0;
    double exposed_wait_ns = 0;
    double bubble_ns = 0;
    PathTotals path;
    ProductSums products;

    void add(const RowIteration& row, Nanos bubble);
    void add(const Sums& other);
  };
  struct Length {
    Nanos ns = 0;
    int index = 0;
    bool is_partial = false;
  };

  static Budget budget_of(const Sums& sums, Nanos step_ns);

  std::map<Nanos, Sums> by_length_;
  Sums of_iteration_zero_;  ///< It can be warm-up at any length.
  std::vector<Length> lengths_;
};

}  // namespace dprof::analysis
