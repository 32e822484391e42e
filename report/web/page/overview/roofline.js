// The roofline: each operator's rate against its FLOPs for each byte, under the GPU's peaks.

import { box, write } from "../canvas.js";
import { element, legend } from "../dom.js";
import { duration, percent, rate } from "../format.js";
import { colour } from "../theme.js";
import { card, note } from "./chart.js";
import { table } from "./table.js";

/** @import {Pen} from "../canvas.js" */
/** @import {Frame} from "./chart.js" */

/**
 * @typedef {object} Point A typical call of an operator with one shape.
 * @property {string} name
 * @property {string} shapes
 * @property {string} arithmetic The name of its roof.
 * @property {boolean} is_product
 * @property {number} flops
 * @property {number} bytes
 * @property {number} call_ns
 * @property {number} time_pct Of the GPU's time.
 * @property {number} of_limit_pct
 * @property {"compute" | "memory"} limit
 *
 * @typedef {object} Roofline What roofline_view.cpp writes.
 * @property {string} device
 * @property {number} device_share
 * @property {number} bytes_per_s
 * @property {{arithmetic: string, flops_per_s: number}[]} roofs The highest first.
 * @property {Point[]} points The longest first.
 *
 * @typedef {{low: number, high: number, at: (value: number) => number}} Scale Its ends are powers of ten.
 */

const HEIGHT = 340;
const POINTER_REACH = 6;
const LABELLED_POINTS = 4;
const LABEL_HEIGHT = 14;
/** An operator on a few numbers would stretch the axis over many decades. The table still has it. */
const LEAST_DRAWN_PCT = 0.25;
const LONGEST_SHAPES = 64;

/** @param {Point} point */
const intensityOf = ({ flops, bytes }) => flops / bytes;
/** @param {Point} point */
const rateOf = ({ flops, call_ns }) => (1e9 * flops) / call_ns;
/** @param {number} value */
const threeDigits = (value) => `${Number(value.toPrecision(3))}`;

/** @param {number} flopsPerSecond */
function flopRate(flopsPerSecond) {
  const PREFIXES = ["", "k", "M", "G", "T", "P"];
  const step = Math.min(Math.max(Math.floor(Math.log10(flopsPerSecond) / 3), 0), PREFIXES.length - 1);
  return `${threeDigits(flopsPerSecond / 1000 ** step)} ${PREFIXES[step]}FLOP/s`;
}

/**
 * A logarithmic scale with some room around the values.
 * @param {number[]} values
 * @param {number} start
 * @param {number} length Negative for one that goes up.
 * @returns {Scale}
 */
function logScale(values, start, length) {
  const ROOM = 0.3;
  const low = Math.log10(Math.min(...values)) - ROOM;
  const high = Math.log10(Math.max(...values)) + ROOM;
  return { low, high, at: (value) => start + (length * (Math.log10(value) - low)) / (high - low) };
}

/**
 * @param {Pen} pen
 * @param {Frame} frame
 * @param {Scale} across
 * @param {Scale} up
 */
function drawAxes(pen, frame, across, up) {
  const bottom = frame.top + frame.height;
  for (let power = Math.ceil(across.low); power <= across.high; power++) {
    const x = Math.round(across.at(10 ** power));
    box(pen, "faint", x, frame.top, 1, frame.height);
    write(pen, threeDigits(10 ** power), x, bottom + 11, { align: "center" });
  }
  for (let power = Math.ceil(up.low); power <= up.high; power++) {
    const y = Math.round(up.at(10 ** power));
    box(pen, "faint", frame.left, y, frame.width, 1);
    write(pen, flopRate(10 ** power), frame.left - 8, y, { align: "right" });
  }
  box(pen, "line", frame.left, bottom, frame.width, 1);
  write(pen, "FLOPs for each byte", frame.left + frame.width / 2, bottom + 27, { align: "center" });
}

/**
 * @param {Pen} pen
 * @param {Roofline} roofline
 * @param {Scale} across
 * @param {Scale} up
 */
function drawRoofs(pen, { roofs, bytes_per_s }, across, up) {
  const first = Math.max(10 ** across.low, 10 ** up.low / bytes_per_s);
  const right = across.at(10 ** across.high);
  pen.strokeStyle = colour("muted");
  pen.lineWidth = 1.5;
  for (const { arithmetic, flops_per_s } of roofs) {
    const [ridge, y] = [across.at(flops_per_s / bytes_per_s), up.at(flops_per_s)];
    pen.beginPath();
    pen.moveTo(across.at(first), up.at(first * bytes_per_s));
    pen.lineTo(ridge, y);
    pen.lineTo(right, y);
    pen.stroke();
    write(pen, `${arithmetic}: ${flopRate(flops_per_s)}`, ridge - 12, y - 4, { align: "right", ink: "ink" });
  }
  const memory = `Memory: ${rate(bytes_per_s)}`;
  const end = 10 ** (Math.log10(first) + (across.high - across.low) * (pen.measureText(memory).width + 8) /
    (right - across.at(10 ** across.low)));
  write(pen, memory, across.at(end), up.at(end * bytes_per_s) - 9, { align: "right", ink: "ink" });
}

/** @typedef {{point: Point, x: number, y: number, radius: number}} Dot */

/**
 * Names the largest dots, each below itself, where no other name or dot is.
 * @param {Pen} pen
 * @param {Dot[]} dots
 * @param {Frame} frame
 */
function labelDots(pen, dots, frame) {
  /** @type {{x: number, y: number, width: number}[]} */
  const labels = [];
  for (const { point, x, y, radius } of dots.slice(0, LABELLED_POINTS)) {
    const name = point.name.replace(/^aten::/, "");
    const width = Math.min(pen.measureText(name).width + 2, frame.width / 2);
    const own = { x: Math.min(Math.max(x - width / 2, frame.left), frame.left + frame.width - width),
      y: y + radius + 9, width };
    const isFree = labels.every((other) => Math.abs(other.y - own.y) > LABEL_HEIGHT ||
      other.x > own.x + width || own.x > other.x + other.width);
    const hidesDot = dots.some((dot) => Math.abs(dot.y - own.y) < dot.radius + 5 &&
      dot.x + dot.radius > own.x && dot.x - dot.radius < own.x + width);
    if (isFree && !hidesDot && own.y < frame.top + frame.height) {
      labels.push(own);
      write(pen, name, own.x, own.y, { ink: "ink", width });
    }
  }
}

/** @param {Point} point */
const tipOf = (point) => ({
  title: point.name,
  facts: /** @type {import("../dom.js").Fact[]} */ ([
    ["Shapes", point.shapes],
    ["Of its limit", `${percent(point.of_limit_pct)} (${point.limit})`],
    ["Compute", `${flopRate(rateOf(point))} in ${point.arithmetic}`],
    ["Memory", rate((1e9 * point.bytes) / point.call_ns)],
    ["A call", duration(point.call_ns)],
    ["Of the GPU's time", percent(point.time_pct)],
  ]),
});

/**
 * @param {Roofline} roofline
 * @returns {import("./chart.js").Drawing}
 */
const drawing = (roofline) => (pen, width) => {
  const { roofs, bytes_per_s } = roofline;
  const points = roofline.points.filter(({ time_pct }, i) => i === 0 || time_pct >= LEAST_DRAWN_PCT);
  const frame = { left: 84, top: 8, width: width - 96, height: HEIGHT - 46 };
  const peaks = roofs.map(({ flops_per_s }) => flops_per_s);
  const ridges = peaks.map((peak) => peak / bytes_per_s);
  const intensities = [...points.map(intensityOf), ...ridges, Math.min(...ridges) / 10];
  const across = logScale(intensities, frame.left, frame.width);
  const up = logScale([...points.map(rateOf), ...peaks, Math.min(...intensities) * bytes_per_s],
    frame.top + frame.height, -frame.height);
  drawAxes(pen, frame, across, up);
  drawRoofs(pen, roofline, across, up);
  const dots = points.map((point) => ({
    point, x: across.at(intensityOf(point)), y: up.at(rateOf(point)), radius: 2.5 + 1.5 * Math.sqrt(point.time_pct),
  }));
  pen.lineWidth = 1;
  pen.strokeStyle = colour("surface");
  for (const { point, x, y, radius } of dots) {
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fillStyle = colour(point.is_product ? "compute" : "memory");
    pen.fill();
    pen.stroke();
  }
  labelDots(pen, dots, frame);
  return (x, y) => {
    /** @param {Dot} dot */
    const distance = (dot) => Math.hypot(dot.x - x, dot.y - y);
    const [nearest] = dots.filter((dot) => distance(dot) <= dot.radius + POINTER_REACH)
      .sort((a, b) => distance(a) - distance(b));
    return nearest && { tip: tipOf(nearest.point) };
  };
};

/** @param {import("./chart.js").Context} context */
export function rooflineCard(context) {
  const { roofline } = context.overview;
  if (roofline === null) {
    return null;
  }
  const { device, device_share, points } = roofline;
  const title = "Operators against the GPU's limits";
  const share = device_share < 1 ? `, a rank's ${percent(100 * device_share)} of it` : "";
  return card("roofline", title, element("span", "aside", `${device}${share}`),
    context.chart(HEIGHT, title, drawing(roofline)).node,
    legend([["compute", "Matrix products, attention and convolutions"], ["memory", "Other operators"]]),
    table(context, {
      id: "roofline",
      columns: {
        name: "Operator", shapes: "Shapes", time_pct: "GPU time", call_ns: "A call", flop_rate: "Compute",
        byte_rate: "Memory", of_limit_pct: "Of its limit", limit: "Limit",
      },
      bar: "time_pct",
      rows: points.map((point) => {
        const { name, shapes, time_pct, call_ns, of_limit_pct, limit } = point;
        const byte_rate = (1e9 * point.bytes) / call_ns;
        return {
          name, shapes, time_pct, call_ns, of_limit_pct, limit, byte_rate, byte_rate_text: rate(byte_rate),
          flop_rate: rateOf(point), flop_rate_text: flopRate(rateOf(point)), shapes_in_full: shapes,
          shapes_text: shapes.length > LONGEST_SHAPES ? `${shapes.slice(0, LONGEST_SHAPES)}…` : shapes,
        };
      }),
    }),
    note("A dot is a typical call, over all ranks and steps, and grows with its share of the time. " +
      "One above the slope finds its data in the cache. Operators without a model are left out."));
}
