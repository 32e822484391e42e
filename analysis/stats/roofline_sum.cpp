#include "analysis/stats/roofline_sum.h"

namespace dprof::analysis::stats {
namespace {

/// One a nanosecond is a thousandth of a trillion a second.
constexpr double kTeraPerSecond = 1e-3;

std::optional<double> per_ns(double amount, Nanos ns, double unit) {
  return amount > 0 && ns > 0 ? std::optional(unit * amount / static_cast<double>(ns))
                              : std::nullopt;
}

}  // namespace

void RooflineSum::add(const roofline::Work& work, const std::optional<roofline::Bound>& bound,
                      std::int64_t calls, Nanos ns) {
  const auto count = static_cast<double>(calls);
  flops += count * work.flops;
  modelled_ns += ns;
  if (work.bytes) {
    bytes += count * *work.bytes;
    with_bytes_ns += ns;
  }
  if (bound) {
    (bound->limit() == Limit::kCompute ? at_compute_limit_ns : at_memory_limit_ns) +=
        count * bound->ns();
    with_limit_ns += ns;
  }
}

void RooflineSum::merge(const RooflineSum& other) {
  flops += other.flops;
  bytes += other.bytes;
  at_compute_limit_ns += other.at_compute_limit_ns;
  at_memory_limit_ns += other.at_memory_limit_ns;
  modelled_ns += other.modelled_ns;
  with_bytes_ns += other.with_bytes_ns;
  with_limit_ns += other.with_limit_ns;
}

std::optional<double> RooflineSum::known_flops() const {
  return flops > 0 ? std::optional(flops) : std::nullopt;
}

std::optional<double> RooflineSum::teraflops_per_s() const {
  return per_ns(flops, modelled_ns, kTeraPerSecond);
}

std::optional<double> RooflineSum::terabytes_per_s() const {
  return per_ns(bytes, with_bytes_ns, kTeraPerSecond);
}

std::optional<double> RooflineSum::of_limit_pct() const {
  return per_ns(at_compute_limit_ns + at_memory_limit_ns, with_limit_ns, 100);
}

std::optional<Limit> RooflineSum::limit() const {
  if (!of_limit_pct()) {
    return std::nullopt;
  }
  return at_compute_limit_ns > at_memory_limit_ns ? Limit::kCompute : Limit::kMemory;
}

}  // namespace dprof::analysis::stats
