// One section's tracks for every rank or host that has it. Only the groups in sight are loaded, and
// a group's tracks become known as they are first seen.

import { box, firstAbove, write } from "../canvas.js";
import { count, moment, reading } from "../format.js";
import { findSlice } from "../source/tiles.js";
import { StripPainter } from "../strips.js";
import { COUNTER_HEIGHT, drawCounter, isEventful, valueAt } from "./counters.js";
import { describeSlice } from "./hits.js";
import { gapsBetween, offPath } from "./path_veil.js";
import { LANE_HEIGHT, drawLane, lanesOf, sliceAt } from "./slices.js";
import { Surface } from "./surface.js";

/** @import {Pen} from "../canvas.js" */
/** @import {Piece, Stretch, Tile} from "../types.js" */
/** @typedef {{name: string, depth: number, expanded: boolean}} Line A track; depth 0 is a counter. */
/** @typedef {{group: number, lines: Line[], top: number, height: number}} Block A group. */

const HEADING_HEIGHT = 19;
const HEADING_WIDTH = 400;
const TRACK_GAP = 2;
/** Room for a group that has not been loaded. It bounds how many are asked for at once. */
const UNKNOWN_HEIGHT = 40;
const FOLDED_DEPTH = 5;
const NAME_ORDER = new Intl.Collator("en", { numeric: true });

/** @param {Line} line */
const shownDepth = (line) => (line.expanded ? line.depth : Math.min(line.depth, FOLDED_DEPTH));

/** @param {Line} line */
const heightOf = (line) => TRACK_GAP + (shownDepth(line) * LANE_HEIGHT || COUNTER_HEIGHT);

export class TracksPanel extends Surface {
  /** @type {Map<number, Line[]>} */
  linesByGroup = new Map();
  /** @type {Block[]} */
  blocks = [];

  /**
   * @param {import("./scene.js").Scene} scene
   * @param {string} section
   */
  constructor(scene, section) {
    super(scene);
    this.section = section;
  }

  /**
   * Within an iteration tracks are only added, so that they stay put as the view moves. A view of
   * a whole iteration drops the unused ones, such as the streams of the job's start-up.
   * @param {number} group
   */
  learnTracks(group) {
    const { overview, span, loader } = this.scene;
    const { pieces, settled } = loader.tiles(group);
    const isWide = settled && pieces.length > 0 && span >= (overview.report.median_iteration_ns ?? Infinity);
    const known = new Map(this.linesByGroup.get(group)?.map((line) => [line.name, line]));
    const lines = new Map(isWide ? [] : known);
    for (const track of pieces.flatMap(({ data }) => data.tracks)) {
      if (track.section === this.section && (isEventful(track) || track.lanes.some((lane) => this.reaches(lane)))) {
        const line = known.get(track.name) ?? { name: track.name, depth: 0, expanded: false };
        line.depth = Math.max(line.depth, track.lanes.length);
        lines.set(track.name, line);
      }
    }
    this.linesByGroup.set(group, [...lines.values()].sort((a, b) => NAME_ORDER.compare(a.name, b.name)));
  }

  /** @param {import("../types.js").Lane} lane */
  reaches(lane) {
    return lane.starts[firstAbove(lane.ends, this.scene.view.start)] < this.scene.view.end;
  }

  /** Keeps the first group in sight where it is, however those above it have grown. */
  layOut() {
    const anchor = this.blocks.findLast((block) => block.top <= this.node.scrollTop);
    const offset = this.node.scrollTop - (anchor?.top ?? 0);
    let top = 0;
    this.blocks = this.scene.overview.groups.flatMap(({ sections }, group) => {
      if (!sections.includes(this.section)) {
        return [];
      }
      const lines = this.linesByGroup.get(group) ?? [];
      const height = HEADING_HEIGHT + (lines.reduce((sum, line) => sum + heightOf(line), 0) || UNKNOWN_HEIGHT);
      top += height;
      return [{ group, lines, top: top - height, height }];
    });
    this.spacer.style.height = `${top}px`;
    const moved = this.blocks.find((block) => block.group === anchor?.group)?.top ?? 0;
    const wanted = this.goalTop() ?? moved + offset;
    if (Math.abs(wanted - this.node.scrollTop) >= 1) {
      this.node.scrollTop = wanted;
    }
  }

  goalTop() {
    const goal = this.goal();
    const groups = this.scene.overview.groups;
    const block = goal && (this.blocks.find(({ group }) => group === goal.group) ??
      this.blocks.find(({ group }) => groups[group].host === groups[goal.group].host));
    if (!block) {
      return undefined;
    }
    const found = [...this.placed(block)].find(({ line }) => line.name === goal.slice?.track);
    const y = found ? found.top + this.depthOfGoal() * LANE_HEIGHT : block.top;
    const room = this.node.clientHeight;
    return y + LANE_HEIGHT - block.top > room ? y - Math.max((room - LANE_HEIGHT) / 2, HEADING_HEIGHT) : block.top;
  }

  /** How deep in its track the slice lies that the panel is heading for; 0 until that is known. */
  depthOfGoal() {
    const slice = this.goal()?.slice;
    const found = slice?.section === this.section && findSlice(this.scene.loader.tiles(slice.group).pieces, slice);
    return found ? found.track.lanes.indexOf(found.lane) : 0;
  }

  unfoldGoal() {
    const slice = this.goal()?.slice;
    const line = slice && this.linesByGroup.get(slice.group)?.find(({ name }) => name === slice.track);
    if (line && this.depthOfGoal() >= FOLDED_DEPTH) {
      line.expanded = true;
    }
  }

  /** @param {Block} block */
  *placed(block) {
    let top = block.top + HEADING_HEIGHT;
    for (const line of block.lines) {
      yield { line, top };
      top += heightOf(line);
    }
  }

  inSight() {
    const { scrollTop, clientHeight } = this.node;
    return this.blocks.filter(({ top, height }) => top + height > scrollTop && top < scrollTop + clientHeight);
  }

  draw() {
    this.layOut();
    for (const { group } of this.inSight()) {
      this.learnTracks(group);
    }
    this.unfoldGoal();
    this.layOut();
    const height = this.node.clientHeight;
    const scrolled = Math.round(this.node.scrollTop);
    const pen = this.beginDrawing(height);
    for (const block of this.inSight()) {
      this.drawBlock(pen, { ...block, top: block.top - scrolled }, height);
    }
    this.drawRange(pen, height);
  }

  /**
   * @param {Pen} pen
   * @param {Block} block
   * @param {number} height
   */
  drawBlock(pen, block, height) {
    const { pieces, settled } = this.scene.loader.tiles(block.group);
    for (const gap of settled || pieces.length === 0 ? gapsBetween(pieces, this.scene.view) : []) {
      this.drawGap(pen, block, gap, settled ? this.scene.source.whyNoDetail : "Loading…");
    }
    if (block.lines.length === 0 && pieces.length > 0) {
      write(pen, "Nothing at this time", 22, block.top + HEADING_HEIGHT + UNKNOWN_HEIGHT / 2);
    }
    for (const { line, top } of this.placed(block)) {
      if (top < height && top + heightOf(line) > 0) {
        this.drawLine(pen, line, top, pieces);
      }
    }
    if (this.scene.showPath && this.scene.overview.groups[block.group].kind === "rank") {
      this.veilOffPath(pen, block, pieces);
    }
    this.drawHeading(pen, block, pieces);
  }

  /**
   * It stays in sight for as long as its group does.
   * @param {Pen} pen
   * @param {Block} block
   * @param {Piece<Tile>[]} pieces
   */
  drawHeading(pen, block, pieces) {
    const group = this.scene.overview.groups[block.group];
    const y = Math.min(Math.max(block.top, 0), block.top + block.height - HEADING_HEIGHT);
    const isFocused = group.kind === "rank" && group.rank === this.scene.rank;
    const middle = y + HEADING_HEIGHT / 2 - 0.5;
    box(pen, isFocused ? "accent-soft" : "raised", 0, y, this.scene.gutter + this.scene.width, HEADING_HEIGHT - 2);
    write(pen, group.name, 12, middle, { ink: isFocused ? "accent" : "ink", weight: 600, width: HEADING_WIDTH });
    if (group.kind === "rank") {
      write(pen, group.host, 84, middle, { width: HEADING_WIDTH / 2 });
    }
    const unreadable = Math.max(0, ...pieces.map(({ data }) => data.unreadable_events));
    if (unreadable > 0) {
      write(pen, `${count(unreadable)} events here are damaged`, HEADING_WIDTH, middle, { ink: "alert" });
    }
  }

  /**
   * Where there is no detail, the GPU's activity stands in for it.
   * @param {Pen} pen
   * @param {Block} block
   * @param {Stretch} gap
   * @param {string} why
   */
  drawGap(pen, block, gap, why) {
    const [x, width] = this.scene.extentOf(gap);
    const rows = this.scene.overview.groups[block.group].rows;
    let y = block.top + HEADING_HEIGHT;
    if (this.section === "gpu" && rows.length === 1 && block.height >= HEADING_HEIGHT + 2 * LANE_HEIGHT) {
      const strip = new StripPainter(this.scene, LANE_HEIGHT - 1);
      strip.add(rows[0], this.scene.loader.strips(rows[0]), 0, LANE_HEIGHT - 1);
      pen.save();
      pen.translate(0, y);
      pen.beginPath();
      pen.rect(x, 0, width, LANE_HEIGHT);
      pen.clip();
      pen.globalAlpha = 0.55;
      strip.paint(pen);
      pen.restore();
      y += LANE_HEIGHT;
    }
    write(pen, why, x + width / 2, y + LANE_HEIGHT / 2 + 1, { align: "center", width: width - 12 });
  }

  /**
   * @param {Pen} pen
   * @param {Line} line
   * @param {number} y
   * @param {Piece<Tile>[]} pieces
   */
  drawLine(pen, line, y, pieces) {
    write(pen, line.name, 22, y + LANE_HEIGHT / 2, { width: this.scene.gutter - 28 });
    if (line.depth > FOLDED_DEPTH) {
      const offer = line.expanded ? "Show fewer levels" : `Show all ${line.depth} levels`;
      write(pen, offer, 22, y + 1.5 * LANE_HEIGHT, { ink: "accent", width: this.scene.gutter - 24 });
    }
    for (let depth = 0; depth < shownDepth(line); depth++) {
      for (const [piece, lane] of lanesOf(pieces, ({ name }) => name === line.name, depth)) {
        drawLane(pen, this.scene, piece, lane, y + depth * LANE_HEIGHT);
      }
    }
    const counter = line.depth === 0 && pieces[0]?.data.tracks.find(({ name }) => name === line.name);
    if (counter) {
      drawCounter(pen, this.scene, counter, y);
    }
  }

  /**
   * @param {Pen} pen
   * @param {Block} block
   * @param {Piece<Tile>[]} pieces
   */
  veilOffPath(pen, block, pieces) {
    const veils = offPath(pieces, this.section, block.lines.map(({ name }) => name), this.scene.view);
    // A search dims slices too, and the two together would leave nothing to read.
    pen.globalAlpha = this.scene.query.text === "" ? 0.68 : 0.4;
    for (const { line, top } of this.placed(block)) {
      for (const gap of veils.get(line.name) ?? []) {
        const [x, width] = this.scene.extentOf(gap);
        box(pen, "surface", x, top, width, heightOf(line));
      }
    }
    pen.globalAlpha = 1;
  }

  /** @type {Surface["targetAt"]} */
  targetAt(x, y) {
    const scene = this.scene;
    const block = this.blocks.findLast(({ top }) => top <= y);
    const under = block && [...this.placed(block)].find(({ line, top }) => top <= y && y < top + heightOf(line));
    if (!block || !under) {
      return {};
    }
    const { line, top } = under;
    const where = `${scene.overview.groups[block.group].name} · ${line.name}`;
    if (x < scene.gutter) {
      const unfold = () => {
        line.expanded = !line.expanded;
        scene.changed();
      };
      return { tip: { title: where, facts: [] }, activate: line.depth > FOLDED_DEPTH ? unfold : undefined };
    }
    const { pieces } = scene.loader.tiles(block.group);
    if (line.depth > 0) {
      const lanes = lanesOf(pieces, ({ name }) => name === line.name, Math.floor((y - top) / LANE_HEIGHT));
      const hit = sliceAt(scene, block.group, lanes, x);
      return { hit, tip: hit && describeSlice(hit) };
    }
    const counter = pieces[0]?.data.tracks.find(({ name }) => name === line.name);
    const value = counter && valueAt(counter, scene.timeAt(x));
    if (!counter || value === undefined || value === null) {
      return {};
    }
    const at = moment(scene.timeAt(x), scene.span / scene.width);
    const title = reading(value, counter.unit, scene.overview.throttle_reasons);
    return { tip: { title, facts: [["At", at], ["On", where]] } };
  }
}
