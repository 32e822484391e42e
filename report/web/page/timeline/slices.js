// Draws the slices of a lane, finds the one under the pointer, and says what it is.

import { box, clamp, firstAbove, fitted } from "../canvas.js";
import { byKey, count, duration, label, moment } from "../format.js";
import { colour, inkOn } from "../theme.js";

/** @import {Pen} from "../canvas.js" */
/** @import {Fact} from "../dom.js" */
/** @import {Hit, Lane, Piece, Tile} from "../types.js" */
/** @import {Scene} from "./scene.js" */

export const LANE_HEIGHT = 18;
const NARROWEST_LABELLED = 26;
const POINTER_REACH = 3;
const DIMMED = 0.22;

/** Kinds with several tones take one by name, so that neighbours can be told apart. */
const TONES = new Map(Object.entries({
  compute: ["compute", "compute-2", "compute-3"],
  range: ["range", "range-2", "range-3"],
  operator: ["operator", "operator-2"],
  host: ["range-2"],
  cuda_call: ["call"],
  mpi_call: ["call"],
  cuda_wait: ["blocked"],
  pause: ["memory"],
  sample: ["compute"],
  running: ["compute"],
  
  descheduled: ["alert"],
  unfinished: ["alert"],
  not_captured: ["idle"],
}));

/** @param {string} name */
const captionOf = (name) => name.replace(/^nccl(Dev)?Kernel_/, "");

/** @type {(name: string, kind: string) => string} */
function toneOf(name, kind) {
  const tones = TONES.get(kind) ?? [kind];
  let hash = 0;
  for (const letter of name.replace(/\d+$/, "")) {
    hash = (hash * 31 + letter.charCodeAt(0)) >>> 0;
  }
  return tones[hash % tones.length];
}

/** @type {WeakMap<Tile, {query: string, looks: {tone: string, caption: string, matches: boolean}[]}>} */
const looksByTile = new WeakMap();

/**
 * How each of a tile's names is drawn.
 * @param {Tile} tile
 * @param {string} query
 */
function looksOf(tile, query) {
  let known = looksByTile.get(tile);
  if (known?.query !== query) {
    const text = query.toLowerCase();
    const looks = tile.names.map(([name, kind]) => ({
      tone: toneOf(name, kind),
      caption: captionOf(name),
      matches: kind === "iteration" || name.toLowerCase().includes(text),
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
function isSelected({ selected, operation }, tile, lane, i) {
  if (lane.operation[i] === operation) {
    return true;
  }
  return selected !== undefined && (
    (lane.starts[i] === selected.start && lane.ends[i] === selected.end &&
      tile.names[lane.name[i]][0] === selected.name) ||
    (tile === selected.tile && lane.launch[i] >= 0 && lane.launch[i] === selected.launch));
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
    const { tone, caption, matches } = looks[lane.name[i]];
    if (isSelected(scene, tile, lane, i)) {
      outlines.push([x, width]);
    }
    if (right < paintedTo && !(scene.query && matches)) {
      continue;
    }
    paintedTo = x + width - 0.25;
    pen.globalAlpha = matches ? 1 : DIMMED;
    const isSplit = lane.wait[i] >= 0;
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
 * @param {(track: Tile["tracks"][number]) => boolean} wanted
 * @returns {[Piece<Tile>, Lane][]}
 */
export function lanesOf(pieces, wanted, depth = 0) {
  return pieces.flatMap((piece) => {
    const lane = piece.data.tracks.find(wanted)?.lanes[depth];
    return lane ? [[piece, lane]] : [];
  });
}

/**
 * @param {Scene} scene
 * @param {[Piece<Tile>, Lane][]} lanes
 * @param {number} x
 * @param {string} where
 * @returns {Hit | undefined}
 */
export function sliceAt(scene, lanes, x, where) {
  const time = scene.timeAt(x);
  const [piece, lane] = lanes.find(([{ start, end }]) => start <= time && time < end) ?? [];
  if (!piece || !lane) {
    return undefined;
  }
  /** @param {number} at */
  const distance = (at) =>
    at in lane.starts ? Math.max(scene.xOf(lane.starts[at]) - x, x - scene.xOf(lane.ends[at])) : Infinity;
  const next = firstAbove(lane.ends, time);
  const i = distance(next) <= distance(next - 1) ? next : next - 1;
  if (distance(i) > POINTER_REACH) {
    return undefined;
  }
  const tile = piece.data;
  const [name, kind] = tile.names[lane.name[i]];
  return {
    tile, name, kind, where,
    start: lane.starts[i],
    end: lane.ends[i],
    details: tile.details[lane.details[i]] ?? {},
    wait: lane.wait[i],
    operation: lane.operation[i],
    launch: lane.launch[i],
    count: lane.count[i],
  };
}

/**
 * @param {Hit} hit
 * @returns {{title: string, facts: Fact[]}}
 */
export function describeSlice(hit) {
  const length = hit.end - hit.start;
  if (hit.count > 1) {
    return {
      title: `${count(hit.count)} events; zoom in to part them`,
      facts: [["Longest", hit.name], ["Span", duration(length)], ["On", hit.where]],
    };
  }
  const split = hit.wait >= 0;
  const details = Object.entries(hit.details).filter(([, value]) => value !== captionOf(hit.name));
  return {
    title: captionOf(hit.name),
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
