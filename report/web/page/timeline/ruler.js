// Above the panels: where the view is in the run, the time axis, the iterations and the critical path.

import { box, write } from "../canvas.js";
import { duration, moment } from "../format.js";
import { describeSlice } from "./hits.js";
import { LANE_HEIGHT, drawLane, lanesOf, sliceAt } from "./slices.js";
import { Surface, ticksOf } from "./surface.js";

const MAP_HEIGHT = 14;
const AXIS_HEIGHT = 22;
const LABEL_WIDTH = 48;
const LANES_TOP = MAP_HEIGHT + AXIS_HEIGHT;
const LANES = [
  { section: "iterations", title: "Iterations", absent: "None found; --iteration names the range that marks one." },
  { section: "path", title: "Critical path", absent: "It is traced within iterations, and this run has none." },
];
const HEIGHT = LANES_TOP + LANES.length * (LANE_HEIGHT + 2) + 3;

/**
 * @param {import("./scene.js").Scene} scene
 * @param {string} section
 */
export function jobLanes(scene, section) {
  return lanesOf(scene.loader.tiles(0).pieces, (track) => track.section === section);
}

export class Ruler extends Surface {
  dragMarks = true;

  draw() {
    const scene = this.scene;
    const pen = this.beginDrawing(HEIGHT);
    const { step, times } = ticksOf(scene);
    for (const time of times.filter((one) => scene.xOf(one) < scene.gutter + scene.width - LABEL_WIDTH)) {
      write(pen, moment(time, step, scene.view.end), scene.xOf(time) + 5, MAP_HEIGHT + AXIS_HEIGHT / 2);
    }
    write(pen, `${duration(scene.span)} in view`, 12, MAP_HEIGHT + AXIS_HEIGHT / 2,
      { ink: "ink", weight: 600, width: scene.gutter - 12 });
    for (const [index, { section, title, absent }] of LANES.entries()) {
      const y = LANES_TOP + index * (LANE_HEIGHT + 2);
      write(pen, title, 12, y + LANE_HEIGHT / 2);
      if (scene.overview.iteration_count === 0) {
        write(pen, absent, this.scene.gutter + 5, y + LANE_HEIGHT / 2);
      }
      for (const [piece, lane] of jobLanes(scene, section)) {
        drawLane(pen, scene, piece, lane, y);
      }
    }
    this.drawRange(pen, HEIGHT);
    this.drawRangeLength(pen);
    this.drawMap(pen);
  }

  /** @param {import("../canvas.js").Pen} pen */
  drawMap(pen) {
    const { overview, view, width } = this.scene;
    const scale = width / Math.max(overview.duration_ns, 1);
    box(pen, "surface", 0, 0, this.scene.gutter + width, MAP_HEIGHT);
    box(pen, "idle", this.scene.gutter, 5, width, 6);
    const shown = Math.max((view.end - view.start) * scale, 4);
    box(pen, "muted", this.scene.gutter + Math.min(view.start * scale, width - shown), 5, shown, 6);
  }

  /** @param {import("../canvas.js").Pen} pen */
  drawRangeLength(pen) {
    const range = this.scene.range;
    if (range && this.scene.shows(range)) {
      const [x, width] = this.scene.extentOf(range);
      const text = duration(Math.round(range.end - range.start));
      const size = pen.measureText(text).width + 14;
      const y = MAP_HEIGHT + AXIS_HEIGHT / 2;
      pen.globalAlpha = 0.14;
      box(pen, "accent", x, y - 8, width, 16);
      pen.globalAlpha = 1;
      box(pen, "accent", x + (width - size) / 2, y - 8, size, 16);
      write(pen, text, x + width / 2, y + 0.5, { ink: "surface", align: "center", weight: 600 });
    }
  }

  /** @param {number} x */
  centreOn(x) {
    const { overview, view, span, width } = this.scene;
    this.scene.pan(((x - this.scene.gutter) / width) * overview.duration_ns - view.start - span / 2);
  }

  /** @type {Surface["dragFrom"]} */
  dragFrom(press) {
    const onMap = press.clientY - this.canvas.getBoundingClientRect().top < MAP_HEIGHT;
    return onMap ? (move) => this.centreOn(this.xOf(move)) : super.dragFrom(press);
  }

  /** @type {Surface["targetAt"]} */
  targetAt(x, y) {
    const lane = LANES[Math.floor((y - LANES_TOP) / (LANE_HEIGHT + 2))];
    if (x < this.scene.gutter) {
      return {};
    }
    if (!lane) {
      return { activate: () => (y < MAP_HEIGHT ? this.centreOn(x) : this.scene.mark(undefined)) };
    }
    const hit = sliceAt(this.scene, 0, jobLanes(this.scene, lane.section), x);
    const rank = hit?.details.rank;
    const activate = () => {
      this.scene.select(hit);
      if (typeof rank === "number") {
        this.scene.focus(rank);
      }
    };
    return { hit, tip: hit && describeSlice(hit), activate };
  }
}
