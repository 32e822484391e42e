// Drawing that the charts and the timeline share. Lengths are in CSS pixels.

import { colour } from "./theme.js";

/** @typedef {CanvasRenderingContext2D} Pen */

/**
 * @param {number} weight
 * @param {number} size
 */
export const font = (weight = 400, size = 11) => `${weight} ${size}px ${colour("font")}`;

/**
 * Sizes a canvas for the screen's density, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepare(canvas, width, height) {
  const density = window.devicePixelRatio;
  const [across, down] = [Math.round(width * density), Math.round(height * density)];
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.setTransform(density, 0, 0, density, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = font();
  pen.textBaseline = "middle";
  return pen;
}

/**
 * @param {Pen} pen
 * @param {string} name A colour of the theme.
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @param {number} height
 */
export function box(pen, name, x, y, width, height) {
  pen.fillStyle = name === "waiting" ? hatching(pen) : colour(name);
  pen.fillRect(x, y, width, height);
}

/** Waiting is striped, so that it differs from transfer by more than its colour. */
const STRIPE_PERIOD = 6;

/**
 * @param {number} x
 * @param {number} y
 */
export const onStripe = (x, y) => (x + y) % STRIPE_PERIOD < 2;

/** @type {Map<string, CanvasPattern>} */
const hatchings = new Map();

/** @param {Pen} pen */
function hatching(pen) {
  let pattern = hatchings.get(colour("waiting"));
  if (!pattern) {
    const tile = new OffscreenCanvas(STRIPE_PERIOD, STRIPE_PERIOD);
    const brush = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
    for (let x = 0; x < STRIPE_PERIOD; x++) {
      for (let y = 0; y < STRIPE_PERIOD; y++) {
        brush.fillStyle = colour(onStripe(x, y) ? "waiting-stripe" : "waiting");
        brush.fillRect(x, y, 1, 1);
      }
    }
    pattern = /** @type {CanvasPattern} */ (pen.createPattern(tile, "repeat"));
    hatchings.set(colour("waiting"), pattern);
  }
  return pattern;
}

/**
 * The text, cut short with an ellipsis if it is wider than `width`.
 * @param {Pen} pen
 * @param {string} text
 * @param {number} width
 */
export function fitted(pen, text, width) {
  const NARROWEST_LETTER = 3;
  const start = text.slice(0, Math.ceil(width / NARROWEST_LETTER));
  const needed = pen.measureText(start).width;
  if (needed <= width && start === text) {
    return text;
  }
  let letters = Math.floor((start.length * width) / needed);
  while (letters >= 2 && pen.measureText(`${start.slice(0, letters)}…`).width > width) {
    letters--;
  }
  return letters < 2 ? "" : `${start.slice(0, letters)}…`;
}

/**
 * @param {Pen} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {{ink?: string, align?: CanvasTextAlign, width?: number, weight?: number}} style
 */
export function write(pen, text, x, y, { ink = "muted", align = "left", width, weight } = {}) {
  pen.save();
  pen.font = font(weight);
  pen.fillStyle = colour(ink);
  pen.textAlign = align;
  pen.fillText(width === undefined ? text : fitted(pen, text, width), x, y);
  pen.restore();
}

/**
 * The least of 1, 2, 5, 10, 20… that is no less than `rough`.
 * @param {number} rough
 */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/**
 * The first index at which ascending `values` exceed `value`.
 * @param {ArrayLike<number>} values
 * @param {number} value
 */
export function firstAbove(values, value) {
  let low = 0;
  for (let high = values.length; low < high;) {
    const middle = (low + high) >> 1;
    if (values[middle] > value) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}
