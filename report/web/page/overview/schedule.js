// A pipeline's schedule: what each stage does in a typical step, and what the stages hand each other.

import { roundStep, write } from "../canvas.js";
import { element, legend } from "../dom.js";
import { brief, bytes, duration } from "../format.js";
import { rowName } from "../ranks.js";
import { decodeBase64, decodeStrips } from "../source/decode.js";
import { ACTIVITY_NAMES, StripPainter, activitiesAt } from "../strips.js";
import { colour } from "../theme.js";
import { card, note } from "./chart.js";

/** @import {Pen} from "../canvas.js" */
/** @import {Overview, Schedule} from "../types.js" */

const LEFT = 124;
const AXIS_HEIGHT = 22;
const TICK_SPACING = 110;
const POINTER_REACH = 5;
/** A stage's line has its strip, and under it room for the arrows. */
const STRIP_SHARE = 0.58;

/**
 * @param {Pen} pen
 * @param {{x: number, from: number, to: number}} arrow
 */
function drawArrow(pen, { x, from, to }) {
  const head = 4 * Math.sign(to - from);
  pen.strokeStyle = pen.fillStyle = colour(to > from ? "ink" : "alert");
  pen.lineWidth = 1.2;
  pen.stroke(new Path2D(`M${x} ${from}V${to - head}`));
  pen.fill(new Path2D(`M${x} ${to}l-3 ${-head * 1.3}h6z`));
}

/**
 * @param {Overview} overview
 * @param {Schedule} schedule
 * @param {number} lineHeight
 * @returns {import("./chart.js").Drawing}
 */
function scheduleDrawing(overview, schedule, lineHeight) {
  const { stages, start, end } = schedule;
  const strips = decodeStrips(decodeBase64(schedule.strips));
  const pieces = stages.map(({ row }) => [strips.get(row)].flatMap((data) => (data ? { start, end, data } : [])));
  const stripHeight = Math.round(lineHeight * STRIP_SHARE);
  /** @param {number} row */
  const topOf = (row) => lineHeight * stages.findIndex((stage) => stage.row === row);
  return (pen, width) => {
    const axis = { view: { start, end }, gutter: LEFT, width: Math.floor(width - LEFT) };
    const scale = axis.width / (end - start);
    const painter = new StripPainter(axis, stages.length * lineHeight);
    for (const [line, { stage, row }] of stages.entries()) {
      painter.add(row, pieces[line], topOf(row), stripHeight);
      write(pen, `Stage ${stage}`, 0, topOf(row) + stripHeight / 2, { ink: "ink", weight: 600 });
      write(pen, rowName(overview, row), LEFT - 8, topOf(row) + stripHeight / 2, { align: "right", width: 62 });
    }
    painter.paint(pen);
    for (let ns = 0; ns * scale < axis.width - 40; ns += roundStep(TICK_SPACING / scale)) {
      write(pen, ns === 0 ? "0" : brief(duration(ns)), LEFT + ns * scale, stages.length * lineHeight + 2);
    }
    const arrows = schedule.transfers.map((transfer) => {
      const [from, to] = [topOf(transfer.from_row), topOf(transfer.to_row)];
      // One kernel can send one way and receive the other, so the two directions are set apart.
      const x = LEFT + (transfer.start - start) * scale + (to > from ? -1.5 : 1.5);
      return to > from ? { transfer, x, from: from + stripHeight, to } : { transfer, x, from, to: to + stripHeight };
    });
    arrows.forEach((arrow) => drawArrow(pen, arrow));
    return (x, y) => {
      const [near] = arrows.filter((arrow) => (y - arrow.from) * (y - arrow.to) <= 0)
        .sort((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x));
      if (near && Math.abs(near.x - x) <= POINTER_REACH) {
        return transferSpot(overview, schedule, near.transfer);
      }
      const line = Math.floor(y / lineHeight);
      return x < LEFT || !(line in stages) ? undefined : {
        tip: { title: `Stage ${stages[line].stage}`, facts: [["Doing", activitiesAt(axis, pieces[line], x)]] },
        place: { range: { start, end }, rank: overview.report.ranks[stages[line].row].rank },
      };
    };
  };
}

/**
 * @param {Overview} overview
 * @param {Schedule} schedule
 * @param {Schedule["transfers"][number]} transfer
 * @returns {import("./chart.js").Spot}
 */
function transferSpot(overview, { start, end }, transfer) {
  const [sender, receiver] = [transfer.from_row, transfer.to_row].map((row) => overview.report.ranks[row].rank);
  return {
    tip: { title: `Rank ${sender} to rank ${receiver}`, facts: [["Size", bytes(transfer.bytes)]] },
    place: { view: { start, end }, rank: receiver, operation: transfer.operation },
  };
}

/** @param {import("./chart.js").Context} context */
export function scheduleCard({ overview, chart }) {
  const { schedule, budget, report: { layout } } = overview;
  if (schedule === null || schedule.stages.length === 0) {
    return null;
  }
  const title = "Pipeline schedule";
  const lineHeight = schedule.stages.length > 8 ? 24 : 44;
  const bubble = budget.find(({ key }) => key === "bubble")?.ns;
  const facts = [
    `Iteration ${schedule.iteration}, a steady step of median length`,
    layout.microbatches !== null && `${layout.microbatches} microbatches`,
    bubble && `the bubble takes ${duration(bubble)} of the mean step`,
  ];
  const height = schedule.stages.length * lineHeight + AXIS_HEIGHT / 2;
  return card("schedule", title, element("span", "aside", facts.filter(Boolean).join("; ")),
    chart(height, title, scheduleDrawing(overview, schedule, lineHeight)).node, legend([...ACTIVITY_NAMES]),
    note(schedule.transfers.length > 0 && "Arrows are sends: down to a later stage, and up to an earlier one."));
}
