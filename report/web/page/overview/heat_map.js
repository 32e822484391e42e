// One figure for every rank in every iteration.

import { box, clamp, roundStep, write } from "../canvas.js";
import { button, element } from "../dom.js";
import { byKey } from "../format.js";
import { stragglers, rowName } from "../ranks.js";
import { heat } from "../theme.js";
import {
  NO_ITERATIONS, card, classMarks, columnAxis, heatCell, iterationName, note, nothing, ofSteadySteps, part, stretchOf,
} from "./chart.js";

/** @import {Context, Drawing} from "./chart.js" */
/** @import {Figure, Overview} from "../types.js" */

const METRICS = new Map([
  ["wait_ns", "Waiting"],
  ["span_ns", "Step time"],
  ["exposed_comm_ns", "Exposed communication"],
  ["overlap_pct", "Overlap"],
]);
const MOST_BANDS = 86;
const LEFT = 84;
const BOTTOM = 48;
/** The scale spans at least this share of its top, so that mere jitter does not look alarming. */
const LEAST_SPREAD = 0.3;

/**
 * The hot end of the scale is always the bad one, and overlap is the one figure of which more is better.
 * @param {string} metric
 * @param {number} share
 */
const badness = (metric, share) => (metric === "overlap_pct" ? 1 - share : share);

/**
 * Where rows must share a band, each cell shows the row that is least like the iteration's others.
 * @param {Figure[]} column
 * @param {number} rowsPerBand
 * @returns {number[]} A row for each band.
 */
function mostUnusual(column, rowsPerBand) {
  const sorted = new Float64Array(column.filter((value) => value !== null)).sort();
  const usual = sorted[sorted.length >> 1];
  /** @type {number[]} */
  const picks = [];
  for (let first = 0; first < column.length; first += rowsPerBand) {
    let pick = first;
    let furthest = -1;
    for (let row = first; row < Math.min(first + rowsPerBand, column.length); row++) {
      const value = column[row];
      if (value !== null && Math.abs(value - usual) > furthest) {
        pick = row;
        furthest = Math.abs(value - usual);
      }
    }
    picks.push(pick);
  }
  return picks;
}

/**
 * The ends of the colour scale; null if nothing was measured.
 * @param {Figure[][]} columns
 * @param {number} most The greatest value that the figure can have.
 */
function scaleOf(columns, most) {
  let low = Infinity;
  let high = 0;
  for (const column of columns) {
    for (const value of column) {
      low = Math.min(low, value ?? low);
      high = Math.max(high, value ?? high);
    }
  }
  if (low === Infinity) {
    return null;
  }
  if (high === 0 && most < Infinity) {
    return { low, high: most };
  }
  const missing = Math.max(0, LEAST_SPREAD * high - (high - low));
  return { low: low - missing / 3, high: Math.min(high + (2 * missing) / 3, most) };
}

/**
 * @param {import("../canvas.js").Pen} pen
 * @param {string} metric
 * @param {{low: number, high: number}} scale
 * @param {number} right
 * @param {number} y
 */
function drawScale(pen, metric, { low, high }, right, y) {
  const WIDTH = 140;
  const left = right - WIDTH - pen.measureText(byKey(metric, high)).width - 8;
  for (let x = 0; x < WIDTH; x++) {
    pen.fillStyle = heat(badness(metric, x / WIDTH));
    pen.fillRect(Math.round(left) + x, y - 4, 1, 8);
  }
  write(pen, byKey(metric, low), left - 8, y, { align: "right" });
  write(pen, byKey(metric, high), right, y, { align: "right" });
}

/**
 * Names the stragglers, and as many of the others as there is room for.
 * @param {import("../canvas.js").Pen} pen
 * @param {Overview} overview
 * @param {number} rowHeight
 */
function drawRankLabels(pen, overview, rowHeight) {
  const LINE = 12;
  const ranks = overview.report.ranks;
  const blamed = stragglers(overview).map((straggler) => ranks.findIndex(({ rank }) => rank === straggler));
  const stride = rowHeight >= LINE ? 1 : roundStep((2 * LINE) / rowHeight);
  /** @type {number[]} */
  const taken = [];
  for (const row of [...blamed, ...[...ranks.keys()].filter((one) => one % stride === 0)]) {
    const y = Math.max(LINE / 2, (row + 0.5) * rowHeight);
    if (row >= 0 && taken.every((other) => Math.abs(other - y) >= LINE)) {
      const style = blamed.includes(row) ? { ink: "alert", weight: 600 } : {};
      write(pen, rowName(overview, row), LEFT - 8, y, { ...style, align: "right", width: LEFT });
      taken.push(y);
    }
  }
}

/**
 * @param {Overview} overview
 * @param {string} metric
 * @param {number} rowsPerBand
 * @param {number} height
 * @returns {Drawing}
 */
function heatDrawing(overview, metric, rowsPerBand, height) {
  const { iterations, ranks } = overview.report;
  const columns = overview.heat[metric];
  const picks = columns.map((column) => mostUnusual(column, rowsPerBand));
  const most = metric === "overlap_pct" ? 100 : Infinity;
  const scale = scaleOf(ofSteadySteps(columns, iterations), most) ?? scaleOf(columns, most);
  const bands = picks[0].length;
  return (pen, width) => {
    const frame = { left: LEFT, top: 0, width: width - LEFT, height: height - BOTTOM };
    if (!scale) {
      write(pen, "This figure was not measured in any iteration.", width / 2, height / 2, { align: "center" });
      return () => undefined;
    }
    for (const [i, column] of columns.entries()) {
      const [x, cellWidth] = part(frame.left, frame.width, columns.length, i);
      for (const [band, row] of picks[i].entries()) {
        const [y, cellHeight] = part(0, frame.height, bands, band);
        const value = column[row];
        if (value === null) {
          box(pen, "line", x + cellWidth / 2 - 1, y + cellHeight / 2, 2, 1);
        } else {
          const share = clamp((value - scale.low) / (scale.high - scale.low || 1), 0, 1);
          heatCell(pen, badness(metric, share), [x, cellWidth], [y, cellHeight], () => byKey(metric, value));
        }
      }
    }
    drawRankLabels(pen, overview, frame.height / (bands * rowsPerBand));
    classMarks(pen, frame, iterations);
    columnAxis(pen, frame, iterations.map(({ index }) => index), "Iteration");
    drawScale(pen, metric, scale, width, height - 8);
    return (x, y) => {
      const i = Math.floor(((x - LEFT) / frame.width) * columns.length);
      const row = picks[i]?.[Math.floor((y / frame.height) * bands)];
      return row === undefined ? undefined : {
        tip: {
          title: `${rowName(overview, row)} · ${iterationName(iterations[i])}`,
          facts: [...METRICS].map(([key, name]) => [name, byKey(key, overview.heat[key][i][row])]),
        },
        place: { range: stretchOf(iterations[i]), rank: ranks[row].rank },
      };
    };
  };
}

/** @param {Context} context */
export function heatCard({ overview, chart, choices, choose }) {
  const chosen = choices.get("heat") ?? "";
  const { iterations, ranks, typical } = overview.report;
  const title = "Ranks × iterations";
  if (iterations.length === 0) {
    return card("heat", title, null, nothing(NO_ITERATIONS));
  }
  const metric = METRICS.has(chosen) ? chosen : typical.wait_ns ? "wait_ns" : "span_ns";
  const rowsPerBand = Math.ceil(ranks.length / MOST_BANDS);
  const height = BOTTOM + clamp(ranks.length * 30, 60, ranks.length > 32 ? 3 * MOST_BANDS : 224);
  const buttons = [...METRICS].map(([key, name]) =>
    button(name, () => choose("heat", key), { "aria-pressed": String(key === metric) }));
  const remarks = [
    metric === "wait_ns" && "A late rank waits least: the others wait for it.",
    iterations.some((one) => one.class !== "steady") && "The scale is that of the steady steps; others are underlined.",
    rowsPerBand > 1 && `Each line shows the most unusual of ${rowsPerBand} ranks.`,
    overview.iteration_stride > 1 && `Each column is the slowest of ${overview.iteration_stride} iterations.`,
  ];
  return card("heat", title, element("span", "joined", ...buttons),
    chart(height, title, heatDrawing(overview, metric, rowsPerBand, height)).node,
    note(remarks.filter(Boolean).join(" ")));
}
