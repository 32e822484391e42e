// Draws a counter as steps, scaled to its peak in the view.

import { write } from "../canvas.js";
import { reading } from "../format.js";
import { colour } from "../theme.js";

/** @import {Track} from "../types.js" */
/** @import {Scene} from "./scene.js" */

export const COUNTER_HEIGHT = 32;

/**
 * Whether a counter has anything to show: no errors and a link that is up do not.
 * @param {Track} track
 */
export function isEventful({ values, unit }) {
  return values.some(([, value]) => value !== null && value !== (unit === "flag" ? 1 : 0));
}

/**
 * @param {Track} track
 * @param {number} time
 */
export function valueAt(track, time) {
  return track.values.findLast(([start]) => start <= time)?.[1];
}

/**
 * @param {import("../canvas.js").Pen} pen
 * @param {Scene} scene
 * @param {Track} track
 * @param {number} y
 */
export function drawCounter(pen, scene, track, y) {
  const steps = track.values
    .flatMap(([start, value], i) => (value === null ? [] : { start, end: track.values[i + 1]?.[0] ?? Infinity, value }))
    .filter((step) => scene.shows(step));
  const areBits = track.unit === "bits";
  const peak = steps.reduce((most, { value }) => (areBits ? most | value : Math.max(most, value)), 0);
  const full = track.unit === "%" ? 100 : peak || 1;
  const floor = y + COUNTER_HEIGHT - 2;
  const line = new Path2D();
  const area = new Path2D();
  for (const step of steps) {
    const [x, width] = scene.extentOf(step);
    const height = (areBits ? Math.sign(step.value) : step.value / full) * (COUNTER_HEIGHT - 5);
    line.lineTo(x, floor - height);
    line.lineTo(x + width, floor - height);
    area.rect(x, floor - height, width, height);
  }
  const isFault = track.unit === "count/s" || track.unit === "bits" || track.unit === "flag";
  const ink = colour(isFault ? "alert" : track.section === "metrics" ? "compute" : "transfer");
  pen.fillStyle = ink;
  pen.strokeStyle = ink;
  pen.lineWidth = 1;
  pen.globalAlpha = 0.25;
  pen.fill(area);
  pen.globalAlpha = 1;
  pen.stroke(line);
  const text = reading(peak, track.unit, scene.overview.throttle_reasons);
  if (steps.length > 0 && track.unit !== "flag") {
    write(pen, areBits ? text : `peak ${text}`, 22, y + 22, { ink: "ink", width: scene.gutter - 24 });
  }
}
