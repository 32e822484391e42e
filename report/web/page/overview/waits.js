// Who waits for whom: the ranks that were waited for longest, and who did the waiting.

import { box, write } from "../canvas.js";
import { duration } from "../format.js";
import { rowName } from "../ranks.js";
import { card, columnAxis, heatCell, note, nothing, part } from "./chart.js";

const HEIGHT = 236;
const TALLEST_LINE = 48;
const LEFT = 84;
const BAR_WIDTH = 70;
const TOTALS_WIDTH = BAR_WIDTH + 76;

/** @param {import("./chart.js").Context} context */
export function waitsCard({ overview, chart }) {
  const title = "Who waits for whom";
  const { awaited, filter, report: { collectives, ranks } } = overview;
  /** @param {typeof awaited[number]} line */
  const nameOf = ({ row, rank }) => (row === null ? `Rank ${rank}` : rowName(overview, row));
  if (awaited.length === 0) {
    const why = collectives.matched + collectives.partial === 0
      ? "No operation was matched across ranks, so waiting was not measured."
      : "No rank waited for another in a matched operation.";
    return card("waits", title, null, nothing(why));
  }
  const longest = awaited.flatMap(({ waiters_ns }) => waiters_ns).reduce((a, b) => Math.max(a, b));
  const drawn = chart(HEIGHT, title, (pen, width) => {
    const height = Math.min(HEIGHT - 42, awaited.length * TALLEST_LINE);
    const frame = { left: LEFT, top: 18, width: width - LEFT - TOTALS_WIDTH, height };
    write(pen, "Waited for", LEFT - 8, 7, { align: "right" });
    write(pen, "In all", width, 7, { align: "right" });
    for (const [line, { total_ns, waiters_ns }] of awaited.entries()) {
      const [y, lineHeight] = part(frame.top, frame.height, awaited.length, line);
      const middle = y + lineHeight / 2;
      for (const [waiter, ns] of waiters_ns.entries()) {
        const across = part(LEFT, frame.width, ranks.length, waiter);
        heatCell(pen, ns / longest, across, [y, lineHeight], () => (ns > 0 ? duration(ns) : ""));
      }
      write(pen, nameOf(awaited[line]), LEFT - 8, middle, { align: "right", ink: "ink", width: LEFT });
      const bar = Math.max(1, (BAR_WIDTH * total_ns) / awaited[0].total_ns);
      box(pen, "waiting", LEFT + frame.width + 12, middle - 5, bar, 10);
      write(pen, duration(total_ns), width, middle, { align: "right", ink: "ink" });
    }
    columnAxis(pen, frame, ranks.map(({ rank }) => rank), "By rank");
    return (x, y) => {
      const line = awaited[Math.floor(((y - frame.top) / frame.height) * awaited.length)];
      const waiter = Math.floor(((x - LEFT) / frame.width) * ranks.length);
      const who = waiter in ranks ? rowName(overview, waiter) : "The ranks shown";
      return line && {
        tip: {
          title: `${who} waiting for ${nameOf(line).replace("R", "r")}`,
          facts: [[filter.iterations === null ? "Over the run" : "In the chosen iterations",
            duration(line.waiters_ns[waiter] ?? line.total_ns)]],
        },
        place: line.row === null ? undefined : { rank: line.rank },
      };
    };
  });
  return card("waits", title, null, drawn.node,
    note("The last rank to arrive may itself have been kept waiting; the findings name the origin."));
}
