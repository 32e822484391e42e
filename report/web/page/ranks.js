// How the page names and singles out ranks.

import { numberList } from "./format.js";

/** @param {number[]} ranks Ascending. */
export const rankList = (ranks) => `${ranks.length > 1 ? "ranks" : "rank"} ${numberList(ranks, 6)}`;

/**
 * "Rank 3", and its GPU too where the rank has several.
 * @param {import("./types.js").Overview} overview
 * @param {number} row
 */
export function rowName(overview, row) {
  const rows = overview.report.ranks;
  const { rank, device } = rows[row];
  const several = rows[row - 1]?.rank === rank || rows[row + 1]?.rank === rank;
  return several ? `Rank ${rank} GPU ${device}` : `Rank ${rank}`;
}

/**
 * In the run, whether or not the page was made for them.
 * @param {import("./types.js").Overview} overview
 */
export const rankCount = ({ groups, filter }) =>
  groups.filter(({ kind }) => kind === "rank").length + filter.ranks_left_out.length;

/**
 * The ranks that findings name alone, the costliest first.
 * @param {import("./types.js").Overview} overview
 */
export function stragglers(overview) {
  const hasPeers = rankCount(overview) > 1;
  return overview.report.findings.flatMap(({ ranks }) => (ranks.length === 1 && hasPeers ? ranks : []));
}
