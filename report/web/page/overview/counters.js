// What the GPU's counters read while each kernel ran, as a table and as facts about one kernel.

import { count, percent } from "../format.js";
import { card, note } from "./chart.js";
import { table } from "./table.js";

const FIGURES = {
  sm_active_pct: "SMs active", occupancy_pct: "Achieved occupancy", tensor_active_pct: "Tensor cores",
  dram_throughput_pct: "DRAM throughput", l1_hit_pct: "L1 hits", l2_hit_pct: "L2 hits",
  bank_conflict_pct: "Bank conflicts",
};

/**
 * They are those of all runs of this kernel with the same operator and shapes, as few runs are sampled.
 * @param {import("../types.js").Overview} overview
 * @param {import("../types.js").Hit} hit
 * @returns {import("../dom.js").Fact[]}
 */
export function counterFacts({ kernel_counters: all }, { kernel, details, count: merged }) {
  if (all.length === 0 || kernel === undefined || merged > 1) {
    return [];
  }
  const own = all.find(({ id, operator, shapes }) =>
    id === kernel && operator === (details.operator ?? "") && shapes === (details.shapes ?? ""));
  if (!own) {
    return [["Counters", "none: it is too short, or was not sampled"]];
  }
  const which = own.shapes === "" ? "" : " with these shapes";
  const mixed = own.mixed === "yes" ? ", mixed with other work on the GPU" : "";
  return [
    ["Counters", `means of ${count(Number(own.samples))} samples, from all runs of this kernel${which}${mixed}`],
    ...Object.entries(FIGURES).map(([key, name]) =>
      /** @type {import("../dom.js").Fact} */ ([name, own[key] === null ? null : percent(Number(own[key]))])),
  ];
}

/** @param {import("./chart.js").Context} context */
export function countersCard(context) {
  const rows = context.overview.kernel_counters;
  return rows.length > 0 && card("kernel_counters", "Kernel counters", null, table(context, {
    id: "kernel_counters",
    rows: rows.map((row) => ({ ...row, operator_in_full: `${row.operator} ${row.shapes}` })),
    bar: "samples",
    placeOf: (row) => ({ query: `${row.name}`, kernel: `${row.id}` }),
    columns: { name: "Kernel", operator: "Operator", samples: "Samples", ...FIGURES, mixed: "Mixed" },
  }), note("A kernel has a line for each operator and shapes. A mixed one shared the GPU with other work."));
}
