// Bus bandwidth against message size, for each kind of collective.

import { box, write } from "../canvas.js";
import { element } from "../dom.js";
import { bandwidth, brief, bytes, count, duration } from "../format.js";
import { colour } from "../theme.js";
import { card, nothing, valueAxis } from "./chart.js";

const HEIGHT = 236;
const POINTER_REACH = 14;

/** Series differ in shape as well as colour. Shapes are regular polygons. */
const SERIES = [
  { ink: "compute", symbol: "●", corners: 24, turn: 0 },
  { ink: "waiting", symbol: "▲", corners: 3, turn: 0 },
  { ink: "transfer", symbol: "■", corners: 4, turn: 0.5 },
  { ink: "memory", symbol: "◆", corners: 4, turn: 0 },
  { ink: "alert", symbol: "▼", corners: 3, turn: 0.5 },
  { ink: "muted", symbol: "⬟", corners: 5, turn: 0 },
];

/**
 * @param {import("../canvas.js").Pen} pen
 * @param {typeof SERIES[number]} series
 * @param {number} x
 * @param {number} y
 */
function drawMarker(pen, { ink, corners, turn }, x, y) {
  const radius = 4.5 + 6 / corners;
  pen.beginPath();
  for (let corner = 0; corner < corners; corner++) {
    const angle = (2 * Math.PI * (corner + turn)) / corners;
    pen.lineTo(x + radius * Math.sin(angle), y - radius * Math.cos(angle));
  }
  pen.closePath();
  pen.fillStyle = colour(ink);
  pen.strokeStyle = colour("surface");
  pen.fill();
  pen.stroke();
}

/** @param {import("./chart.js").Context} context */
export function bandwidthCard({ overview, chart }) {
  const title = "Bus bandwidth by message size";
  const all = overview.report.operations;
  const points = all.flatMap((operation) => {
    // One whose size varies is drawn in the middle of its range.
    const size = operation.bytes ?? ((operation.least_bytes ?? 0) + (operation.most_bytes ?? 0)) / 2;
    const gbps = operation.bus_bandwidth_gbps;
    return size && gbps ? [{ operation, power: Math.log2(size), gbps, x: 0, y: 0 }] : [];
  });
  if (points.length === 0) {
    return card("bandwidth", title, null, nothing(all.length === 0 ? "No collective was matched across ranks."
      : "No collective has both a recorded size and a kernel of its own, so there is no bandwidth to show."));
  }
  const functions = [...new Set(points.map(({ operation }) => operation.function))];
  /** @param {string} name */
  const seriesOf = (name) => SERIES[Math.min(functions.indexOf(name), SERIES.length - 1)];
  const drawn = chart(HEIGHT, title, (pen, width) => {
    const frame = { left: 72, top: 8, width: width - 96, height: HEIGHT - 32 };
    const top = valueAxis(pen, frame, Math.max(...points.map(({ gbps }) => gbps)), (gbps) => brief(bandwidth(gbps)));
    const low = Math.max(0, Math.floor(Math.min(...points.map(({ power }) => power))) - 1);
    const high = Math.ceil(Math.max(...points.map(({ power }) => power))) + 1;
    /** @param {number} power */
    const xOf = (power) => frame.left + (frame.width * (power - low)) / (high - low);
    for (let power = low; power <= high; power += Math.ceil((70 * (high - low)) / frame.width)) {
      box(pen, "faint", Math.round(xOf(power)), frame.top, 1, frame.height);
      write(pen, brief(bytes(2 ** power)), xOf(power), HEIGHT - 11, { align: "center" });
    }
    for (const point of points) {
      point.x = xOf(point.power);
      point.y = frame.top + frame.height * (1 - point.gbps / top);
      drawMarker(pen, seriesOf(point.operation.function), point.x, point.y);
    }
    return (x, y) => {
      /** @param {{x: number, y: number}} point */
      const distance = (point) => Math.hypot(point.x - x, point.y - y);
      const nearest = points.reduce((a, b) => (distance(a) < distance(b) ? a : b));
      const operation = nearest.operation;
      const size = operation.bytes === null
        ? `${bytes(operation.least_bytes)} to ${bytes(operation.most_bytes)}` : bytes(operation.bytes);
      return distance(nearest) > POINTER_REACH ? undefined : {
        tip: {
          title: `${operation.function} of ${size}`,
          facts: [
            ["Bus bandwidth", bandwidth(nearest.gbps)],
            ["Median transfer", duration(operation.median_transfer_ns)],
            ["Count", count(operation.count)],
            ["Communicator", operation.communicator],
          ],
        },
      };
    };
  });
  const key = functions.map((name) => {
    const symbol = element("span", "", seriesOf(name).symbol);
    symbol.style.color = `var(--${seriesOf(name).ink})`;
    return element("span", "", symbol, name);
  });
  return card("bandwidth", title, null, drawn.node, element("div", "legend", ...key));
}
