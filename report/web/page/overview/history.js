// A long job's history: the length of its steps, where that changed, and which steps still have their events.

import { box, write } from "../canvas.js";
import { element, legend, prose } from "../dom.js";
import { brief, count, counted, duration } from "../format.js";
import { card, columnAxis, note, part, stretchOf, valueAxis } from "./chart.js";

const HEIGHT = 200;
const POINTER_REACH = 5;
/** The scale reaches the step at this share of the sorted ones, so that a warm-up does not flatten it. */
const SCALE_SHARE = 0.98;

/** @param {import("./chart.js").Context} context */
export function historyCard({ overview, chart }) {
  const { history, pace, kept, iteration_stride: stride, report: { changes, iterations } } = overview;
  if (pace.length === 0 || (changes.length === 0 && (history?.first_read_iteration ?? 0) === 0)) {
    return null;
  }
  const title = "History";
  const firstRead = history?.first_read_iteration ?? 0;
  const sorted = pace.map(([, ns]) => ns).sort((a, b) => a - b);
  const most = Math.max(sorted[Math.floor(SCALE_SHARE * (sorted.length - 1))],
    ...changes.flatMap(({ before_ns, after_ns }) => [before_ns, after_ns]));
  const drawn = chart(HEIGHT, title, (pen, width) => {
    const frame = { left: 64, top: 18, width: width - 64, height: HEIGHT - 44 };
    const top = valueAxis(pen, frame, most, (ns) => brief(duration(ns)));
    const floor = frame.top + frame.height;
    /** @param {number} iteration */
    const xOf = (iteration) => {
      const i = Math.max(0, pace.findLastIndex(([first]) => first <= iteration));
      const column = i + Math.min(1, (iteration - pace[i][0]) / stride);
      return Math.round(frame.left + (frame.width * column) / pace.length);
    };
    for (const [i, [first, ns]] of pace.entries()) {
      const [x, room] = part(frame.left, frame.width, pace.length, i);
      const height = frame.height * Math.min(1, ns / top);
      box(pen, first < firstRead ? "idle-solid" : "compute", x, floor - height, room, height);
    }
    for (const { index } of kept) {
      box(pen, "compute", xOf(index) - 1, floor + 2, 3, 5);
    }
    for (const { iteration, before_ns: before, after_ns: after } of changes) {
      box(pen, "alert", xOf(iteration) - 1, frame.top - 2, 2, frame.height + 2);
      write(pen, `${after > before ? "+" : "−"}${Math.round(100 * Math.abs(after / before - 1))}%`, xOf(iteration), 8,
        { align: "center", ink: "alert", weight: 600 });
    }
    columnAxis(pen, { ...frame, height: frame.height + 2 }, pace.map(([first]) => first), "Iteration");
    return (x) => {
      const spared = kept.find(({ index }) => Math.abs(xOf(index) - x) <= POINTER_REACH);
      if (spared) {
        return {
          tip: {
            title: `Iteration ${spared.index}`, facts: [["Duration", duration(spared.duration_ns)], ["Events", "kept"]],
          },
          place: { range: stretchOf(spared) },
        };
      }
      const i = Math.floor(((x - frame.left) / frame.width) * pace.length);
      const isRead = i in pace && iterations[i].index >= firstRead;
      return pace[i] && {
        tip: {
          title: stride > 1 ? `${counted(stride, "iteration")} from ${pace[i][0]}` : `Iteration ${pace[i][0]}`,
          facts: [
            [stride > 1 ? "Median" : "Duration", duration(pace[i][1])],
            ["Slowest", stride > 1 ? duration(iterations[i].duration_ns) : null],
            ["Figures from", isRead ? "its events" : "the history"],
          ],
        },
        place: isRead ? { range: stretchOf(iterations[i]) } : undefined,
      };
    };
  });
  /** @type {[string, string][]} */
  const key = firstRead > 0 ? [["idle-solid", "From the history"], ["compute", "With its events"]] : [];
  return card("history", title,
    element("span", "aside", `The length of a step, over ${count(overview.iteration_count)} iterations`),
    ...changes.map(({ message }) => element("p", "change", ...prose(message))),
    drawn.node,
    legend(changes.length > 0 ? [...key, ["alert", "A lasting change"]] : key),
    note([
      kept.length > 0 && "A mark under the axis is an earlier step whose events were kept. A click opens it.",
      sorted[sorted.length - 1] > most && "Bars that exceed the scale are cut.",
    ].filter(Boolean).join(" ")));
}
