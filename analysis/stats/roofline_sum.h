// The FLOPs and bytes of some calls of operators, against the time that they took. Each rate is
// over just the calls for which it is known.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/roofline/peaks.h"
#include "analysis/roofline/work.h"

namespace dprof::analysis::stats {

struct RooflineSum {
  double flops = 0;
  double bytes = 0;
  /// What the calls take at their limit, by which limit that is.
  double at_compute_limit_ns = 0;
  double at_memory_limit_ns = 0;
  // The time of the calls whose FLOPs, bytes and limit are known.
  Nanos modelled_ns = 0;
  Nanos with_bytes_ns = 0;
  Nanos with_limit_ns = 0;

  void add(const roofline::Work& work, const std::optional<roofline::Bound>& bound,
           std::int64_t calls, Nanos ns);
  void merge(const RooflineSum& other);

  std::optional<double> known_flops() const;
  std::optional<double> teraflops_per_s() const;
  std::optional<double> terabytes_per_s() const;
  std::optional<double> of_limit_pct() const;
  /// The one that accounts for more of the time at the limit.
  std::optional<Limit> limit() const;
};

}  // namespace dprof::analysis::stats
