// Draws the slices of a lane, and finds the one under the pointer.

import { box, clamp, firstAbove, fitted } from "../canvas.js";
import { matchingNames } from "../source/tiles.js";
import { colour, inkOn } from "../theme.js";
import { captionOf, hitOn, sliceCaption } from "./hits.js";

/** @import {Pen} from "../canvas.js" */
/** @import {Hit, Lane, Piece, Query, Tile, Track} from "../types.js" */
/** @import {Scene} from "./scene.js" */

export const LANE_HEIGHT = 18;
const NARROWEST_LABELLED = 26;
const POINTER_REACH = 3;
const DIMMED = 0.22;

/**
 * In "step (/home/me/train.py:8)", the folder would fill the bar.
 * @param {string} name
 */
const withoutFolder = (name) => name.replace(/^(\S+ \()\/.*\/([^/]+:\d+\))$/, "$1$2");

/** Kinds with several tones take one by name, so that neighbours can be told apart. */
const TONES = new Map(Object.entries({
  compute: ["compute", "compute-2", "compute-3"],
  range: ["range", "range-2", "range-3"],
  operator: ["operator", "operator-2"],
  cuda_call: ["call"],
  mpi_call: ["call"],
  cuda_wait: ["blocked"],
  pause: ["memory"],
  python_line: ["range", "range-2", "range-3"],
  sample: ["compute"],
  running: ["compute"],
  descheduled: ["alert"],
  unfinished: ["alert"],
  not_captured: ["idle"],
}));

/** @type {(name: string, kind: string) => string} */
function toneOf(name, kind) {
  const tones = TONES.get(kind) ?? [kind];
  let hash = 0;
  for (const letter of name.replace(/\d+$/, "")) {
    hash = (hash * 31 + letter.charCodeAt(0)) >>> 0;
  }
  return tones[hash % tones.length];
}

/** @type {WeakMap<Tile, {query: Query, looks: {tone: string, caption: string, matches: boolean}[]}>} */
const looksByTile = new WeakMap();

/**
 * How each of a tile's names is drawn.
 * @param {Tile} tile
 * @param {Query} query
 */
function looksOf(tile, query) {
  let known = looksByTile.get(tile);
  if (known?.query !== query) {
    const matching = matchingNames(tile, query);
    const looks = tile.names.map(([name, kind], i) => ({
      tone: toneOf(name, kind),
      caption: withoutFolder(captionOf(name)),
      matches: kind === "iteration" || matching[i],
    }));
    known = { query, looks };
    looksByTile.set(tile, known);
  }
  return known.looks;
}

/**
 * The selected slice, the other ranks of its collective, and its launch or its kernel.
 * @param {Scene} scene
 * @param {Tile} tile
 * @param {Lane} lane
 * @param {number} i
 */
function isSelected({ selected, operation, linked = [] }, tile, lane, i) {
  if (lane.operation[i] === operation) {
    return true;
  }
  const start = lane.starts[i];
  /** @param {import("../types.js").SlicePlace} place */
  const isThis = (place) => place.start === start && place.end === lane.ends[i] &&
    place.name === tile.names[lane.name[i]][0];
  return selected !== undefined && (isThis(selected) || linked.some(isThis));
}

/**
 * @param {Pen} pen
 * @param {string} tone
 * @param {string} caption
 * @param {number[]} rectangle
 */
function drawBar(pen, tone, caption, [x, y, width, height]) {
  if (width > 0) {
    box(pen, tone, x, y, width, height);
  }
  if (caption && width >= NARROWEST_LABELLED) {
    pen.fillStyle = inkOn(colour(tone));
    pen.fillText(fitted(pen, caption, width - 7), x + 4, y + height / 2 + 0.5);
  }
}

/**
 * @param {Pen} pen
 * @param {Scene} scene
 * @param {Piece<Tile>} piece
 * @param {Lane} lane
 * @param {number} y
 */
export function drawLane(pen, scene, piece, lane, y) {
  const height = LANE_HEIGHT - 1;
  const tile = piece.data;
  const looks = looksOf(tile, scene.query);
  const [first, last] = [Math.max(piece.start, scene.view.start), Math.min(piece.end, scene.view.end)];
  /** @type {[number, number][]} */
  const outlines = [];
  let paintedTo = 0;
  for (let i = firstAbove(lane.ends, first - 1); i < lane.starts.length && lane.starts[i] < last; i++) {
    const x = scene.xOf(Math.max(lane.starts[i], first));
    const right = scene.xOf(Math.min(lane.ends[i], last));
    const width = Math.max(right - x - (right - x > 4 ? 1 : 0), 1);
    const { tone, caption: plainCaption, matches } = looks[lane.name[i]];
    const isOutlined = isSelected(scene, tile, lane, i);
    if (isOutlined) {
      outlines.push([x, width]);
    }
    if (right < paintedTo && !(scene.query.text && matches)) {
      continue;
    }
    paintedTo = x + width - 0.25;
    pen.globalAlpha = matches || isOutlined ? 1 : DIMMED;
    const isSplit = lane.wait[i] >= 0;
    const caption = isSplit && width >= NARROWEST_LABELLED
      ? sliceCaption(plainCaption, tile.details[lane.details[i]]) : plainCaption;
    const waited = isSplit ? clamp(scene.xOf(lane.starts[i] + lane.wait[i]) - x, 0, width) : 0;
    drawBar(pen, "waiting", waited > width / 2 ? caption : "", [x, y, waited, height]);
    drawBar(pen, isSplit ? "transfer" : tone, waited > width / 2 ? "" : caption,
      [x + waited, y, width - waited, height]);
  }
  pen.globalAlpha = 1;
  for (const [x, width] of outlines) {
    outline(pen, x, y, width, height);
  }
}

/**
 * @param {Pen} pen
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @param {number} height
 */
export function outline(pen, x, y, width, height) {
  pen.strokeStyle = colour("ink");
  pen.lineWidth = height > 8 ? 2 : 1;
  pen.strokeRect(x, y + pen.lineWidth / 2, width, height - pen.lineWidth);
}

/**
 * The lanes at one depth of the tracks that `wanted` picks, in every piece.
 * @param {Piece<Tile>[]} pieces
 * @param {(track: Track) => boolean} wanted
 * @returns {[Piece<Tile>, Lane, Track][]}
 */
export function lanesOf(pieces, wanted, depth = 0) {
  return pieces.flatMap((piece) => {
    const track = piece.data.tracks.find(wanted);
    return track?.lanes[depth] ? [[piece, track.lanes[depth], track]] : [];
  });
}

/**
 * @param {Scene} scene
 * @param {number} group
 * @param {[Piece<Tile>, Lane, Track][]} lanes
 * @param {number} x
 * @returns {Hit | undefined}
 */
export function sliceAt(scene, group, lanes, x) {
  const time = scene.timeAt(x);
  const [piece, lane, track] = lanes.find(([{ start, end }]) => start <= time && time < end) ?? [];
  if (!piece || !lane || !track) {
    return undefined;
  }
  /** @param {number} at */
  const distance = (at) =>
    at in lane.starts ? Math.max(scene.xOf(lane.starts[at]) - x, x - scene.xOf(lane.ends[at])) : Infinity;
  const next = firstAbove(lane.ends, time);
  const i = distance(next) <= distance(next - 1) ? next : next - 1;
  return distance(i) > POINTER_REACH ? undefined : hitOn(scene.overview, group, { tile: piece.data, track, lane, i });
}
