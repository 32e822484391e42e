// Every rank as one strip, grouped by host: who computes, who transfers and who waits.

import { box, clamp, firstAbove, write } from "../canvas.js";
import { moment } from "../format.js";
import { rowName } from "../ranks.js";
import { StripPainter, activitiesAt } from "../strips.js";
import { colour } from "../theme.js";
import { jobLanes } from "./ruler.js";
import { outline } from "./slices.js";
import { Surface } from "./surface.js";

/** @import {Pen} from "../canvas.js" */
/** @typedef {{row: number, rank: number, host: string | null, top: number, height: number}} Band */

const LOWEST_ROW = 3;
const LOWEST_LABELLED_ROW = 11;
export const TALLEST_ROW = 26;
const FOCUSED_ROW = 16;
const HOST_GAP = 3;
const RANK_LABELS_WIDTH = 88;

export class RanksPanel extends Surface {
  /** @type {Band[]} */
  bands = [];

  /** @param {number} room */
  layOut(room) {
    const rows = this.scene.overview.report.ranks;
    const hosts = [...new Set(rows.map((row) => row.host))];
    const hostOrder = new Map(hosts.map((host, index) => [host, index]));
    const gap = hosts.length < rows.length ? HOST_GAP : 0;
    const share = Math.floor((room - 2 * HOST_GAP - gap * (hosts.length - 1)) / rows.length);
    const usual = clamp(share, LOWEST_ROW, TALLEST_ROW);
    this.bands = rows.map(({ rank, host }, row) => ({
      row, rank, host, top: 0,
      height: rank === this.scene.rank && usual < LOWEST_LABELLED_ROW ? FOCUSED_ROW : usual,
    })).sort((a, b) => (hostOrder.get(a.host) ?? 0) - (hostOrder.get(b.host) ?? 0));
    let top = HOST_GAP;
    for (const [index, band] of this.bands.entries()) {
      band.top = top + (index > 0 && band.host !== this.bands[index - 1].host ? gap : 0);
      top = band.top + band.height;
    }
    this.spacer.style.height = `${top}px`;
  }

  draw() {
    const height = this.node.clientHeight;
    this.layOut(height);
    const focused = this.goal() && this.bands.find((band) => band.rank === this.scene.rank);
    if (focused && Math.abs(focused.top - this.node.scrollTop - height / 2) > height / 2 - focused.height) {
      this.node.scrollTop = focused.top - height / 2;
    }
    const scrolled = Math.round(this.node.scrollTop);
    const bands = this.bands.map((band) => ({ ...band, top: band.top - scrolled }));
    const visible = bands.filter((band) => band.top + band.height > 0 && band.top < height);

    const pen = this.beginDrawing(height);
    const strips = new StripPainter(this.scene, height);
    for (const band of visible) {
      strips.add(band.row, this.scene.loader.strips(band.row), band.top, inkedHeight(band));
    }
    strips.paint(pen);
    if (this.scene.showPath) {
      this.drawPath(pen, bands, height);
    }
    this.drawMembers(pen, visible);
    this.drawRange(pen, height);
    this.drawLabels(pen, visible, height);
  }

  /**
   * @param {Pen} pen
   * @param {Band[]} bands
   * @param {number} height
   */
  drawLabels(pen, bands, height) {
    const gutter = this.scene.gutter;
    const ranksX = gutter - RANK_LABELS_WIDTH;
    let labelledTo = -Infinity;
    for (const [index, band] of bands.entries()) {
      const middle = band.top + inkedHeight(band) / 2 + 0.5;
      const isFocused = band.rank === this.scene.rank;
      if (isFocused) {
        box(pen, "accent-soft", ranksX, band.top, RANK_LABELS_WIDTH, inkedHeight(band));
        box(pen, "accent", gutter - 3, band.top, 3, inkedHeight(band));
      }
      if (band.height >= LOWEST_LABELLED_ROW) {
        write(pen, rowName(this.scene.overview, band.row), gutter - 9, middle,
          { ink: isFocused ? "accent" : "ink", align: "right", weight: isFocused ? 600 : 400 });
      }
      if (band.host === bands[index - 1]?.host) {
        continue;
      }
      const own = bands.filter((other) => other.host === band.host);
      const top = Math.max(band.top, 0);
      const bottom = Math.min(Math.max(...own.map((other) => other.top + inkedHeight(other))), height);
      box(pen, "line", 12, top, 2, bottom - top);
      if ((top + bottom) / 2 - labelledTo >= LOWEST_LABELLED_ROW) {
        labelledTo = (top + bottom) / 2;
        write(pen, band.host || "Host not named", 20, labelledTo, { width: Math.max(ranksX - 20, 0) });
        if (own.every((other) => other.height < LOWEST_LABELLED_ROW)) {
          const ranks = own.length > 1 ? `${band.rank}–${own[own.length - 1].rank}` : `${band.rank}`;
          write(pen, ranks, gutter - 9, labelledTo, { align: "right" });
        }
      }
    }
  }

  /**
   * Veils everything but the critical path, and joins its segments from rank to rank.
   * @param {Pen} pen
   * @param {Band[]} bands
   * @param {number} height
   */
  drawPath(pen, bands, height) {
    const { overview, view, width } = this.scene;
    const bandOf = new Map(bands.map((band) => [`${band.rank} ${overview.report.ranks[band.row].device}`, band]));
    const veil = new Path2D();
    const line = new Path2D();
    veil.rect(this.scene.gutter, 0, width, height);
    for (const [piece, lane] of jobLanes(this.scene, "path")) {
      const [first, last] = [Math.max(piece.start, view.start), Math.min(piece.end, view.end)];
      for (let i = firstAbove(lane.ends, first); lane.starts[i] < last; i++) {
        const { rank, device } = piece.data.details[lane.details[i]];
        const band = bandOf.get(`${rank} ${device ?? null}`);
        if (band) {
          const stretch = { start: Math.max(lane.starts[i], first), end: Math.min(lane.ends[i], last) };
          const [x, length] = this.scene.extentOf(stretch);
          veil.rect(x, band.top, length, inkedHeight(band));
          line.lineTo(x, band.top + inkedHeight(band) / 2);
          line.lineTo(x + length, band.top + inkedHeight(band) / 2);
        }
      }
    }
    pen.globalAlpha = 0.62;
    pen.fillStyle = colour("surface");
    pen.fill(veil, "evenodd");
    pen.globalAlpha = 1;
    for (const [ink, thickness] of /** @type {const} */ ([["surface", 4], ["alert", 2]])) {
      pen.strokeStyle = colour(ink);
      pen.lineWidth = thickness;
      pen.stroke(line);
    }
  }

  /**
   * @param {Pen} pen
   * @param {Band[]} bands
   */
  drawMembers(pen, bands) {
    const bandOf = new Map(bands.map((band) => [band.row, band]));
    for (const [row, start, , length] of this.scene.members) {
      const band = bandOf.get(row);
      const [x, width] = this.scene.extentOf({ start, end: start + length }, 1);
      if (band && width > 0) {
        outline(pen, x, band.top, width, inkedHeight(band));
      }
    }
  }

  /** @type {Surface["targetAt"]} */
  targetAt(x, y) {
    const band = this.bands.find(({ top, height }) => top <= y && y < top + height);
    if (!band) {
      return {};
    }
    const scene = this.scene;
    /** @type {import("../dom.js").Fact[]} */
    const facts = [["Host", band.host || null]];
    if (x >= scene.gutter) {
      facts.push(["At", moment(scene.timeAt(x), scene.span / scene.width)],
        ["Doing", activitiesAt(scene, scene.loader.strips(band.row), x)]);
    }
    return {
      tip: { title: rowName(scene.overview, band.row), facts, hint: "Click to show this rank in the panels" },
      activate: () => scene.focus(band.rank),
    };
  }
}

/** @param {Band} band */
function inkedHeight({ height }) {
  return height - (height >= LOWEST_LABELLED_ROW + 4 ? 2 : height > LOWEST_ROW ? 1 : 0);
}
