// Which parts of a rank's tracks are on the critical path. The path names a rank and a side, the GPU or the host.

import { firstAbove } from "../canvas.js";
import { lanesOf } from "./slices.js";

/** @import {Lane, Piece, Stretch, Tile} from "../types.js" */
/** @typedef {Stretch & {name: string, kind: string}} Named */

/** A thread in one of these waits for something else, so speeding it up would gain nothing. */
const BLOCKED_KINDS = ["cuda_wait", "blocked"];

/**
 * The parts of `whole` that no stretch covers.
 * @param {Stretch[]} stretches In order of start.
 * @param {Stretch} whole
 */
export function gapsBetween(stretches, whole) {
  const gaps = [];
  let reached = whole.start;
  for (const { start, end } of [...stretches, { start: whole.end, end: whole.end }]) {
    if (Math.min(start, whole.end) > reached) {
      gaps.push({ start: reached, end: Math.min(start, whole.end) });
    }
    reached = Math.max(reached, end);
  }
  return gaps;
}

/**
 * @param {Tile} tile
 * @param {Lane} lane
 * @param {Stretch} within
 * @returns {Generator<Named & {isOnHost: boolean}>}
 */
function* slicesWithin(tile, lane, within) {
  for (let i = firstAbove(lane.ends, within.start); lane.starts[i] < within.end; i++) {
    const [name, kind] = tile.names[lane.name[i]];
    const isOnHost = kind === "host" || tile.details[lane.details[i]]?.device === undefined;
    yield { start: lane.starts[i], end: lane.ends[i], name, kind, isOnHost };
  }
}

/**
 * For each of a section's tracks, by name, the stretches of the view that are not on the path.
 * @param {Piece<Tile>[]} pieces
 * @param {string} section
 * @param {string[]} tracks
 * @param {Stretch} view
 */
export function offPath(pieces, section, tracks, view) {
  /** @type {(track: string, within: Stretch) => Named[]} */
  const slicesOn = (track, within) => pieces.flatMap(({ data }) => {
    const lanes = data.tracks.find(({ name }) => name === track)?.lanes ?? [];
    return lanes.flatMap((lane) => [...slicesWithin(data, lane, within)]);
  });
  const segments = lanesOf(pieces, (track) => track.section === "path")
    .flatMap(([piece, lane]) => [...slicesWithin(piece.data, lane, view)])
    .filter(({ isOnHost }) => section === (isOnHost ? "cpu" : "gpu"));

  /** @type {Stretch[][]} */
  const lit = tracks.map(() => []);
  for (const segment of segments) {
    const slices = tracks.map((track) => slicesOn(track, segment));
    // Where a track holds what the segment is named after, the others are beside the path.
    const holdsIt = slices.map((own) => own.some(({ name }) => name === segment.name));
    for (const [index, own] of slices.entries()) {
      if (holdsIt[index] || !holdsIt.includes(true)) {
        const blocked = own.filter(({ name, kind }) => BLOCKED_KINDS.includes(kind) && name !== segment.name);
        lit[index].push(...gapsBetween(blocked.sort((a, b) => a.start - b.start), segment));
      }
    }
  }
  return new Map(tracks.map((track, index) => [track, gapsBetween(lit[index], view)]));
}
