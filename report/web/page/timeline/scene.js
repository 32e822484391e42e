// What the timeline shows and what is selected in it. Panels draw this and change it.

import { clamp } from "../canvas.js";
import { stragglers } from "../ranks.js";
import { findSlice } from "../source/tiles.js";
import { hitOn } from "./hits.js";
import { lineOfLaunch } from "./launch_line.js";
import { Loader } from "./loader.js";

/** @import {Hit, Member, Overview, Place, Query, SlicePlace, Source, Stretch} from "../types.js" */

const NARROWEST_VIEW_NS = 50;
/** A slice without length is framed as if it had this. */
const MOMENT_NS = 10_000;
/** With more, the timeline opens at the rank that is most to blame. */
const MOST_RANKS_IN_SIGHT = 64;

export class Scene {
  /** @type {Stretch | undefined} The marked range. */
  range;
  /** @type {number | undefined} The rank that is brought forward. */
  rank;
  /** @type {number | undefined} The finding that the reader came from. */
  finding;
  /** @type {Hit | undefined} */
  selected;
  /** @type {SlicePlace | undefined} What will be selected once it is loaded. */
  opening;
  /** @type {SlicePlace[] | undefined} The launch of the selection, or its GPU work, once that is known. */
  linked;
  /** @type {import("../dom.js").Fact | undefined} Where in the program that launch was made. */
  line;
  /** @type {number | undefined} */
  operation;
  /** @type {Member[]} The ranks of `operation`, once they are known. */
  members = [];
  /** Panels scroll to this when it is replaced. @type {{group: number, slice?: Hit} | undefined} */
  destination;
  /** @type {Query} */
  query = { text: "" };
  /** Whether something about the selection could not be loaded. */
  isIncomplete = false;
  showPath = false;
  /** The width of the labels at the left of every panel. */
  gutter = 200;
  /** Of the plot, without the gutter. */
  width = 1000;

  /**
   * @param {Source} source
   * @param {Overview} overview
   * @param {() => void} changed Asks for a new frame.
   */
  constructor(source, overview, changed) {
    this.source = source;
    this.overview = overview;
    this.changed = changed;
    this.loader = new Loader(source, changed);
    /** @type {Stretch} */
    this.view = overview.home;
  }

  get span() {
    return this.view.end - this.view.start;
  }

  /** @param {number} time */
  xOf(time) {
    return this.gutter + ((time - this.view.start) / this.span) * this.width;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.view.start + ((x - this.gutter) / this.width) * this.span;
  }

  /**
   * Where a stretch is on the screen, cut to the plot and at least `least` wide.
   * @param {Stretch} stretch
   * @returns {[x: number, width: number]}
   */
  extentOf({ start, end }, least = 0) {
    const left = clamp(this.xOf(start), this.gutter, this.gutter + this.width);
    const right = clamp(this.xOf(end), this.gutter, this.gutter + this.width);
    return [left, this.shows({ start, end }) ? Math.max(right - left, least) : 0];
  }

  /** @param {Stretch} stretch */
  shows({ start, end }) {
    return start < this.view.end && end >= this.view.start;
  }

  /** @param {Stretch} view */
  setView({ start, end }) {
    const whole = Math.max(this.overview.duration_ns, NARROWEST_VIEW_NS);
    const span = clamp(end - start, NARROWEST_VIEW_NS, whole);
    const first = clamp(start, 0, whole - span);
    this.view = { start: first, end: first + span };
    this.changed();
  }

  /**
   * @param {number} factor Above 1 zooms out.
   * @param {number} anchor The time that stays where it is.
   */
  zoom(factor, anchor = this.view.start + this.span / 2) {
    const scale = Math.max(factor, NARROWEST_VIEW_NS / this.span);
    const start = anchor - (anchor - this.view.start) * scale;
    this.setView({ start, end: start + this.span * scale });
  }

  /** @param {number} ns */
  pan(ns) {
    this.setView({ start: this.view.start + ns, end: this.view.end + ns });
  }

  /**
   * Shows a stretch with room on both sides.
   * @param {Stretch} stretch
   */
  frame({ start, end }, room = 0.08) {
    const margin = Math.max((end - start) * room, NARROWEST_VIEW_NS);
    this.setView({ start: start - margin, end: end + margin });
  }

  /** @param {Stretch | undefined} range */
  mark(range) {
    this.range = range;
    this.changed();
  }

  togglePath() {
    this.showPath = !this.showPath;
    this.changed();
  }

  /** @param {number | undefined} rank */
  focus(rank) {
    const group = this.overview.groups.findIndex((one) => one.kind === "rank" && one.rank === rank);
    this.rank = group < 0 ? undefined : rank;
    this.destination = group < 0 ? undefined : { group };
    this.changed();
  }

  /**
   * What `ask` gives; undefined if it fails, which `retry` makes up for.
   * @template Value
   * @param {Promise<Value>} ask
   */
  async load(ask) {
    try {
      return await this.loader.track(ask);
    } catch {
      this.isIncomplete = true;
      return undefined;
    }
  }

  /** Asks again for whatever could not be loaded. */
  retry() {
    this.loader.retry();
    if (this.isIncomplete) {
      this.isIncomplete = false;
      if (this.opening) {
        void this.open(this.opening, this.operation);
      } else {
        this.select(this.selected, this.operation);
      }
    }
  }

  /**
   * @param {Hit | undefined} hit
   * @param {number} [operation] One of several that it holds.
   */
  select(hit, operation = hit && hit.operation >= 0 ? hit.operation : undefined) {
    const group = this.overview.groups[hit?.group ?? -1];
    this.rank = group?.kind === "rank" ? group.rank : this.rank;
    this.selected = hit;
    this.opening = undefined;
    void this.findLinked(hit);
    void this.selectOperation(operation);
  }

  /** @param {Hit | undefined} hit */
  async findLinked(hit) {
    this.linked = hit?.hasLaunch ? undefined : [];
    this.line = undefined;
    const linked = hit?.hasLaunch && await this.load(this.source.linked(hit));
    if (!hit || !linked) {
      return;
    }
    const launch = hit.section === "gpu" ? linked[0] : hit;
    const pieces = launch && await this.tilesAt(launch);
    if (this.selected === hit) {
      this.linked = linked;
      this.line = pieces && lineOfLaunch(pieces, launch);
    }
  }

  /**
   * Every slice of a group that is under way at a slice's start, with none merged.
   * @param {SlicePlace} place
   */
  tilesAt({ group, start }) {
    return this.load(this.source.tiles(group, { start, end: start + 1, resolution: 0 }));
  }

  /** @param {number | undefined} number */
  async selectOperation(number) {
    this.operation = number;
    this.members = [];
    this.changed();
    const members = number !== undefined && await this.load(this.source.members(number));
    if (members && this.operation === number) {
      this.members = members;
    }
  }

  /**
   * Selects a slice and scrolls to it. It is fetched by itself, since at this zoom it may be merged with others.
   * @param {SlicePlace} place
   * @param {number} [operation]
   */
  async open(place, operation) {
    this.opening = place;
    const pieces = await this.tilesAt(place);
    if (pieces && this.opening === place) {
      const slice = findSlice(pieces, place);
      const hit = slice && hitOn(this.overview, place.group, slice);
      this.select(hit, operation);
      this.destination = { group: place.group, slice: hit };
    }
  }

  /**
   * Opens a slice, and moves the view no more than it takes to see it.
   * @param {SlicePlace} place
   */
  reveal(place) {
    const { start, end } = place;
    const length = end - start || MOMENT_NS;
    if (length < this.span / 100 || end - start > this.span) {
      this.frame({ start, end: start + length }, 2);
    } else if (start < this.view.start || end > this.view.end) {
      this.pan((start + end - this.view.start - this.view.end) / 2);
    }
    void this.open(place);
  }

  /** @param {Place} place */
  goTo(place) {
    this.range = place.range;
    this.query = { text: place.query ?? "", kernel: place.kernel };
    this.showPath = place.path ?? false;
    this.finding = place.finding;
    this.select(undefined, place.operation);
    if (place.slice && place.slice.group in this.overview.groups) {
      void this.open(place.slice, place.operation);
    }
    const isCrowded = this.overview.report.ranks.length > MOST_RANKS_IN_SIGHT && !place.view;
    this.focus(place.rank ?? (isCrowded ? stragglers(this.overview)[0] : undefined));
    if (!place.view && place.range) {
      this.frame(place.range, 0.25);
    } else {
      this.setView(place.view ?? this.overview.home);
    }
  }

  /** @returns {Place} */
  place() {
    const { view, range, rank, operation, finding, query, showPath } = this;
    const slice = this.opening ?? (this.selected?.count === 1 ? this.selected : undefined);
    return { view, range, rank, slice, operation, finding, query: query.text, kernel: query.kernel, path: showPath };
  }

  /**
   * Takes a newer analysis of a running job. A view that reached the old end moves on with it.
   * @param {Overview} overview
   */
  replace(overview) {
    const old = this.overview;
    this.overview = overview;
    this.loader.expire();
    // Findings and operations are numbered anew.
    this.finding = undefined;
    this.operation = undefined;
    if (this.selected?.parts.length) {
      this.selected = { ...this.selected, parts: [] };
    }
    if (this.view.start === old.home.start && this.view.end === old.home.end) {
      this.setView(overview.home);
    } else if (this.view.end >= old.duration_ns) {
      this.pan(overview.duration_ns - old.duration_ns);
    }
  }
}
