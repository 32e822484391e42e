// The page: a header, and under it the overview or the timeline.

import { readAddress, writeAddress } from "./address.js";
import { button, element, setChildren } from "./dom.js";
import { counted, duration } from "./format.js";
import { OverviewPage } from "./overview/overview.js";
import { EmbeddedSource } from "./source/embedded.js";
import { ServerSource } from "./source/server.js";
import { Theme } from "./theme.js";
import { TimelinePage } from "./timeline/timeline.js";
import { hideTip } from "./tooltip.js";

/** @import {Overview, Place, Source} from "./types.js" */

const POLL_MS = 1000;
/** Browsers limit how often a page may rewrite its address. */
const ADDRESS_DELAY_MS = 120;

class App {
  /**
   * @param {Source} source
   * @param {Overview} overview
   */
  constructor(source, overview) {
    this.source = source;
    this.view = "overview";
    this.addressTimer = 0;
    const theme = new Theme(() => this.redraw());
    this.timeline = new TimelinePage(source, overview, () => this.noteAddress());
    this.overview = new OverviewPage((place) => this.visit(place), () => this.noteAddress());
    this.summary = element("span", "run-facts");
    this.status = element("span", { class: "status", role: "status" });
    this.tabs = ["Overview", "Timeline"].map((name) =>
      button(name, () => this.step(name.toLowerCase()), { role: "tab", "data-view": name.toLowerCase() }));
    this.header = element("header", "top",
      element("span", "brand", element("i", "logo"), "dprof"),
      element("nav", { role: "tablist" }, ...this.tabs),
      element("h1", "", overview.report.name),
      this.summary,
      this.status,
      button("◐", () => theme.toggle(), { class: "quiet", title: "Light or dark", "aria-label": "Light or dark" }));
    this.overview.metric = readAddress().metric;
    this.show(overview);
    window.addEventListener("popstate", () => this.followAddress());
  }

  /** @param {Overview} overview */
  show(overview) {
    const ranks = overview.groups.filter((group) => group.kind === "rank");
    const hosts = new Set(ranks.map((group) => group.host));
    this.summary.textContent = [
      counted(ranks.length, "rank"),
      ...(hosts.has("") ? [] : [counted(hosts.size, "host")]),
      counted(overview.iteration_count, "iteration"),
      duration(overview.duration_ns),
    ].join("  ·  ");
    this.overview.show(overview);
  }

  redraw() {
    this.overview.redraw();
    this.timeline.scene.changed();
  }

  followAddress() {
    const { view, place } = readAddress();
    this.select(view);
    this.timeline.scene.goTo(place);
  }

  /** @param {string} view */
  select(view) {
    this.view = view;
    hideTip();
    this.overview.node.hidden = view !== "overview";
    this.timeline.node.hidden = view !== "timeline";
    for (const tab of this.tabs) {
      tab.setAttribute("aria-selected", String(tab.dataset.view === view));
    }
    this.redraw();
  }

  /** @param {string} view */
  step(view) {
    this.select(view);
    writeAddress(this.address(), true);
  }

  /** @param {Place} place */
  visit(place) {
    this.timeline.scene.goTo(place);
    this.step("timeline");
  }

  address() {
    const place = this.view === "timeline" ? this.timeline.scene.place() : {};
    return { view: this.view, metric: this.overview.metric, place };
  }

  noteAddress() {
    clearTimeout(this.addressTimer);
    this.addressTimer = setTimeout(() => writeAddress(this.address(), false), ADDRESS_DELAY_MS);
  }

  /**
   * Keeps up with a running job, until the server goes away.
   * @param {ServerSource} server
   */
  async follow(server) {
    try {
      for (;;) {
        const { changed, growing, trouble } = await server.status();
        this.setStatus(trouble ? "trouble" : growing ? "live" : "", trouble || (growing ? "Live" : ""));
        if (changed) {
          const overview = await server.overview();
          this.show(overview);
          this.timeline.scene.replace(overview);
        }
        await new Promise((resume) => setTimeout(resume, POLL_MS));
      }
    } catch {
      this.setStatus("trouble", "dprof view has stopped");
    }
  }

  /**
   * @param {string} kind
   * @param {string} text
   */
  setStatus(kind, text) {
    this.status.className = `status ${kind}`;
    this.status.textContent = text;
  }
}

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
try {
  const embedded = document.getElementById("embedded")?.textContent;
  const source = embedded ? new EmbeddedSource(JSON.parse(embedded)) : new ServerSource();
  const app = new App(source, await source.overview());
  setChildren(root, app.header, app.overview.node, app.timeline.node);
  app.followAddress();
  if (source instanceof ServerSource) {
    void app.follow(source);
  }
} catch (error) {
  setChildren(root, element("p", "empty", `This report cannot be shown: ${error}`));
  throw error;
}
