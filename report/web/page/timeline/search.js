// The search box. Typing dims what does not match; Enter goes from match to match, through the whole run.

import { button, element } from "../dom.js";
import { count } from "../format.js";

/** @import {Find, Match, Query} from "../types.js" */

const ITERATION = /^iteration\s*(\d{1,9})$/i;
/** A search that takes longer is waiting for the server's index. */
const PATIENCE_MS = 400;

/** @returns {Promise<undefined>} */
const lateness = () => new Promise((resolve) => {
  setTimeout(resolve, PATIENCE_MS);
});

export class Search {
  input = element("input", {
    type: "search", placeholder: "Find a name, rank, host or iteration", "aria-label": "Find", spellcheck: "false",
  });
  answer = element("span", { class: "answer", role: "status" });
  steps = element("span", "joined",
    button("‹", () => void this.next(true), { "aria-label": "Previous match", title: "Previous (Shift + Enter)" }),
    button("›", () => void this.next(false), { "aria-label": "Next match", title: "Next (Enter)" }));
  node = element("span", "search", this.input, this.steps, this.answer);
  /** @type {Find | null} */
  match = null;
  /** @type {Promise<unknown> | undefined} Ends when the server has its index. */
  indexing;
  /** @type {(() => Promise<void>) | undefined} What is left to do then. */
  afterIndex;
  /** Each step starts where the one before it ends, however fast the key is pressed. */
  stepping = Promise.resolve();

  /** @param {import("./scene.js").Scene} scene */
  constructor(scene) {
    this.scene = scene;
    /** The query that the box and the answer are about. */
    this.shown = scene.query;
    this.input.addEventListener("input", () => {
      const text = this.input.value.trim();
      this.setQuery(this.namedGroup() || ITERATION.test(text) ? "" : text);
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") {
        void this.next(event.shiftKey);
      } else if (event.key === "Escape") {
        this.clear();
        this.input.blur();
      }
    });
  }

  /** @param {string} text */
  setQuery(text) {
    this.scene.query = { text };
    this.forgetAnswer();
    this.scene.changed();
  }

  forgetAnswer() {
    this.shown = this.scene.query;
    this.match = null;
    this.say("");
  }

  clear() {
    this.input.value = "";
    this.setQuery("");
  }

  /** Follows a query that came from elsewhere, such as a link. */
  update() {
    if (this.shown !== this.scene.query) {
      this.input.value = this.scene.query.text;
      this.forgetAnswer();
    }
  }

  askForIteration() {
    this.clear();
    this.input.value = "iteration ";
    this.input.focus();
  }

  /** @param {string} text */
  say(text, isFailure = false) {
    this.answer.textContent = text;
    this.answer.classList.toggle("failure", isFailure);
  }

  /** The rank that the text names, or the first rank of the host that it names. */
  namedGroup() {
    const text = this.input.value.trim().toLowerCase();
    return this.scene.overview.groups.find(({ kind, name, host }) =>
      kind === "rank" && text !== "" && (name.toLowerCase() === text || host.toLowerCase() === text));
  }

  /** @param {boolean} backwards */
  next(backwards) {
    return this.queue(() => this.step(backwards));
  }

  /** @param {() => Promise<void>} work */
  queue(work) {
    this.stepping = this.scene.loader.track(this.stepping.then(work))
      .catch((error) => this.say(`Cannot search: ${error.message}`, true));
    return this.stepping;
  }

  /** @param {boolean} backwards */
  async step(backwards) {
    const named = this.namedGroup();
    const iteration = ITERATION.exec(this.input.value.trim());
    if (this.scene.query.text !== "") {
      await this.goToMatch(backwards);
    } else if (named) {
      this.scene.focus(named.rank);
    } else if (iteration) {
      await this.goToIteration(Number(iteration[1]));
    }
  }

  /** @param {number} number */
  async goToIteration(number) {
    const scene = this.scene;
    const stretch = await scene.source.iteration(number);
    this.say(stretch ? "" : `No iteration ${number}${scene.source.scope}`, true);
    if (stretch) {
      scene.frame(stretch);
      scene.mark(stretch);
    }
  }

  /** @param {boolean} backwards */
  async goToMatch(backwards) {
    const scene = this.scene;
    const { query, source, view } = scene;
    const edge = { start: backwards ? view.end : view.start, group: 0, tie: 0 };
    const from = this.match && scene.shows(this.match) ? this.match : edge;
    this.say("Searching…");
    // A browser has few connections, so only one of them is left waiting for the index.
    if (!this.indexing) {
      const counted = source.search(query, from, backwards);
      const match = await (source.scan ? Promise.race([counted, lateness()]) : counted);
      if (match !== undefined) {
        this.show(query, match);
        return;
      }
      this.indexing = counted.catch(() => null).finally(() => {
        this.indexing = undefined;
      });
    }
    const indexing = this.indexing;
    const found = await source.scan?.(query, from, backwards) ?? null;
    if (query === scene.query) {
      this.select(found);
      this.say(found ? "A match; still counting…" : "None nearby; still reading the run…");
      this.afterIndex = () => this.complete(query, found, backwards);
      void indexing.then(() => this.queue(async () => {
        const work = this.afterIndex;
        this.afterIndex = undefined;
        await work?.();
      }));
    }
  }

  /**
   * Once the index is ready: numbers the match that a scan gave, or searches again if it gave none.
   * @param {Query} query
   * @param {Find | null} found
   * @param {boolean} backwards
   */
  async complete(query, found, backwards) {
    if (query !== this.scene.query || found !== this.match) {
      return;
    }
    if (!found) {
      await this.goToMatch(backwards);
      return;
    }
    const match = await this.scene.source.search(query, { ...found, tie: found.tie + 1 }, true);
    if (found === this.match) {
      this.sayNumber(match);
    }
  }

  /**
   * @param {Query} query
   * @param {Match | null} match
   */
  show(query, match) {
    if (query === this.scene.query) {
      this.select(match);
      this.sayNumber(match);
    }
  }

  /** @param {Match | null} match */
  sayNumber(match) {
    const scope = this.scene.source.scope;
    this.say(`${match ? `${count(match.number)} of ${count(match.total)}` : "No match"}${scope}`, !match);
  }

  /** @param {Find | null} match */
  select(match) {
    this.match = match;
    if (match) {
      this.scene.reveal(match);
      this.scene.mark({ start: match.start, end: Math.max(match.end, match.start + 1) });
    }
  }
}
