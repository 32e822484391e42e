// The run as `dprof view` serves it, a screenful at a time.

import { numberList } from "../format.js";
import { decodeStrips, decodeTile } from "./decode.js";

/** @import {Source, Stretch} from "../types.js" */

/** @param {Stretch} stretch */
const bounds = ({ start, end }) => ({ from: Math.max(0, Math.floor(start)), to: Math.ceil(end) });

/**
 * @param {import("../types.js").Query} query
 * @param {import("../types.js").Cursor} from
 * @param {boolean} backwards
 */
const searchFields = ({ text, kernel }, { start, group, tie }, backwards) => ({
  from: Math.max(0, Math.round(start)), group, tie, direction: backwards ? "back" : "on",
  ...(kernel ? { kernel } : { text }),
});

/** The server was reached, and said no. */
export class Refusal extends Error {}

/** @implements {Source} */
export class ServerSource {
  whyNoDetail = "Zoom in for detail";
  token = new URLSearchParams(location.search).get("token") ?? "";
  scope = "";
  takesAnyPart = true;

  /**
   * The address is relative, so that it holds at the near end of a tunnel.
   * @param {string} route
   * @param {Record<string, string | number>} fields
   */
  address(route, fields) {
    const texts = Object.entries(fields).map(([name, value]) => [name, String(value)]);
    return `api/${route}?${new URLSearchParams([["token", this.token], ...texts])}`;
  }

  /**
   * @param {string} route
   * @param {Record<string, string | number>} fields
   */
  async ask(route, fields = {}) {
    const response = await fetch(this.address(route, fields));
    if (!response.ok) {
      throw new Refusal(await response.text());
    }
    return response;
  }

  /** @returns {Promise<{generation: number, growing: boolean, trouble: string, baseline: string}>} */
  async status() {
    return (await this.ask("status")).json();
  }

  /** @type {Source["overview"]} */
  async overview() {
    return (await this.ask("overview")).json();
  }

  /** @type {Source["strips"]} */
  async strips(rows, want) {
    const resolution = Math.floor(want.resolution * 2);
    const response = await this.ask("activity", { ...bounds(want), resolution, rows: numberList(rows) });
    const strips = decodeStrips(new Uint8Array(await response.arrayBuffer()));
    return new Map([...strips].map(([row, data]) => [row, [{ ...want, data }]]));
  }

  /** @type {Source["tiles"]} */
  async tiles(group, want) {
    const resolution = Math.floor(want.resolution);
    const wire = await (await this.ask("tile", { ...bounds(want), resolution, group })).json();
    return wire === null ? [] : [{ ...want, data: decodeTile(wire) }];
  }

  /** @type {Source["members"]} */
  async members(number) {
    return (await this.ask("operation", { number })).json();
  }

  /** @type {Source["iteration"]} */
  async iteration(number) {
    return (await this.ask("iteration", { number })).json();
  }

  /** @type {Source["flame"]} */
  async flame({ ranks, steps, run }) {
    return (await this.ask(run ?? "flame", { ranks, steps })).json();
  }

  /** @type {Source["baselineName"]} */
  async baselineName() {
    return (await this.status()).baseline;
  }

  /** @type {Source["linked"]} */
  async linked({ group, track, start, end }) {
    return (await this.ask("linked", { group, track, start, end })).json();
  }

  /** @type {Source["search"]} */
  async search(query, from, backwards) {
    return (await this.ask("match", searchFields(query, from, backwards))).json();
  }

  /** @type {NonNullable<Source["scan"]>} */
  async scan(query, from, backwards) {
    return (await this.ask("scan", searchFields(query, from, backwards))).json();
  }

  /** @type {Source["forPerfetto"]} */
  async forPerfetto(stretch) {
    return { address: this.address("perfetto", bounds(stretch)), extension: "pftrace" };
  }
}
