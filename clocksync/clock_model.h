// The one owner of time conversion: how each clock of a run maps onto the common one.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/types.h"

namespace dprof::clocksync {

enum class Method : std::uint8_t { kReference, kProbes, kCollectives, kNone };

std::string_view to_string(Method method);

/// A continuous, increasing, piecewise linear map from one clock to the common one.
class ClockFit {
 public:
  struct Knot {
    LocalTime at;
    Nanos offset_ns = 0;  ///< This clock minus the common one.
  };

  /// Unaligned: times pass through unchanged, with no bound.
  ClockFit() = default;
  /// `knots` ascend. Past the outer ones the nearest piece's drift goes on.
  ClockFit(Method method, std::vector<Knot> knots, std::optional<Nanos> bound_ns);

  AlignedTime to_aligned(LocalTime time) const { return {time.ns - offset_at(time)}; }
  LocalTime to_local(AlignedTime time) const;
  LocalInterval to_local(AlignedInterval interval) const;

  Nanos offset_at(LocalTime time) const;
  /// The mean drift between the outer knots; null if there is only one.
  std::optional<double> drift_ppm() const;
  /// The true offset lies within this of the fitted one throughout the run.
  std::optional<Nanos> bound_ns() const { return bound_ns_; }
  Method method() const { return method_; }
  const std::vector<Knot>& knots() const { return knots_; }

 private:
  Method method_ = Method::kNone;
  std::vector<Knot> knots_;
  std::optional<Nanos> bound_ns_;
};

/// A fit for each `Process::clock`.
class ClockModel {
 public:
  void set(const std::string& clock, ClockFit fit) { fits_[clock] = std::move(fit); }
  /// The unaligned fit for a clock that was never set.
  const ClockFit& operator[](const std::string& clock) const;

 private:
  std::map<std::string, ClockFit> fits_;
  ClockFit unaligned_;
};

}  // namespace dprof::clocksync
