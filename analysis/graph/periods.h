// A period is the unit in which ranks are compared and gains are counted: an iteration, or a slice
// of a run that has none. A basis is the set of periods that a figure covers, such as the steady
// ones.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "analysis/iterations/classes.h"

namespace dprof::analysis {

/// The iterations, or the slices of a run that has none.
struct Periods {
  std::vector<AlignedInterval> periods;
  /// Those that ranks captured in full, at least half as many as any other. Findings cover these.
  std::vector<int> detailed;
  std::vector<int> partial;
  bool are_iterations = false;
  int first_iteration = 0;  ///< The index in the whole run of the first period.

  /// The number by which the user knows a period.
  int iteration_of(int period) const { return first_iteration + period; }
  bool is_detailed(int period) const;
  bool is_partial(int period) const;
  /// Of the detailed periods.
  Nanos length_ns() const;
  void append(const Periods& later);
};

/// What a gain or a share is of. Each basis lies within the one before it, and is all of that one
/// where it would otherwise be empty.
enum class Basis : std::uint8_t {
  kWhole,    ///< The detailed periods.
  kSettled,  ///< Without warm-up.
  kSteady,   ///< Without slow iterations too, and those that some ranks recorded only in part.
};
constexpr std::array<Basis, 3> kBases{Basis::kWhole, Basis::kSettled, Basis::kSteady};

/// Time saved, in the periods of each basis.
struct Gain {
  std::array<double, kBases.size()> ns{};

  double operator[](Basis basis) const { return ns[static_cast<std::size_t>(basis)]; }
  Gain& operator+=(const Gain& more);
};

/// Tells which periods each basis holds.
class Bases {
 public:
  Bases() = default;
  /// `first` is the index of the first period in its run. `classes` are of the run's periods.
  Bases(const Periods& periods, const IterationClasses& classes, int first = 0);

  /// For the stretch of these periods that `part` is, from `first` on.
  Bases restricted(const Periods& part, std::size_t first) const;

  /// What "a step" means: the steady ones, or all of a run that has no iterations.
  Basis usual() const { return are_iterations_ ? Basis::kSteady : Basis::kWhole; }
  /// False for the period -1.
  bool holds(Basis basis, int period) const {
    return period >= 0 && depths_[period] > static_cast<int>(basis);
  }
  const std::vector<int>& periods(Basis basis) const { return part(basis).periods; }
  double length_ns(Basis basis) const { return part(basis).length_ns; }
  double mean_ns(Basis basis) const;
  /// How many steps a sum over the basis is divided by: 1 for a run that has no iterations.
  double steps(Basis basis) const;
  /// A period of median length among the usual ones, of which there must be some.
  int typical_period(const Periods& all) const;

  /// `by_period` starts at the period `first`.
  Gain sum(std::span<const float> by_period, std::size_t first = 0) const;

 private:
  struct Part {
    std::vector<int> periods;
    double length_ns = 0;
  };

  const Part& part(Basis basis) const { return parts_[static_cast<std::size_t>(basis)]; }
  void list_parts(const Periods& periods);

  bool are_iterations_ = false;
  std::vector<std::uint8_t> depths_;  ///< For each period, how many of the bases hold it.
  std::array<Part, kBases.size()> parts_;
};

}  // namespace dprof::analysis
