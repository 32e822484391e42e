// Finds where the length of a step changed for good, and whose time changed with it.
//
// The iterations are put in up to 256 bins of equal size, and each bin stands for its median. The
// bins are split where that fits them best, and then each side again. A split counts if the two
// sides' medians differ by 5%, and by 4σ of the bins on the noisier side.
#pragma once

#include <array>
#include <vector>

#include "analysis/iterations/classes.h"

namespace dprof::analysis {

class ChangeLog {
 public:
  /// In order, and with all of their rows.
  void add(const Iteration& iteration);
  /// Sets the changes of a result that has all of its rows. A slowdown that lasts is told with the
  /// finding that accounts for it, or else becomes one.
  void finish(const IterationClasses& classes, bool adds_findings, Result& result) const;

 private:
  enum Part : std::uint8_t { kWork, kIdle, kTransfer, kParts };

  /// One row's figures, summed over the iterations of a bin that have them.
  struct Sums {
    std::array<float, kParts> ns{};
    float count = 0;
  };
  using Bin = std::vector<Sums>;  ///< By row.
  using Bins = Interval<int>;

  void halve_bins();
  Series medians() const;
  int first_of_new_length(int bin, double before_ns, double after_ns) const;
  /// For each row, by how much a part's median over the bins grew.
  Series growth_of(Part part, Bins before, Bins after, std::size_t rows) const;
  /// Sets the cause and the ranks, and returns them in words.
  std::string explain(Bins before, Bins after, const std::vector<Row>& rows,
                      PaceChange& change) const;

  int first_iteration_ = 0;
  std::vector<float> lengths_;  ///< NaN for a partial one.
  std::size_t bin_size_ = 16;
  std::vector<Bin> bins_;
};

}  // namespace dprof::analysis
