// Fetches what the screen needs, and meanwhile gives what it has. Drawing never waits.

import { Refusal } from "../source/server.js";

/** @import {Piece, Source, Strip, Stretch, Tile, Want} from "../types.js" */

/** Asked for on each side of the view, as a share of it, so that a short pan needs nothing new. */
const MARGIN = 0.15;
/** How far the reader may zoom in before finer data is fetched. */
const ZOOM_SLACK = 1.5;
const MOST_IN_FLIGHT = 10;
/** Answers that arrive within this time of one another are drawn in one frame. */
const GATHERING_MS = 120;
const MOST_TILES_KEPT = 96;

export class Loader {
  /** @type {Map<number, {want: Want | null, pieces: Piece<Tile>[]}>} */
  tileCache = new Map();
  /** @type {{want: Want | null, rows: Map<number, Piece<Strip>[]>}} */
  stripCache = { want: null, rows: new Map() };
  /** @type {Set<string>} */
  inFlight = new Set();
  /** The rows that this frame has drawn, in any panel. @type {Set<number>} */
  rowsDrawn = new Set();
  /** @type {Want} */
  view = { start: 0, end: 1, resolution: 1 };
  failure = "";
  /** Whether the failure was the connection's, and so may pass. */
  isCutOff = false;
  /** How many other answers the screen waits for. */
  awaited = 0;
  epoch = 0;
  gathering = 0;

  /**
   * @param {Source} source
   * @param {() => void} onArrival
   */
  constructor(source, onArrival) {
    this.source = source;
    this.onArrival = onArrival;
  }

  get busy() {
    return this.inFlight.size > 0 || this.awaited > 0;
  }

  /**
   * Draws a frame after an answer that is not a tile or a strip.
   * @template Value
   * @param {Promise<Value>} ask
   */
  async track(ask) {
    this.awaited++;
    this.onArrival();
    try {
      return await ask;
    } finally {
      this.awaited--;
      this.onArrival();
    }
  }

  retry() {
    if (this.failure && this.isCutOff) {
      this.failure = "";
      this.onArrival();
    }
  }

  /** The run has grown. What is cached is still drawn until its successor comes. */
  expire() {
    this.epoch++;
    this.failure = "";
    this.stripCache.want = null;
    for (const entry of this.tileCache.values()) {
      entry.want = null;
    }
  }

  /**
   * @param {Stretch} view
   * @param {number} width
   */
  beginFrame(view, width) {
    this.view = { ...view, resolution: (view.end - view.start) / width };
    this.rowsDrawn.clear();
  }

  endFrame() {
    const rows = [...this.rowsDrawn].sort((a, b) => a - b);
    const cache = this.stripCache;
    if (rows.length > 0 && !(this.serves(cache.want) && rows.every((row) => cache.rows.has(row)))) {
      this.fetch("strips", (want) => this.source.strips(rows, want), (want, strips) => {
        this.stripCache = { want, rows: strips };
      });
    }
  }

  /** @param {number} row */
  strips(row) {
    this.rowsDrawn.add(row);
    return this.stripCache.rows.get(row) ?? [];
  }

  /**
   * @param {number} group
   * @returns {{pieces: Piece<Tile>[], settled: boolean}}
   */
  tiles(group) {
    const entry = this.tileCache.get(group);
    const settled = this.serves(entry?.want);
    if (!settled) {
      this.fetch(`tile ${group}`, (want) => this.source.tiles(group, want), (want, pieces) => {
        this.tileCache.delete(group);
        this.tileCache.set(group, { want, pieces });
        for (const oldest of [...this.tileCache.keys()].slice(0, -MOST_TILES_KEPT)) {
          this.tileCache.delete(oldest);
        }
      });
    }
    return { pieces: entry?.pieces ?? [], settled };
  }

  /** @param {Want | null | undefined} want */
  serves(want) {
    const { start, end, resolution } = this.view;
    return !!want && want.start <= start && want.end >= end && want.resolution <= resolution * ZOOM_SLACK;
  }

  /**
   * @template Value
   * @param {string} key
   * @param {(want: Want) => Promise<Value>} ask
   * @param {(want: Want | null, value: Value) => void} keep
   */
  async fetch(key, ask, keep) {
    const full = key !== "strips" && this.inFlight.size >= MOST_IN_FLIGHT;
    if (this.inFlight.has(key) || full || this.failure) {
      return;
    }
    const { start, end, resolution } = this.view;
    const margin = (end - start) * MARGIN;
    const want = { start: start - margin, end: end + margin, resolution };
    const epoch = this.epoch;
    this.inFlight.add(key);
    try {
      const value = await ask(want);
      keep(epoch === this.epoch ? want : null, value);
    } catch (error) {
      this.isCutOff = !(error instanceof Refusal);
      this.failure = `Cannot load the timeline: ${error instanceof Error ? error.message : error}`;
    }
    this.inFlight.delete(key);
    clearTimeout(this.gathering);
    if (this.inFlight.size > 0) {
      this.gathering = setTimeout(this.onArrival, GATHERING_MS);
    } else {
      this.onArrival();
    }
  }
}
