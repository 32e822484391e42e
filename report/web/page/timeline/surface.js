// A canvas on the timeline's time axis, and what the pointer does on it.

import { box, prepare, roundStep } from "../canvas.js";
import { element } from "../dom.js";
import { hideTip, showTip } from "../tooltip.js";
import { isSecondClick, onSecondClick } from "./double_click.js";

/** @import {Pen} from "../canvas.js" */
/** @import {Tip} from "../tooltip.js" */
/** @import {Hit} from "../types.js" */
/** @import {Scene} from "./scene.js" */

/** @typedef {{tip?: Tip, hit?: Hit, activate?: () => void}} Target What is under the pointer. */

const LEAST_DRAG = 4;
const ZOOM_PER_WHEEL_PIXEL = 0.0022;
const PIXELS_PER_WHEEL_LINE = 32;
const TICK_SPACING = 130;

/** @param {Scene} scene */
export function ticksOf(scene) {
  const step = Math.max(1, roundStep((scene.span * TICK_SPACING) / scene.width));
  const times = [];
  for (let i = Math.ceil(scene.view.start / step); i * step <= scene.view.end; i++) {
    times.push(i * step);
  }
  return { step, times };
}

/** Subclasses say what is drawn and what is at a point. */
export class Surface {
  canvas = element("canvas", "");
  spacer = element("div", "spacer", this.canvas);
  node = element("div", "surface", this.spacer);
  /** Whether a plain drag marks a range instead of panning. */
  dragMarks = false;
  /** Set until the reader scrolls, so that rows still loading do not push the goal away. */
  heading = false;
  /** @type {Scene["destination"]} */
  destination;

  /** @param {Scene} scene */
  constructor(scene) {
    this.scene = scene;
    this.node.addEventListener("scroll", () => scene.changed());
    this.node.addEventListener("pointerdown", () => this.stopHeading());
    this.canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.canvas.addEventListener("pointerdown", (event) => this.onPress(event));
    this.canvas.addEventListener("pointermove", (event) => this.onHover(event));
    this.canvas.addEventListener("pointerleave", hideTip);
  }

  /**
   * @param {number} _x
   * @param {number} _y From the top of the contents, not of the canvas.
   * @returns {Target}
   */
  targetAt(_x, _y) {
    return {};
  }

  /**
   * Clears the canvas and rules it.
   * @param {number} height
   */
  beginDrawing(height) {
    const pen = prepare(this.canvas, this.scene.gutter + this.scene.width, height);
    for (const time of ticksOf(this.scene).times) {
      box(pen, "faint", Math.round(this.scene.xOf(time)), 0, 1, height);
    }
    return pen;
  }

  /**
   * @param {Pen} pen
   * @param {number} height
   */
  drawRange(pen, height) {
    const range = this.scene.range;
    if (!range || !this.scene.shows(range)) {
      return;
    }
    for (const edge of [range.start, range.end].filter((time) => time >= this.scene.view.start)) {
      box(pen, "accent", Math.round(this.scene.xOf(edge)), 0, 1, height);
    }
  }

  /** Where the scene wants the panel scrolled, while that still holds. */
  goal() {
    if (this.destination !== this.scene.destination) {
      this.destination = this.scene.destination;
      this.heading = true;
    }
    return this.heading ? this.destination : undefined;
  }

  stopHeading() {
    this.heading = false;
  }

  /** @param {MouseEvent} event */
  xOf(event) {
    return event.clientX - this.canvas.getBoundingClientRect().left;
  }

  /** @param {MouseEvent} event */
  targetOf(event) {
    const y = event.clientY - this.canvas.getBoundingClientRect().top;
    return this.targetAt(this.xOf(event), y + this.node.scrollTop);
  }

  /** @param {PointerEvent} event */
  onHover(event) {
    if (event.buttons === 0) {
      const { tip, hit, activate } = this.targetOf(event);
      this.canvas.style.cursor = hit || activate ? "pointer" : "";
      showTip(event, tip);
    }
  }

  /** @param {WheelEvent} event */
  onWheel(event) {
    hideTip();
    const x = this.xOf(event);
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_WHEEL_LINE;
    if (x < this.scene.gutter) {
      this.stopHeading();
      return;
    }
    event.preventDefault();
    if (event.shiftKey) {
      this.stopHeading();
      this.node.scrollTop += (event.deltaY || event.deltaX) * unit;
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.scene.pan((event.deltaX * unit * this.scene.span) / this.scene.width);
    } else {
      this.scene.zoom(Math.exp(event.deltaY * unit * ZOOM_PER_WHEEL_PIXEL), this.scene.timeAt(x));
    }
  }

  /**
   * What a drag from this press does at each move.
   * @param {PointerEvent} press
   * @returns {(move: PointerEvent) => void}
   */
  dragFrom(press) {
    const { scene, node } = this;
    const grabbed = scene.timeAt(this.xOf(press));
    const scrolled = node.scrollTop;
    if (press.shiftKey || this.dragMarks) {
      return (move) => {
        const time = scene.timeAt(Math.max(this.xOf(move), scene.gutter));
        scene.mark({ start: Math.min(grabbed, time), end: Math.max(grabbed, time) });
      };
    }
    return (move) => {
      scene.pan(grabbed - scene.timeAt(this.xOf(move)));
      node.scrollTop = scrolled + press.clientY - move.clientY;
    };
  }

  /** @param {PointerEvent} press */
  onPress(press) {
    if (press.button !== 0) {
      return;
    }
    const drag = this.dragFrom(press);
    let dragged = false;
    followPointer(press, (move) => {
      dragged ||= Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) > LEAST_DRAG;
      if (dragged) {
        hideTip();
        onSecondClick(undefined);
        drag(move);
      }
    }, () => {
      if (!dragged && !isSecondClick()) {
        const { hit, activate } = this.targetOf(press);
        (activate ?? (() => this.scene.select(hit)))();
        onSecondClick(hit && (() => this.scene.frame(hit, 0.2)));
      }
    });
  }
}

/**
 * Follows a pressed pointer anywhere in the window until it is let go.
 * @param {PointerEvent} press
 * @param {(move: PointerEvent) => void} onMove
 * @param {() => void} onRelease
 */
export function followPointer(press, onMove, onRelease) {
  const pressed = new AbortController();
  const options = { signal: pressed.signal };
  window.addEventListener("pointermove", (move) => move.pointerId === press.pointerId && onMove(move), options);
  window.addEventListener("pointercancel", () => pressed.abort(), options);
  window.addEventListener("pointerup", () => {
    pressed.abort();
    onRelease();
  }, options);
}
