// What the GPU's counters read while each kernel ran.

#include "analysis/fabric/kernel_counters.h"
#include "analysis/stats/reports.h"
#include "trace/origin.h"

namespace dprof::analysis::stats {

StatsTable kernel_counter_sum(const Selection& selection) {
  const auto kernels =
      selection.gather<Labels, KernelCounters>([&](const Process& process, auto& own) {
        const auto is_chosen = [&](LocalTime time) { return selection.includes(process, time); };
        for (const auto& [key, counters] :
             fold_gpu_samples(selection.run(), process, LocalInterval::everything(), is_chosen)) {
          const Origin origin = Origin::read(key.second);
          own[{std::string(origin.operator_name), std::string(origin.shapes), key.first}].merge(
              counters);
        }
      });
  StatsTable table{.columns = {"Samples", "SM Active (%)", "Occupancy (%)", "Tensor (%)",
                               "DRAM (%)", "L1 Hit (%)", "L2 Hit (%)", "Bank Conflicts (%)",
                               "Mixed", "Operator", "Shapes", "Name"}};
  for (const auto& [labels, counters] : kernels) {
    const CounterSums& sums = counters.best();
    Cells& row = table.rows.emplace_back(
        Cells{sums.samples(), decimal(sums.sm_active_pct()), decimal(sums.occupancy_pct()),
              decimal(sums.tensor_active_pct()), decimal(sums.dram_throughput_pct()),
              decimal(sums.l1_hit_pct()), decimal(sums.l2_hit_pct()),
              decimal(sums.bank_conflict_pct()), std::string(counters.is_mixed() ? "yes" : "no")});
    for (const std::string& label : labels) {
      row.push_back(text_cell(label));
    }
  }
  sort_descending(table, 0);
  return table;
}

}  // namespace dprof::analysis::stats
