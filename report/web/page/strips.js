// Paints a row's activity. Where a pixel holds several activities, they are stacked by their shares.

import { clamp, firstAbove, onStripe } from "./canvas.js";
import { percent } from "./format.js";
import { ACTIVITIES, WHOLE_SHARE } from "./source/decode.js";
import { channels, colour } from "./theme.js";

/** @import {Pen} from "./canvas.js" */
/** @import {Piece, Stretch, Strip} from "./types.js" */
/** @typedef {{view: Stretch, gutter: number, width: number}} Axis A plot of `width` pixels, after the labels. */

export const ACTIVITY_NAMES = new Map(Object.entries({
  compute: "Compute",
  overlap: "Compute and communication",
  transfer: "Transfer",
  waiting: "Waiting",
  communication: "Other communication",
  memory: "Copy",
  idle: "Idle or not captured",
}));

const KINDS = ACTIVITIES.length;
const WAITING = ACTIVITIES.indexOf("waiting");
/** Stripes in a lower row would only be noise. */
const LOWEST_STRIPED_ROW = 7;

/**
 * For each pixel of the plot, each activity's share of it.
 * @param {Axis} axis
 * @param {Piece<Strip>[]} pieces
 */
function sharesByPixel(axis, pieces) {
  const { view, width } = axis;
  const scale = width / (view.end - view.start);
  const sums = new Float32Array(width * KINDS);
  for (const { start, end, data: strip } of pieces) {
    const [first, last] = [Math.max(start, view.start), Math.min(end, view.end)];
    let cell = firstAbove(strip.ends, first);
    for (let time = Math.max(first, strip.start); cell < strip.ends.length && time < last; cell++) {
      const left = (time - view.start) * scale;
      time = Math.min(strip.ends[cell], last);
      const right = Math.min((time - view.start) * scale, width);
      for (let shares = strip.shares[cell], kind = 0; shares !== 0; shares >>>= 4, kind++) {
        const share = (shares & WHOLE_SHARE) / WHOLE_SHARE;
        for (let x = Math.floor(left); share > 0 && x < right; x++) {
          sums[x * KINDS + kind] += share * (Math.min(right, x + 1) - Math.max(left, x));
        }
      }
    }
  }
  return sums;
}

/** Collects strips in one image, which is much quicker than drawing their cells one by one. */
export class StripPainter {
  /**
   * @param {Axis} axis
   * @param {number} height
   */
  constructor(axis, height) {
    this.axis = axis;
    this.image = new ImageData(axis.width, Math.max(1, Math.ceil(height)));
    this.pixels = new Uint32Array(this.image.data.buffer);
    const names = [...ACTIVITIES, "idle", "waiting-stripe"];
    const bytes = Uint8Array.from(names.flatMap((name) => [...channels(colour(name)), 255]));
    this.inks = new Uint32Array(bytes.buffer);
  }

  /**
   * @param {number} row
   * @param {Piece<Strip>[]} pieces
   * @param {number} top
   * @param {number} height
   */
  add(row, pieces, top, height) {
    const { pixels, inks } = this;
    const width = this.axis.width;
    const sums = sharesByPixel(this.axis, pieces);
    const bottom = Math.round(top) + height - 1;
    const striped = height >= LOWEST_STRIPED_ROW;
    for (let x = 0; x < width; x++) {
      // Sampling each column at its own phase lets a small share show in a row of few pixels.
      const phase = striped ? 0.5 : 0.05 + 0.9 * ((x * 0.618 + row * 0.31) % 1);
      let kind = 0;
      let reached = sums[x * KINDS];
      for (let level = 0; level < height; level++) {
        while (kind < KINDS && reached * height <= level + phase) {
          kind++;
          reached += kind < KINDS ? sums[x * KINDS + kind] : 0;
        }
        const y = bottom - level;
        if (y >= 0 && y < this.image.height) {
          pixels[y * width + x] = inks[kind === WAITING && striped && onStripe(x, y) ? KINDS + 1 : kind];
        }
      }
    }
  }

  /** @param {Pen} pen */
  paint(pen) {
    const sheet = new OffscreenCanvas(this.image.width, this.image.height);
    sheet.getContext("2d")?.putImageData(this.image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(sheet, this.axis.gutter, 0);
  }
}

/**
 * The activities at a place on the screen, a line for each, with their shares of its pixel.
 * @param {Axis} axis
 * @param {Piece<Strip>[]} pieces
 * @param {number} x
 */
export function activitiesAt(axis, pieces, x) {
  const pixel = clamp(Math.floor(x - axis.gutter), 0, axis.width - 1);
  const sums = sharesByPixel(axis, pieces);
  return ACTIVITIES.flatMap((name, kind) => {
    const share = sums[pixel * KINDS + kind];
    return share > 0.01 ? `${ACTIVITY_NAMES.get(name)}${share > 0.99 ? "" : ` ${percent(100 * share)}`}` : [];
  }).join("\n") || "Idle or not captured";
}
