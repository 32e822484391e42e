#include "collector/host/pm/metric_set.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

namespace dprof::collector::pm {
namespace {

using Values = std::span<const double>;

struct WantedMetric {
  std::vector<std::string_view> spellings;  ///< The best first.
  std::string_view suffix;
};

struct WantedCounter {
  std::vector<WantedMetric> metrics;
  void (*fill)(Values values, GpuSample& sample);
};

std::int32_t thousandths(double pct) {
  return std::isfinite(pct) ? static_cast<std::int32_t>(std::lround(10 * pct)) : kUnknown;
}

std::int64_t whole(double count) {
  return std::isfinite(count) ? std::llround(count) : kUnknown;
}

std::vector<WantedCounter> wanted_counters() {
  constexpr std::string_view kOfPeak = ".avg.pct_of_peak_sustained_elapsed";
  return {
      {{{{"sm__cycles_active"}, kOfPeak}},
       [](Values values, GpuSample& sample) { sample.sm_active = thousandths(values[0]); }},
      // Not tpc__warps_active_realtime: on GH100 it reads double, and wraps when the SMs are full.
      {{{{"sm__warps_active"}, kOfPeak}},
       [](Values values, GpuSample& sample) { sample.warps_active = thousandths(values[0]); }},
      {{{{"sm__pipe_tensor_cycles_active_realtime"}, kOfPeak}},
       [](Values values, GpuSample& sample) { sample.tensor_active = thousandths(values[0]); }},
      {{{{"dramc__read_throughput", "dram__read_throughput"}, kOfPeak},
        {{"dramc__write_throughput", "dram__write_throughput"}, kOfPeak}},
       [](Values values, GpuSample& sample) {
         sample.dram_throughput = thousandths(values[0] + values[1]);
       }},
      {{{{"l1tex__data_pipe_lsu_wavefronts_mem_shared"}, kOfPeak},
        {{"l1tex__data_pipe_lsu_wavefronts_mem_shared"}, ".sum"},
        {{"l1tex__data_bank_conflicts_pipe_lsu_mem_shared"}, ".sum"}},
       [](Values values, GpuSample& sample) {
         sample.shared_wavefronts = thousandths(values[0]);
         sample.bank_conflicts = thousandths(values[0] * values[2] / std::max(values[1], 1.0));
       }},
      {{{{"l1tex__t_sectors"}, ".sum"}, {{"l1tex__t_sectors_lookup_hit"}, ".sum"}},
       [](Values values, GpuSample& sample) {
         sample.l1_lookups = whole(values[0]);
         sample.l1_hits = whole(values[1]);
       }},
      {{{{"lts__t_sectors"}, ".sum"}, {{"lts__average_t_sector_hit_rate_realtime"}, ".ratio"}},
       [](Values values, GpuSample& sample) {
         sample.l2_lookups = whole(values[0]);
         sample.l2_hits = whole(values[0] * values[1]);
       }},
  };
}

std::shared_ptr<void> open_host(const Cupti& cupti, const std::string& chip) {
  return {cupti(OpenHost{.chip = chip.c_str()}).host,
          [&cupti](void* host) { cupti.attempt(CloseHost{.host = host}); }};
}

std::vector<std::string> base_metrics(const Cupti& cupti, const std::string& chip) {
  const std::shared_ptr<void> host = open_host(cupti, chip);
  std::vector<std::string> names;
  for (int type = 0; type < BaseMetrics::kTypes; ++type) {
    const BaseMetrics listed = cupti(BaseMetrics{.host = host.get(), .type = type});
    names.insert(names.end(), listed.names, listed.names + listed.count);
  }
  return names;
}

/// A name with a group before it, as in "TPC.TriageCompute.sm__cycles_active", is wired so that
/// more of them fit into a pass.
std::optional<std::string> find_metric(const WantedMetric& wanted,
                                       const std::vector<std::string>& names) {
  for (const std::string_view spelling : wanted.spellings) {
    auto found = std::ranges::find_if(names, [&](const std::string& name) {
      return name.ends_with("." + std::string(spelling));
    });
    found = found != names.end() ? found : std::ranges::find(names, spelling);
    if (found != names.end()) {
      return *found + std::string(wanted.suffix);
    }
  }
  return std::nullopt;
}

std::vector<Counter> counters_of(const Cupti& cupti, const std::string& chip) {
  const std::vector<std::string> names = base_metrics(cupti, chip);
  std::vector<Counter> counters;
  for (const WantedCounter& wanted : wanted_counters()) {
    Counter counter{.fill = wanted.fill};
    for (const WantedMetric& metric : wanted.metrics) {
      if (std::optional<std::string> name = find_metric(metric, names)) {
        counter.metrics.push_back(std::move(*name));
      }
    }
    if (counter.metrics.size() == wanted.metrics.size()) {
      counters.push_back(std::move(counter));
    } else if (counters.empty()) {
      throw Unavailable("CUPTI cannot sample the multiprocessors of a " + chip);
    }
  }
  return counters;
}

}  // namespace

MetricSet::MetricSet(const Cupti& cupti, const std::string& chip, std::vector<Counter> counters)
    : cupti_(&cupti), host_(open_host(cupti, chip)), counters_(std::move(counters)) {
  const std::vector<const char*> names = metrics();
  cupti(AddMetrics{.host = host_.get(), .names = names.data(), .count = names.size()});
  config_.resize(cupti(ConfigSize{.host = host_.get()}).bytes);
  cupti(Config{.host = host_.get(), .bytes = config_.size(), .config = config_.data()});
}

bool MetricSet::fits_one_pass() const {
  return (*cupti_)(Passes{.bytes = config_.size(), .config = config_.data()}).passes == 1;
}

std::vector<const char*> MetricSet::metrics() const {
  std::vector<const char*> names;
  for (const Counter& counter : counters_) {
    for (const std::string& metric : counter.metrics) {
      names.push_back(metric.c_str());
    }
  }
  return names;
}

void MetricSet::evaluate(std::span<const std::uint8_t> data, std::size_t index,
                         GpuSample& sample) const {
  const std::vector<const char*> names = metrics();
  std::vector<double> values(names.size());
  (*cupti_)(Evaluate{.host = host_.get(),
                     .data = data.data(),
                     .bytes = data.size(),
                     .sample = index,
                     .names = names.data(),
                     .count = names.size(),
                     .values = values.data()});
  Values rest = values;
  for (const Counter& counter : counters_) {
    counter.fill(rest, sample);
    rest = rest.subspan(counter.metrics.size());
  }
}

std::vector<MetricSet> plan_metric_sets(const Cupti& cupti, const std::string& chip) {
  const std::vector<Counter> counters = counters_of(cupti, chip);
  const auto add = [&](MetricSet& set, const Counter& counter) {
    std::vector<Counter> more = set.counters();
    more.push_back(counter);
    MetricSet larger(cupti, chip, std::move(more));
    const bool fits = larger.fits_one_pass();
    if (fits) {
      set = std::move(larger);
    }
    return fits;
  };
  std::vector<MetricSet> sets{MetricSet(cupti, chip, {counters.front()})};
  for (const Counter& counter : std::span(counters).subspan(1)) {
    if (std::ranges::none_of(sets, [&](MetricSet& set) { return add(set, counter); })) {
      if (MetricSet fresh(cupti, chip, {counters.front()}); add(fresh, counter)) {
        sets.push_back(std::move(fresh));
      }
    }
  }
  return sets;
}

}  // namespace dprof::collector::pm
