// The run as an HTML report carries it: gzipped parts, each unpacked when it is first looked at.

import { decodeBase64, decodeStrips, decodeTile } from "./decode.js";
import { findSlice, matchingNames, placeOf, slicesWhere } from "./tiles.js";
import { traceEvents } from "./trace_events.js";

/** @import {Cursor, Match, Member, Overview, Piece, Query, SlicePlace, Source, Stretch, Want} from "../types.js" */
/** @typedef {Want & {data: string}} Part */
/** @typedef {Part & {group: number, operations: string}} TilePart */
/** @typedef {import("../types.js").FlamePart & {data: string}} FlameEntry */

const ALWAYS = { start: 0, end: Infinity };

/** @type {(a: Cursor, b: Cursor) => number} */
const inOrder = (a, b) => a.start - b.start || a.group - b.group || a.tie - b.tie;

/** @param {string} base64 */
function unpack(base64) {
  return new Response(new Blob([decodeBase64(base64)]).stream().pipeThrough(new DecompressionStream("gzip")));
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
  scope = "";
  takesAnyPart = false;
  /** @type {{key: string, matches: Match[]} | undefined} */
  lastSearch;
  stripsIn = once(async (text) => decodeStrips(new Uint8Array(await unpack(text).arrayBuffer())));
  tileIn = once(async (text) => decodeTile(await unpack(text).json()));
  /** @type {(text: string) => Promise<Record<number, Member[]>>} */
  operationsIn = once((text) => unpack(text).json());

  /** @param {{overview: string, strips: Part[], tiles: TilePart[], flames: FlameEntry[]}} parts */
  constructor(parts) {
    this.parts = parts;
    /** @type {Promise<Overview>} */
    this.unpacked = unpack(parts.overview).json();
  }

  /** @type {Source["overview"]} */
  async overview() {
    const overview = await this.unpacked;
    const whole = new Set(this.parts.tiles
      .filter(({ start, end }) => start <= 0 && end >= overview.duration_ns).map(({ group }) => group));
    this.scope = overview.groups.every(({ kind }, group) => kind !== "rank" || whole.has(group)) ? "" : " in this file";
    return overview;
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

  /** @type {Source["iteration"]} */
  async iteration(number) {
    const listed = (await this.unpacked).report.iterations.find(({ index }) => index === number);
    if (listed) {
      return { start: listed.start_ns, end: listed.start_ns + listed.duration_ns };
    }
    for (const { data: tile } of await this.tiles(0, ALWAYS)) {
      for (const lane of tile.tracks.find(({ section }) => section === "iterations")?.lanes ?? []) {
        const i = lane.details.findIndex((at, j) => tile.details[at]?.iteration === number && lane.count[j] === 1);
        if (i >= 0) {
          return { start: lane.starts[i], end: lane.ends[i] };
        }
      }
    }
    return null;
  }

  /** @type {Source["flame"]} */
  async flame({ ranks, steps, run }) {
    const entry = this.parts.flames.find((one) => one.ranks === ranks && one.steps === steps && !run);
    if (!entry) {
      throw new Error(this.whyNoDetail);
    }
    return unpack(entry.data).json();
  }

  /** @type {Source["baselineName"]} */
  async baselineName() {
    return "";
  }

  /** @type {Source["linked"]} */
  async linked(place) {
    const own = findSlice(await this.tiles(place.group, ALWAYS), place);
    const launch = own?.lane.launch[own.i] ?? -1;
    if (!own || launch < 0) {
      return [];
    }
    return [...slicesWhere(own.tile, (lane, i) => lane.launch[i] === launch)]
      .filter(({ track }) => track.section !== own.track.section)
      .map((slice) => placeOf(place.group, slice)).sort((a, b) => a.start - b.start);
  }

  /** @type {Source["search"]} */
  async search(query, from, backwards) {
    const key = JSON.stringify(query);
    const matches = this.lastSearch?.key === key ? this.lastSearch.matches : await this.allMatches(query);
    this.lastSearch = { key, matches };
    return (backwards
      ? matches.findLast((match) => inOrder(match, from) < 0) ?? matches.at(-1)
      : matches.find((match) => inOrder(match, from) > 0) ?? matches[0]) ?? null;
  }

  /**
   * @param {Query} query
   * @returns {Promise<Match[]>}
   */
  async allMatches(query) {
    /** @type {SlicePlace[]} */
    const places = [];
    for (const group of new Set(this.parts.tiles.map((part) => part.group))) {
      // A slice that reaches from one piece into the next is in both.
      let seenUntil = 0;
      for (const { data: tile, end } of await this.tiles(group, ALWAYS)) {
        const matching = matchingNames(tile, query);
        for (const slice of slicesWhere(tile, (lane, i) => matching[lane.name[i]] && lane.starts[i] >= seenUntil)) {
          places.push(placeOf(group, slice));
        }
        seenUntil = end;
      }
    }
    places.sort((a, b) => a.start - b.start || a.group - b.group);
    let tie = 0;
    return places.map((place, i) => {
      tie = places[i - 1]?.start === place.start && places[i - 1].group === place.group ? tie + 1 : 0;
      return { ...place, tie, number: i + 1, total: places.length };
    });
  }

  /** @type {Source["forPerfetto"]} */
  async forPerfetto(stretch, groups) {
    const pieces = await Promise.all(groups.map((_, group) => this.tiles(group, stretch)));
    const json = JSON.stringify({ traceEvents: traceEvents(groups, pieces, stretch) });
    return { address: URL.createObjectURL(new Blob([json])), extension: "json" };
  }
}
