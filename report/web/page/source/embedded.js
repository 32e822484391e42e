// The run as an HTML report carries it: gzipped parts, each unpacked when it is first looked at.

import { decodeStrips, decodeTile } from "./decode.js";
import { traceEvents } from "./trace_events.js";

/** @import {Match, Member, Piece, Source, Stretch, Tile, Want} from "../types.js" */
/** @typedef {Want & {data: string}} Part */
/** @typedef {Part & {group: number, operations: string}} TilePart */

/** @param {string} base64 */
function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) {
    bytes[i] = text.charCodeAt(i);
  }
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/**
 * @template Value
 * @param {(text: string) => Promise<Value>} make
 * @returns {(text: string) => Promise<Value>}
 */
function once(make) {
  const made = new Map();
  return (text) => made.get(text) ?? made.set(text, make(text)).get(text);
}

/**
 * Shares a stretch out among the parts that touch it, each moment to the finest that has it.
 * @param {Part[]} parts
 * @param {Stretch} stretch
 * @returns {Piece<string>[]}
 */
function finestPieces(parts, stretch) {
  /** @type {Piece<string>[]} */
  let pieces = [];
  for (const { start, end, data } of [...parts].sort((a, b) => b.resolution - a.resolution)) {
    pieces = pieces.flatMap((piece) => [
      { ...piece, end: Math.min(piece.end, start) },
      { ...piece, start: Math.max(piece.start, end) },
    ]).concat({ start, end, data }).filter((piece) => piece.start < piece.end);
  }
  return pieces.filter((piece) => piece.start < stretch.end && piece.end > stretch.start)
    .sort((a, b) => a.start - b.start);
}

/** @implements {Source} */
export class EmbeddedSource {
  whyNoDetail = "Not in this file; dprof view shows all of it";
  stripsIn = once(async (text) => decodeStrips(new Uint8Array(await unpack(text).arrayBuffer())));
  tileIn = once(async (text) => decodeTile(await unpack(text).json()));
  /** @type {(text: string) => Promise<Record<number, Member[]>>} */
  operationsIn = once((text) => unpack(text).json());

  /** @param {{overview: string, strips: Part[], tiles: TilePart[]}} parts */
  constructor(parts) {
    this.parts = parts;
  }

  /** @type {Source["overview"]} */
  overview() {
    return unpack(this.parts.overview).json();
  }

  /** @type {Source["strips"]} */
  async strips(rows, want) {
    const pieces = await Promise.all(finestPieces(this.parts.strips, want)
      .map(async (piece) => ({ ...piece, data: await this.stripsIn(piece.data) })));
    return new Map(rows.map((row) => [row, pieces.flatMap((piece) => {
      const data = piece.data.get(row);
      return data ? [{ ...piece, data }] : [];
    })]));
  }

  /**
   * @param {number} group
   * @param {Stretch} stretch
   */
  tiles(group, stretch) {
    const own = this.parts.tiles.filter((part) => part.group === group);
    return Promise.all(finestPieces(own, stretch)
      .map(async (piece) => ({ ...piece, data: await this.tileIn(piece.data) })));
  }

  /** @type {Source["members"]} */
  async members(number) {
    for (const { operations } of this.parts.tiles) {
      const members = operations && (await this.operationsIn(operations))[number];
      if (members) {
        return members;
      }
    }
    return [];
  }

  /** @type {Source["search"]} */
  async search(text, groups, from, backwards) {
    const ahead = backwards ? -1 : 1;
    /** @type {Match | null} */
    let best = null;
    for (const group of groups) {
      for (const { data } of await this.tiles(group, { start: 0, end: Infinity })) {
        for (const match of matchesIn(data, text.toLowerCase())) {
          if (ahead * (match.start - from) > 0 && (!best || ahead * (match.start - best.start) < 0)) {
            best = { ...match, group };
          }
        }
      }
    }
    return best;
  }

  /** @type {Source["forPerfetto"]} */
  async forPerfetto(stretch, groups) {
    const pieces = await Promise.all(groups.map((_, group) => this.tiles(group, stretch)));
    const json = JSON.stringify({ traceEvents: traceEvents(groups, pieces, stretch) });
    return { address: URL.createObjectURL(new Blob([json])), extension: "json" };
  }
}

/**
 * @param {Tile} tile
 * @param {string} text In lower case.
 */
function* matchesIn(tile, text) {
  const matching = tile.names.map(([name]) => name.toLowerCase().includes(text));
  for (const track of tile.tracks.filter(({ section }) => section !== "iterations" && section !== "path")) {
    for (const lane of track.lanes) {
      for (let i = 0; i < lane.name.length; i++) {
        if (matching[lane.name[i]]) {
          yield { track: track.name, start: lane.starts[i], end: lane.ends[i] };
        }
      }
    }
  }
}
