// What there is to say about a slice that was picked.

import { byKey, count, duration, label, moment } from "../format.js";
import { placeOf } from "../source/tiles.js";

/** @import {Fact} from "../dom.js" */
/** @import {Hit, Overview, TableRow} from "../types.js" */

/** These can fill the pane, so they come last. */
const LONG_DETAILS = ["kernel", "stack"];

/** @param {string} name */
export const captionOf = (name) => name.replace(/^nccl(Dev)?Kernel_/, "");

/**
 * "Receive from rank 2"; undefined for anything but one end of a transfer.
 * @param {TableRow} details
 */
export function transferCaption({ from_rank: sender, to_rank: receiver }) {
  if (sender !== undefined) {
    return `Receive from rank ${sender}`;
  }
  return receiver === undefined ? undefined : `Send to rank ${receiver}`;
}

/**
 * @param {string} name
 * @param {TableRow} details
 */
export function sliceCaption(name, details) {
  const several = details.operations_in_kernel;
  return several ? `${captionOf(name)}, ${several} operations` : transferCaption(details) ?? captionOf(name);
}

/**
 * @param {Overview} overview
 * @param {number} group
 * @param {import("../source/tiles.js").TileSlice} slice
 * @returns {Hit}
 */
export function hitOn(overview, group, slice) {
  const { tile, track, lane, i } = slice;
  const parts = tile.fused.find(([start, first]) => start === lane.starts[i] && first === lane.operation[i])?.[2] ?? [];
  return {
    ...placeOf(group, slice),
    kind: tile.names[lane.name[i]][1],
    kernel: tile.names[lane.name[i]][2] || undefined,
    section: track.section,
    where: overview.groups[group].kind === "job" ? track.name : `${overview.groups[group].name} · ${track.name}`,
    details: tile.details[lane.details[i]] ?? {},
    wait: lane.wait[i],
    operation: lane.operation[i],
    parts: parts.map(([operation, details]) => ({ operation, details: tile.details[details] })),
    hasLaunch: lane.launch[i] >= 0,
    count: lane.count[i],
  };
}

/**
 * @param {Hit} hit
 * @param {number} [operation] Which of its operations to describe, if it has several.
 * @returns {{title: string, facts: Fact[]}}
 */
export function describeSlice(hit, operation) {
  const length = hit.end - hit.start;
  if (hit.count > 1) {
    return {
      title: `${count(hit.count)} events; zoom in to part them`,
      facts: [["Longest", hit.name], ["Span", duration(length)], ["On", hit.where]],
    };
  }
  const split = hit.wait >= 0;
  const part = hit.parts.find((one) => one.operation === operation)?.details;
  const own = Object.entries(hit.details).filter(([key]) => !(key in (hit.parts[0]?.details ?? {})));
  const details = [...Object.entries(part ?? {}), ...own].filter(([, value]) => value !== captionOf(hit.name))
    .sort(([a], [b]) => Number(LONG_DETAILS.includes(a)) - Number(LONG_DETAILS.includes(b)));
  return {
    title: sliceCaption(hit.name, hit.details),
    facts: [
      ["Duration", length > 0 ? duration(length) : null],
      ["Waiting", split ? duration(hit.wait) : null],
      ["Transfer", split ? duration(length - hit.wait) : null],
      ["Start", moment(hit.start, Math.min(length / 10, 1000))],
      ["On", hit.where],
      ...details.map(([key, value]) => /** @type {Fact} */ ([label(key), byKey(key, value)])),
    ],
  };
}
