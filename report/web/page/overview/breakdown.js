// Where each iteration's time went, as a mean over the ranks.

import { box, write } from "../canvas.js";
import { legend } from "../dom.js";
import { brief, duration } from "../format.js";
import {
  NO_ITERATIONS, card, classLegend, classMarks, columnAxis, columnBar, iterationName, note, nothing, ofSteadySteps,
  stretchOf, valueAxis,
} from "./chart.js";

/** @import {Fact} from "../dom.js" */
/** @import {Figure, Iteration} from "../types.js" */

const HEIGHT = 236;
/** The scale reaches up to this many times the longest steady step, if a slow step needs it. */
const MOST_HEADROOM = 1.6;
const LENGTH_LABEL_WIDTH = 52;

/**
 * These add up to the iteration's length. The job's iteration runs between the latest ends of its ranks, so their
 * own steps can be shorter than it, or reach into the one before, which makes the last part negative.
 * @param {Iteration} iteration
 * @returns {[colour: string, name: string, ns: Figure][]}
 */
function partsOf({ duration_ns, mean }) {
  const isMeasured = mean.compute_ns !== null;
  return [
    ["compute", "Compute", mean.compute_ns],
    ["exposed", "Exposed communication", mean.exposed_comm_ns],
    ["memory", "Exposed copies", mean.exposed_memory_ns],
    ["idle-solid", "Idle", mean.idle_ns],
    ["idle", "Outside the ranks' measured steps", duration_ns - (isMeasured ? mean.span_ns ?? 0 : 0)],
  ];
}

/**
 * @param {Iteration} iteration
 * @returns {Fact[]}
 */
function factsOf(iteration) {
  return [
    ["Duration", duration(iteration.duration_ns)],
    ...partsOf(iteration).map(([, name, ns]) =>
      /** @type {Fact} */ ([(ns ?? 0) < 0 ? "Less what lies in the step before" : name, duration(ns)])),
    ["Waiting, hidden or not", duration(iteration.mean.wait_ns)],
    ...iteration.phases.map(({ name, host_ns, gpu_ns }) =>
      /** @type {Fact} */ ([name, `${duration(host_ns)} on the host, ${duration(gpu_ns)} on the GPU`])),
  ];
}

/**
 * @param {import("../canvas.js").Pen} pen
 * @param {import("./chart.js").Frame} frame
 * @param {Iteration[]} iterations
 * @param {number} top The time at the top of the frame. A longer bar is cut there, and labelled.
 */
function drawBars(pen, frame, iterations, top) {
  const scale = frame.height / top;
  const floor = frame.top + frame.height;
  let labelledTo = 0;
  for (const [i, iteration] of iterations.entries()) {
    const [x, width] = columnBar(frame, iterations.length, i);
    const ceiling = floor - Math.min(iteration.duration_ns, top) * scale;
    let y = floor;
    for (const [colour, , ns] of partsOf(iteration)) {
      const height = Math.max(0, Math.min((ns ?? 0) * scale, y - ceiling));
      y -= height;
      box(pen, colour, x, y, width, height);
    }
    const middle = Math.min(x + width / 2, frame.left + frame.width - LENGTH_LABEL_WIDTH / 2);
    if (iteration.duration_ns > top && middle - labelledTo >= LENGTH_LABEL_WIDTH) {
      write(pen, `↑ ${duration(iteration.duration_ns)}`, middle, frame.top - 9, { align: "center", ink: "ink" });
      labelledTo = middle;
    }
  }
}

/** @param {import("./chart.js").Context} context */
export function breakdownCard({ overview, chart }) {
  const title = "Where each iteration goes";
  const iterations = overview.report.iterations;
  if (iterations.length === 0) {
    return card("breakdown", title, null, nothing(NO_ITERATIONS));
  }
  const lengths = iterations.map(({ duration_ns }) => duration_ns);
  const steady = Math.max(...ofSteadySteps(lengths, iterations));
  const longest = Math.max(...lengths.filter((length) => length <= MOST_HEADROOM * steady));
  const drawn = chart(HEIGHT, title, (pen, width) => {
    const frame = { left: 64, top: 18, width: width - 64, height: HEIGHT - 42 };
    drawBars(pen, frame, iterations, valueAxis(pen, frame, longest, (ns) => brief(duration(ns))));
    classMarks(pen, frame, iterations);
    columnAxis(pen, frame, iterations.map(({ index }) => index), "Iteration");
    return (x) => {
      const iteration = iterations[Math.floor(((x - frame.left) / frame.width) * iterations.length)];
      return iteration &&
        { tip: { title: iterationName(iteration), facts: factsOf(iteration) }, place: { range: stretchOf(iteration) } };
    };
  });
  /** @type {[string, string][]} */
  const key = partsOf(iterations[0]).map(([colour, name]) => [colour, name]);
  return card("breakdown", title, null, drawn.node,
    legend([...key, ...classLegend(iterations)]),
    Math.max(...lengths) > longest && note("The scale leaves out warm-up and very slow steps; their bars are cut."));
}
