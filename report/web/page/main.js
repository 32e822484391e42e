// The page: a header, and under it the overview, the timeline or the flame graph.

import { keepAddress, readAddress, writeAddress } from "./address.js";
import { Connection } from "./connection.js";
import { button, element, setChildren } from "./dom.js";
import { FlamePage } from "./flame/flame.js";
import { count, counted, duration } from "./format.js";
import { OverviewPage } from "./overview/overview.js";
import { EmbeddedSource } from "./source/embedded.js";
import { ServerSource } from "./source/server.js";
import { Theme } from "./theme.js";
import { TimelinePage } from "./timeline/timeline.js";
import { hideTip } from "./tooltip.js";

/** @import {Overview, Place, Source} from "./types.js" */

/** Browsers limit how often a page may rewrite its address. */
const ADDRESS_DELAY_MS = 120;

class App {
  /**
   * @param {Source} source
   * @param {Overview} overview
   * @param {string} input What the run was read from.
   */
  constructor(source, overview, input) {
    this.source = source;
    this.view = "overview";
    this.addressTimer = 0;
    const theme = new Theme(() => this.redraw());
    this.timeline = new TimelinePage(source, overview, () => this.noteAddress(), () => {
      writeAddress(this.address(), false);
      keepAddress();
    });
    this.overview = new OverviewPage((place) => this.visit(place), (choice) => this.compare(choice),
      () => this.noteAddress());
    this.flame = new FlamePage(source, overview, () => this.noteAddress());
    this.pages = new Map(Object.entries({ overview: this.overview, timeline: this.timeline, flame: this.flame }));
    this.summary = element("span", "run-facts");
    this.connection = new Connection();
    this.tabs = [["overview", "Overview"], ["timeline", "Timeline"], ["flame", "Flame graph"]].map(([view, name]) =>
      button(name, () => this.step(view), { role: "tab", "data-view": view }));
    this.header = element("header", "top",
      element("span", "brand", element("i", "logo"), "dprof"),
      element("nav", { role: "tablist" }, ...this.tabs),
      element("h1", { title: input }, overview.report.name, " ", element("span", "input", input)),
      this.summary,
      this.connection.node,
      button("◐", () => theme.toggle(), { class: "quiet", title: "Light or dark", "aria-label": "Light or dark" }));
    this.overview.choices.set("heat", readAddress().metric);
    this.show(overview);
    window.addEventListener("popstate", () => this.followAddress());
    window.addEventListener("beforeprint", () => this.overview.setPrinting(true));
    window.addEventListener("afterprint", () => this.overview.setPrinting(false));
  }

  /** @param {Overview} overview */
  show(overview) {
    const ranks = overview.groups.filter((group) => group.kind === "rank");
    const hosts = new Set(ranks.map((group) => group.host));
    const { ranks_left_out: leftOut, iterations: chosen } = overview.filter;
    this.summary.textContent = [
      `${leftOut.length > 0 ? `${count(ranks.length)} of ` : ""}${counted(ranks.length + leftOut.length, "rank")}`,
      ...(hosts.has("") || leftOut.length > 0 ? [] : [counted(hosts.size, "host")]),
      counted(overview.iteration_count, chosen === null ? "iteration" : "chosen iteration"),
      `${duration(overview.duration_ns)} recorded`,
    ].join("  ·  ");
    this.overview.show(overview);
    this.flame.overview = overview;
  }

  redraw() {
    this.overview.redraw();
    this.timeline.scene.changed();
  }

  followAddress() {
    const { view, place, flame } = readAddress();
    this.flame.choice = flame ?? this.flame.choice;
    this.select(view);
    this.timeline.goTo(place);
  }

  /** @param {string} view */
  select(view) {
    this.view = view;
    hideTip();
    for (const [name, { node }] of this.pages) {
      node.hidden = name !== view;
    }
    if (view === "flame") {
      void this.flame.show(this.flame.choice);
    }
    for (const tab of this.tabs) {
      tab.setAttribute("aria-selected", String(tab.dataset.view === view));
    }
    // Keys scroll what has the focus.
    this.pages.get(view)?.node.focus({ preventScroll: true });
    this.redraw();
  }

  /** @param {string} view */
  step(view) {
    this.select(view);
    writeAddress(this.address(), true);
  }

  /** @param {Place} place */
  visit(place) {
    this.timeline.goTo(place);
    this.step("timeline");
  }

  /** @param {import("./flame/flame.js").FlameChoice} choice */
  compare(choice) {
    this.flame.choice = choice;
    this.step("flame");
  }

  address() {
    const place = this.view === "timeline" ? this.timeline.scene.place() : {};
    const flame = this.view === "flame" ? this.flame.choice : undefined;
    return { view: this.view, metric: this.overview.choices.get("heat") ?? "", place, flame };
  }

  noteAddress() {
    clearTimeout(this.addressTimer);
    this.addressTimer = setTimeout(() => writeAddress(this.address(), false), ADDRESS_DELAY_MS);
  }

  /** @param {ServerSource} server */
  follow(server) {
    void this.connection.follow(server, (overview) => {
      this.show(overview);
      this.timeline.scene.replace(overview);
    }, () => this.timeline.scene.retry());
  }
}

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
try {
  const embedded = document.getElementById("embedded")?.textContent;
  const source = embedded ? new EmbeddedSource(JSON.parse(embedded)) : new ServerSource();
  const app = new App(source, await source.overview(), root.dataset.input ?? "");
  setChildren(root, app.header, app.overview.node, app.timeline.node, app.flame.node);
  app.followAddress();
  if (source instanceof ServerSource) {
    app.follow(source);
  }
} catch (error) {
  setChildren(root, element("p", "empty", `This report cannot be shown: ${error}`));
  throw error;
}
