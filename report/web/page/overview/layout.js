// The job as a grid of its ranks, with those marked that a finding or a blind spot names.

import { button, element, legend } from "../dom.js";
import { duration } from "../format.js";
import { rankCount } from "../ranks.js";
import { hideTip, showTip } from "../tooltip.js";
import { card } from "./chart.js";
import { findingPlace } from "./findings.js";

/** @import {Context} from "./chart.js" */
/** @import {Overview, Row} from "../types.js" */
/** @typedef {{name: string, ranks: Row[]}} GridLine */

/** With more, a cell is too small for its number. */
const MOST_NUMBERED = 128;

/**
 * A finding about every rank singles out none.
 * @param {Overview} overview
 * @param {number} rank
 */
const findingAbout = (overview, rank) =>
  overview.report.findings.findIndex(({ ranks }) => ranks.length < rankCount(overview) && ranks.includes(rank));

/**
 * @param {Context} context
 * @param {Row} row
 */
function rankCell({ overview, visit }, row) {
  const { findings, blind_spots: blindSpots } = overview.report;
  const index = findingAbout(overview, row.rank);
  const blindSpot = blindSpots.find(({ ranks }) => ranks.includes(row.rank));
  const place = { ...(index < 0 ? {} : findingPlace(overview, index)), rank: row.rank };
  const cell = button(`${row.rank}`, () => visit(place), {
    class: `rank${index < 0 ? "" : " blamed"}${blindSpot ? " unseen" : ""}`,
    "aria-label": `Rank ${row.rank}`,
  });
  cell.addEventListener("pointerleave", hideTip);
  cell.addEventListener("pointermove", (event) => showTip(event, {
    title: `Rank ${row.rank}`,
    facts: [
      ["Host", row.host],
      ["Compute, in the whole run", duration(row.totals.compute_ns)],
      ["Waiting, in the whole run", duration(row.totals.wait_ns)],
      ["Finding", findings[index]?.message.replaceAll("`", "") ?? null],
      ["Not seen", blindSpot?.message ?? null],
    ],
    hint: "Click to see it in the timeline",
  }));
  return cell;
}

/**
 * @param {Row[]} ranks
 * @param {(row: Row) => string} nameOf
 * @returns {GridLine[]}
 */
function linesBy(ranks, nameOf) {
  /** @type {Map<string, Row[]>} */
  const lines = new Map();
  for (const row of ranks) {
    lines.set(nameOf(row), [...(lines.get(nameOf(row)) ?? []), row]);
  }
  return [...lines].map(([name, own]) => ({ name, ranks: own }));
}

/** @param {Context} context */
export function layoutCard(context) {
  const rows = context.overview.report.ranks;
  const ranks = rows.filter((row, i) => row.rank !== rows[i - 1]?.rank);
  if (rankCount(context.overview) < 2) {
    return null;
  }
  const lines = linesBy(ranks, ({ host }) => host ?? "Host not named");
  return card("layout", "Layout", element("span", "aside", "By host"),
    element("div", ranks.length > MOST_NUMBERED ? "rank-grid dense" : "rank-grid",
      ...lines.map((line) => element("div", "grid-line", element("span", { title: line.name }, line.name),
        element("div", "", ...line.ranks.map((row) => rankCell(context, row)))))),
    legend([["alert", "Named by a finding"], ["unseen", "Not seen whole"]]));
}
