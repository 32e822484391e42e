// The job as a grid of its ranks, with those marked that a finding or a blind spot names.

import { button, element, legend } from "../dom.js";
import { capitalised, duration } from "../format.js";
import { rankCount } from "../ranks.js";
import { hideTip, showTip } from "../tooltip.js";
import { card, note } from "./chart.js";
import { findingPlace } from "./findings.js";

/** @import {Context} from "./chart.js" */
/** @import {Overview, Row} from "../types.js" */
/** @typedef {{name: string, ranks: Row[]}} GridLine */

/** With more, a cell is too small for its number. */
const MOST_NUMBERED = 128;
/** Lines of small cells that are no longer than this stand side by side. */
const MOST_IN_SHORT_LINE = 8;

/**
 * A finding about every rank singles out none.
 * @param {Overview} overview
 * @returns {Map<number, number>} For each rank, the place of the first finding that names it.
 */
function firstFindings(overview) {
  const everyone = rankCount(overview);
  const named = overview.report.findings.flatMap(({ ranks }, index) =>
    (ranks.length < everyone ? ranks : []).map((rank) => /** @type {const} */ ([rank, index])));
  return new Map(named.reverse());
}

/**
 * @param {Context} context
 * @param {Row} row
 * @param {number} index Of the finding that names it, or -1.
 */
function rankCell({ overview, visit }, row, index) {
  const { findings, blind_spots: blindSpots } = overview.report;
  const blindSpot = blindSpots.find(({ ranks }) => ranks.includes(row.rank));
  const open = () => visit({ ...(index < 0 ? {} : findingPlace(overview, index)), rank: row.rank });
  const cell = button(`${row.rank}`, open, {
    class: `rank${index < 0 ? "" : " blamed"}${blindSpot ? " unseen" : ""}`,
    "aria-label": `Rank ${row.rank}`,
  });
  cell.addEventListener("pointerleave", hideTip);
  cell.addEventListener("pointermove", (event) => showTip(event, {
    title: `Rank ${row.rank}`,
    facts: [
      ["Host", row.host],
      ["Place", Object.entries(row.coordinates).map(([role, at]) => `${role} ${at}`).join(", ") || null],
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
    const name = nameOf(row);
    const line = lines.get(name) ?? [];
    line.push(row);
    lines.set(name, line);
  }
  return [...lines].map(([name, own]) => ({ name, ranks: own }));
}

/**
 * @param {Row} row
 * @param {string[]} roles
 */
const placeIn = ({ coordinates }, roles) =>
  roles.map((role) => `${role === "pipeline" ? "stage" : role} ${coordinates[role] ?? "unknown"}`).join(", ");

/**
 * By their coordinates, with unknown ones last.
 * @param {Row} a
 * @param {Row} b
 * @param {string[]} roles
 */
function compareRanks(a, b, roles) {
  const role = roles.find((each) => a.coordinates[each] !== b.coordinates[each]);
  return role === undefined ? 0 : (a.coordinates[role] ?? Infinity) - (b.coordinates[role] ?? Infinity);
}

/**
 * A line for each place in the outermost dimension. Within it, each group of the innermost stands together.
 * @param {Context} context
 * @param {Row[]} ranks
 * @param {string[]} roles Outermost first. With fewer than two, the lines are hosts.
 */
function grid(context, ranks, roles) {
  const findings = firstFindings(context.overview);
  const lines = roles.length < 2 ? linesBy(ranks, ({ host }) => host ?? "Host not named") : linesBy(
    [...ranks].sort((a, b) => compareRanks(a, b, roles)),
    (row) => capitalised(placeIn(row, roles.slice(0, 1))));
  const isClustered = roles.length > 2;
  /** @param {Row[]} own */
  const cells = (own) => own.map((row) => rankCell(context, row, findings.get(row.rank) ?? -1));
  const looks = [ranks.length > MOST_NUMBERED && "dense", lines[0].ranks.length > MOST_IN_SHORT_LINE && "long"];
  return element("div", ["rank-grid", ...looks].filter(Boolean).join(" "), ...lines.map((line) =>
    element("div", "grid-line", element("span", { title: line.name }, line.name), isClustered
      ? element("div", "clustered", ...linesBy(line.ranks, (row) => placeIn(row, roles.slice(0, -1)))
        .map((cluster) => element("div", { class: "cluster", title: cluster.name }, ...cells(cluster.ranks))))
      : element("div", "", ...cells(line.ranks)))));
}

/** @param {Context} context */
export function layoutCard(context) {
  const { ranks: rows, layout: { dimensions } } = context.overview.report;
  if (rankCount(context.overview) < 2) {
    return null;
  }
  const whole = dimensions.filter(({ is_nested }) => !is_nested);
  const nested = dimensions.filter(({ is_nested }) => is_nested).map(({ role, size }) => `, with ${role} ${size}`);
  const inferred = dimensions.filter(({ is_inferred }) => is_inferred).map(({ role }) => role);
  const name = whole.map(({ role, size }) => `${role} ${size}`).join(" × ") + nested.join("");
  return card("layout", "Layout", element("span", "aside", name),
    grid(context, rows.filter((row, i) => row.rank !== rows[i - 1]?.rank), whole.map(({ role }) => role)),
    legend([["alert", "Named by a finding"], ["unseen", "Not seen whole"]]),
    note(inferred.length > 0 && `Inferred from the operations, since no name says so: ${inferred.join(", ")}.`));
}
