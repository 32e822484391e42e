// Where a steady step goes: its length, and the parts that sum to it.

import { element } from "../dom.js";
import { capitalised, counted, duration, percent } from "../format.js";
import { card, note } from "./chart.js";

/** By the keys of budget_parts.cpp. */
const COLOURS = new Map(Object.entries({
  compute: "compute", imbalance: "waiting", bubble: "bubble", exposed_transfer: "transfer", exposed_memory: "memory",
  host: "idle-solid", unmatched: "communication",
}));
/** A smaller part would read as 0.0%. */
const LEAST_PART_PCT = 0.05;

/**
 * @param {import("../dom.js").Child} swatch
 * @param {string} name
 * @param {string} value
 * @param {string} remark
 */
const figure = (swatch, name, value, remark) => element("div", "figure",
  element("span", "name", swatch, name), element("strong", "", value), element("small", "", remark));

/**
 * Hidden communication is no part of the budget, so it gets a sentence.
 * @param {import("../types.js").Report} report
 * @param {import("../types.js").Figures} mean
 */
function communicationNote({ ranks }, { comm_ns, overlap_pct, wait_ns, transfer_ns }) {
  if (!comm_ns) {
    return "No communication was measured in these steps.";
  }
  const bound = ranks.some((row) => row.overlap_is_upper_bound) ? "at most " : "";
  const split = wait_ns === null
    ? "No operation was matched across ranks, so waiting was not measured."
    : `In matched operations, ${duration(wait_ns)} is waiting and ${duration(transfer_ns)} transfer.`;
  const hidden = `${bound}${percent(overlap_pct)}`;
  return `Communication takes ${duration(comm_ns)} a step, and compute hides ${hidden} of that. ${split}`;
}

/** @param {import("./chart.js").Context} context */
export function budgetCard({ overview: { report, budget } }) {
  if (report.steady === null) {
    return null;
  }
  const { step_ns, mean_step_ns, p95_step_ns, iterations, mfu_pct, unmodelled_pct, mean } = report.steady;
  const parts = budget
    .map((one) => ({ ...one, pct: (100 * (one.ns ?? 0)) / mean_step_ns, colour: COLOURS.get(one.key) ?? "unknown" }))
    .filter(({ pct }) => pct >= LEAST_PART_PCT);
  const bar = element("div", "budget-bar", ...parts.map(({ name, pct, colour }) => {
    const piece = element("i", { class: `swatch ${colour}`, title: `${capitalised(name)}: ${percent(pct)}` });
    piece.style.flex = `${pct}`;
    return piece;
  }));
  const spread = `Median ${duration(step_ns)}, 95th percentile ${duration(p95_step_ns)}`;
  return card("budget", "Where a step goes", element("span", "aside", spread), bar,
    element("div", "figures",
      figure(null, "Step", duration(mean_step_ns), `mean of ${counted(iterations, "steady step")}`),
      ...parts.map(({ name, ns, pct, colour }) =>
        figure(element("i", `swatch ${colour}`), capitalised(name), duration(ns), `${percent(pct)} of the step`)),
      mfu_pct !== null &&
        figure(null, "MFU", percent(mfu_pct), `no model for ${percent(unmodelled_pct)} of the compute`)),
    note(`${report.ranks.length > 1 ? "Parts are means over the ranks. " : ""}${communicationNote(report, mean)}`));
}
