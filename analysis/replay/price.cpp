#include "analysis/replay/price.h"

#include <algorithm>
#include <cmath>

namespace dprof::analysis {
namespace {

double percent_of(double ns, double base_ns) {
  return base_ns > 0 ? 100 * ns / base_ns : 0;
}

}  // namespace

Price price(const Bases& run, const Gain& gain, Basis basis) {
  Price price{std::llround(gain[Basis::kWhole]),
              percent_of(gain[Basis::kWhole], run.length_ns(Basis::kWhole))};
  if (run.usual() == Basis::kSteady) {
    price.step_gain_ns = std::llround(gain[basis] / run.steps(basis));
    price.step_gain_pct = percent_of(gain[basis], run.length_ns(basis));
    price.counts_slow_steps = run.periods(basis).size() > run.periods(Basis::kSteady).size();
  }
  return price;
}

Judged all_steps_of(const Result& result) {
  Judged all;
  for (const auto& [its_class, total] : result.classes) {
    all.whole_ns += total.ns;
    if (its_class == IterationClass::kSteady || its_class == IterationClass::kSlow) {
      all.settled = {all.settled.iterations + total.iterations, all.settled.ns + total.ns};
    }
    all.steady = its_class == IterationClass::kSteady ? total : all.steady;
  }
  return all;
}

Price price_over_all_steps(const Result& result, Nanos gain_ns) {
  const Judged all = all_steps_of(result);
  const auto share_of = [&](Nanos ns) {
    return percent_of(static_cast<double>(gain_ns), static_cast<double>(ns));
  };
  return {gain_ns,
          share_of(all.whole_ns),
          gain_ns / std::max<std::int64_t>(all.settled.iterations, 1),
          share_of(all.settled.ns),
          true,
          true};
}

Price price_usual_step(const Periods& periods, const Bases& run, double gain_ns) {
  const Basis usual = run.usual();
  const double step_gain_ns = gain_ns / run.steps(usual);
  const double fixed_step_ns = run.mean_ns(usual) - step_gain_ns;
  double whole_ns = gain_ns;
  for (const int period : periods.detailed) {
    if (!run.holds(usual, period)) {
      const auto length_ns = static_cast<double>(periods.periods[period].length());
      whole_ns += std::max(0.0, std::min(length_ns - fixed_step_ns, step_gain_ns));
    }
  }
  return price(run, {{whole_ns, gain_ns, gain_ns}}, usual);
}

}  // namespace dprof::analysis
