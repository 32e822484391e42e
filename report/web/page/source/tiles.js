// Finds slices in tiles.

import { firstAbove } from "../canvas.js";

/** @import {Lane, Piece, Query, SlicePlace, Tile, Track} from "../types.js" */
/** @typedef {{tile: Tile, track: Track, lane: Lane, i: number}} TileSlice */

/**
 * For each of a tile's names, whether a search finds it. The server's rule is in search_index.cpp.
 * @param {Tile} tile
 * @param {Query} query
 */
export function matchingNames(tile, { text, kernel }) {
  const lowered = text.toLowerCase();
  return tile.names.map(([name, , id, details]) =>
    (kernel ? id === kernel : `${name}\n${tile.details[details ?? -1]?.kernel ?? ""}`.toLowerCase().includes(lowered)));
}

/**
 * @param {number} group
 * @param {TileSlice} slice
 * @returns {SlicePlace}
 */
export const placeOf = (group, { tile, track, lane, i }) =>
  ({ group, track: track.name, name: tile.names[lane.name[i]][0], start: lane.starts[i], end: lane.ends[i] });

/**
 * Goes by its start and by the start of its name. A range that is still open has no fixed end, so the end only
 * decides between slices that are otherwise alike.
 * @param {Piece<Tile>[]} pieces
 * @param {SlicePlace} place
 * @returns {TileSlice | undefined}
 */
export function findSlice(pieces, { track: trackName, name, start, end }) {
  const found = [];
  for (const { data: tile } of pieces) {
    const track = tile.tracks.find((one) => one.name === trackName);
    for (const lane of track?.lanes ?? []) {
      for (let i = firstAbove(lane.starts, start - 1); track && lane.starts[i] === start; i++) {
        if (lane.count[i] === 1 && tile.names[lane.name[i]][0].startsWith(name)) {
          found.push({ tile, track, lane, i });
        }
      }
    }
  }
  return found.find(({ lane, i }) => lane.ends[i] === end) ?? found[0];
}

/**
 * @param {Tile} tile
 * @param {(lane: Lane, i: number) => boolean} isWanted
 * @returns {Generator<TileSlice>} Those on a rank's streams and threads.
 */
export function* slicesWhere(tile, isWanted) {
  for (const track of tile.tracks.filter(({ section }) => section !== "iterations" && section !== "path")) {
    for (const lane of track.lanes) {
      for (let i = 0; i < lane.name.length; i++) {
        if (isWanted(lane, i)) {
          yield { tile, track, lane, i };
        }
      }
    }
  }
}
