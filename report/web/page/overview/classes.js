// The steps by class: how many are warm-up, steady, slow or partial, and how much of the time each takes.

import { numberList } from "../format.js";
import { CLASSES, card, note, stretchOf } from "./chart.js";
import { table } from "./table.js";

/** @import {Iteration} from "../types.js" */

/** @param {import("./chart.js").Context} context */
export function classesCard(context) {
  const { classes, iteration_stride: stride, report: { iterations } } = context.overview;
  const allNs = classes.reduce((sum, { total_ns }) => sum + total_ns, 0);
  const rows = classes.filter((total) => total.iterations > 0).map((total) => {
    const own = iterations.filter((iteration) => iteration.class === total.class);
    return {
      ...total,
      name: CLASSES[total.class].name,
      numbers: stride > 1 ? "" : numberList(own.map(({ index }) => index), 4),
      mean_ns: total.total_ns / total.iterations,
      share_pct: (100 * total.total_ns) / allNs,
      longest: own.sort((a, b) => b.duration_ns - a.duration_ns)[0],
    };
  });
  return rows.length > 0 && card("classes", "Steps by class", null, table(context, {
    id: "classes",
    rows,
    columns: {
      name: "Class", numbers: "Iterations", iterations: "Count", mean_ns: "Mean", total_ns: "Total",
      share_pct: "Of all steps",
    },
    placeOf: ({ longest }) => (longest ? { range: stretchOf(/** @type {Iteration} */ (longest)) } : {}),
  }), note("The budget is of the steady steps alone. A line opens the longest step of its class."));
}
