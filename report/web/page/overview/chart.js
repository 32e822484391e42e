// The cards of the overview, and a canvas in one that knows what is under the pointer.

import { box, prepare, roundStep, write } from "../canvas.js";
import { element } from "../dom.js";
import { colour, heat, inkOn } from "../theme.js";
import { hideTip, showTip } from "../tooltip.js";

/** @import {Pen} from "../canvas.js" */
/** @import {Child} from "../dom.js" */
/** @import {Iteration, Overview, Place} from "../types.js" */

/** @typedef {{tip: import("../tooltip.js").Tip, place?: Place}} Spot */
/** @typedef {(pen: Pen, width: number) => (x: number, y: number) => Spot | undefined} Drawing */
/** @typedef {{left: number, top: number, width: number, height: number}} Frame */

/**
 * @typedef {object} Context What a card is made from.
 * @property {Overview} overview
 * @property {boolean} isPrinting Whether to show all that is otherwise folded away.
 * @property {(place: Place) => void} visit
 * @property {(choice: import("../flame/flame.js").FlameChoice) => void} compare Opens the flame graph.
 * @property {(height: number, label: string, drawing: Drawing) => Chart} chart
 * @property {Map<string, string>} choices What the reader has chosen in a card, by the card's id.
 * @property {(card: string, choice: string) => void} choose
 * @property {Map<string, import("./table.js").TableState>} tables Outlives a new analysis.
 */

/**
 * @param {string} id
 * @param {string} title
 * @param {Child} aside Goes beside the title.
 * @param {...Child} children
 */
export function card(id, title, aside, ...children) {
  return element("section", { class: "card", "data-card": id },
    element("header", "", element("h2", "", title), aside), ...children);
}

/** @param {string} why */
export const nothing = (why) => element("p", "empty", why);

/** @param {Child} text */
export const note = (text) => element("p", "note", text);

/** @param {{start_ns: number, duration_ns: number}} iteration */
export const stretchOf = ({ start_ns, duration_ns }) => ({ start: start_ns, end: start_ns + duration_ns });

/** @type {Record<import("../types.js").IterationClass, {name: string, colour: string}>} */
export const CLASSES = {
  warmup: { name: "Warm-up", colour: "host" },
  steady: { name: "Steady", colour: "surface" },
  slow: { name: "Slow", colour: "alert" },
  partial: { name: "Partial", colour: "muted" },
};

/** @param {Iteration} iteration */
export function iterationName({ index, name, class: itsClass }) {
  const suffix = itsClass === "steady" ? "" : `, ${CLASSES[itsClass].name.toLowerCase()}`;
  return `Iteration ${index}${name ? ` (${name})` : ""}${suffix}`;
}

/**
 * The values that set a chart's scale. A warm-up or an evaluation can be 100 times as long as a step, and would
 * flatten the rest.
 * @template Value
 * @param {Value[]} values One for each iteration.
 * @param {Iteration[]} iterations
 */
export function ofSteadySteps(values, iterations) {
  const steady = values.filter((_, i) => iterations[i].class === "steady");
  return steady.length > 0 ? steady : values;
}

/**
 * Marks each column that is not a steady step, just under the frame.
 * @param {Pen} pen
 * @param {Frame} frame
 * @param {Iteration[]} iterations
 */
export function classMarks(pen, frame, iterations) {
  for (const [i, iteration] of iterations.entries()) {
    if (iteration.class !== "steady") {
      const [x, width] = part(frame.left, frame.width, iterations.length, i);
      box(pen, CLASSES[iteration.class].colour, x, frame.top + frame.height + 2, Math.max(width, 2), 4);
    }
  }
}

/**
 * @param {Iteration[]} iterations
 * @returns {[colour: string, label: string][]}
 */
export const classLegend = (iterations) => Object.entries(CLASSES)
  .filter(([key]) => key !== "steady" && iterations.some((iteration) => iteration.class === key))
  .map(([, look]) => [look.colour, `${look.name} step`]);

/** In a card that is narrower, a chart scrolls. */
const NARROWEST_CHART = 320;

export const NO_ITERATIONS = "No iterations were found. Name the range that marks one with --iteration.";

export class Chart {
  canvas = element("canvas", { role: "img" });
  node = element("div", "chart", this.canvas);
  /** @type {ReturnType<Drawing>} */
  spotAt = () => undefined;
  /** All that the canvas's picture depends on. */
  drawnFor = "";

  /**
   * @param {number} height
   * @param {string} label
   * @param {Drawing} drawing
   * @param {(place: Place) => void} visit
   */
  constructor(height, label, drawing, visit) {
    this.height = height;
    this.drawing = drawing;
    this.node.style.height = `${height}px`;
    this.canvas.setAttribute("aria-label", label);
    this.canvas.addEventListener("pointerleave", hideTip);
    this.canvas.addEventListener("pointermove", (event) => {
      const spot = this.spotAt(event.offsetX, event.offsetY);
      this.canvas.style.cursor = spot?.place ? "pointer" : "";
      showTip(event, spot && { ...spot.tip, hint: spot.place && "Click to see it in the timeline" });
    });
    this.canvas.addEventListener("click", (event) => {
      const place = this.spotAt(event.offsetX, event.offsetY)?.place;
      if (place) {
        visit(place);
      }
    });
  }

  draw() {
    const width = Math.max(this.node.clientWidth, NARROWEST_CHART);
    const looks = `${width} ${window.devicePixelRatio} ${colour("surface")}`;
    if (this.node.clientWidth > 0 && looks !== this.drawnFor) {
      this.drawnFor = looks;
      this.spotAt = this.drawing(prepare(this.canvas, width, this.height), width);
    }
  }
}

/**
 * Rules and labels an axis from 0 to a round number no less than `most`, which it returns.
 * @param {Pen} pen
 * @param {Frame} frame
 * @param {number} most
 * @param {(value: number) => string} format
 */
export function valueAxis(pen, frame, most, format) {
  const step = roundStep((most || 1) / 5);
  const steps = Math.max(1, Math.ceil(most / step));
  for (let i = 0; i <= steps; i++) {
    const y = Math.round(frame.top + frame.height * (1 - i / steps));
    box(pen, i === 0 ? "line" : "faint", frame.left, y, frame.width, 1);
    write(pen, i === 0 ? "0" : format(i * step), frame.left - 8, y, { align: "right" });
  }
  return steps * step;
}

/**
 * Labels as many of a chart's columns as there is room for.
 * @param {Pen} pen
 * @param {Frame} frame
 * @param {number[]} labels
 * @param {string} title
 */
export function columnAxis(pen, frame, labels, title) {
  const LABEL_WIDTH = 34;
  const width = frame.width / labels.length;
  const y = frame.top + frame.height + 15;
  for (let i = 0; i < labels.length; i += Math.max(1, roundStep(LABEL_WIDTH / width))) {
    write(pen, `${labels[i]}`, frame.left + (i + 0.5) * width, y, { align: "center" });
  }
  write(pen, title, frame.left - 12, y, { align: "right" });
}

/**
 * One of `count` equal parts of a length, on whole pixels, with a gap where there is room for one.
 * @param {number} start
 * @param {number} length
 * @param {number} count
 * @param {number} index
 * @returns {[start: number, size: number]}
 */
export function part(start, length, count, index) {
  const from = Math.round(start + (length * index) / count);
  const to = Math.round(start + (length * (index + 1)) / count);
  return [from, Math.max(1, to - from - (length / count >= 7 ? 1 : 0))];
}

/**
 * The bar of one of a frame's `count` columns: in its middle, with room beside it where the column is wide.
 * @param {Frame} frame
 * @param {number} count
 * @param {number} index
 * @returns {[x: number, width: number]}
 */
export function columnBar(frame, count, index) {
  const WIDEST_BAR = 56;
  const [left, room] = part(frame.left, frame.width, count, index);
  const width = room > 10 ? Math.min(Math.round(room * 0.8), WIDEST_BAR) : room;
  return [left + Math.floor((room - width) / 2), width];
}

/**
 * A cell in a colour of the heat scale, with its value where there is room.
 * @param {Pen} pen
 * @param {number} share
 * @param {[number, number]} across
 * @param {[number, number]} down
 * @param {() => string} value
 */
export function heatCell(pen, share, [x, width], [y, height], value) {
  const fill = heat(share);
  pen.fillStyle = fill;
  pen.fillRect(x, y, width, height);
  if (width >= 54 && height >= 18) {
    pen.fillStyle = inkOn(fill);
    pen.fillText(value(), x + (width - pen.measureText(value()).width) / 2, y + height / 2 + 0.5);
  }
}
