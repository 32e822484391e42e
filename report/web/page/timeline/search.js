// The search box. Typing dims what does not match; Enter goes from match to match.

import { element } from "../dom.js";

/** @import {Match} from "../types.js" */

export class Search {
  input = element("input", {
    type: "search", placeholder: "Find a kernel, range, rank or host", "aria-label": "Find", spellcheck: "false",
  });
  answer = element("span", { class: "answer", role: "status" });
  node = element("span", "search", this.input, this.answer);
  /** @type {Match | null} */
  match = null;

  /**
   * @param {import("./scene.js").Scene} scene
   * @param {() => number[]} groupsInSight
   */
  constructor(scene, groupsInSight) {
    this.scene = scene;
    this.groupsInSight = groupsInSight;
    this.input.addEventListener("input", () => {
      this.match = null;
      this.answer.textContent = "";
      scene.query = this.namedGroup() ? "" : this.input.value.trim();
      scene.changed();
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") {
        void this.next(event.shiftKey);
      } else if (event.key === "Escape") {
        this.input.blur();
      }
    });
  }

  update() {
    if (document.activeElement !== this.input) {
      this.input.value = this.scene.query;
    }
  }

  /** The rank that the text names, or the first rank of the host that it names. */
  namedGroup() {
    const text = this.input.value.trim().toLowerCase();
    return this.scene.overview.groups.find(({ kind, name, host }) =>
      kind === "rank" && text !== "" && (name.toLowerCase() === text || host.toLowerCase() === text));
  }

  /** @param {boolean} backwards */
  async next(backwards) {
    const scene = this.scene;
    const named = this.namedGroup();
    if (named) {
      scene.focus(named.rank);
      return;
    }
    const groups = this.groupsInSight();
    if (scene.query === "" || groups.length === 0) {
      return;
    }
    const edge = backwards ? scene.view.end : scene.view.start;
    const from = this.match && scene.shows(this.match) ? this.match.start : edge;
    /** @param {number} time */
    const find = (time) => scene.source.search(scene.query, groups, time, backwards).catch(() => null);
    this.answer.textContent = "Searching…";
    const match = await find(from) ?? await find(backwards ? scene.overview.duration_ns + 1 : 0);
    this.match = match;
    this.answer.textContent = match ? "" : "None in these ranks";
    if (match) {
      this.show(match);
    }
  }

  /** @param {Match} match */
  show({ group, track, start, end }) {
    const scene = this.scene;
    const share = (end - start) / scene.span;
    if (end > start && (share < 0.01 || share > 1)) {
      scene.frame({ start, end }, 2);
    } else if (start < scene.view.start || end > scene.view.end) {
      scene.pan((start + end - scene.view.start - scene.view.end) / 2);
    }
    scene.destination = { group, track };
    scene.mark({ start, end: Math.max(end, start + 1) });
  }
}
