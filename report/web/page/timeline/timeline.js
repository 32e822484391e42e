// The timeline: a toolbar, the ruler, the panels and the details of the selection.

import { button, element, legend, prose, setChildren } from "../dom.js";
import { ACTIVITY_NAMES } from "../strips.js";
import { Dock } from "./dock.js";
import { Inspector } from "./inspector.js";
import { ZOOM_STEP, helpSheet, keyHandler } from "./keys.js";
import { Ruler } from "./ruler.js";
import { Scene } from "./scene.js";
import { Search } from "./search.js";

/** Kept free at the right of every canvas, so that all have one axis whether they scroll or not. */
const SCROLLBAR_WIDTH = 14;
/** The labels' width in a window that is at least so wide, and in one that is not. */
const WIDE_WINDOW = 720;
const WIDE_GUTTER = 200;
const NARROW_GUTTER = 96;
const NARROWEST_PLOT = 40;

/** @type {[colour: string, label: string][]} */
const OTHER_COLOURS = [["blocked", "Thread blocked"], ["host", "Host, on the critical path"]];

export class TimelinePage {
  frameIsDue = false;
  inspector = new Inspector((place) => this.jump(place));
  /** The finding that led here, or why nothing can be loaded. */
  notice = element("p", { class: "notice", hidden: "hidden" });
  noticed = "";
  node = element("main", { class: "timeline", tabindex: "-1" });

  /**
   * @param {import("../types.js").Source} source
   * @param {import("../types.js").Overview} overview
   * @param {() => void} onMove Called when the place shown may have changed.
   * @param {() => void} onLeave Called before a jump from which Back should return.
   */
  constructor(source, overview, onMove, onLeave) {
    this.onMove = onMove;
    this.onLeave = onLeave;
    const scene = new Scene(source, overview, () => this.requestFrame());
    this.scene = scene;
    this.arrangedFor = overview;
    this.ruler = new Ruler(scene);
    this.dock = new Dock(scene);
    this.search = new Search(scene);
    this.pathButton = button("Critical path", () => scene.togglePath(), { title: "Highlight it (C)" });
    this.stage = element("div", "stage", element("div", "ruler", this.ruler.node), this.dock.node);
    const help = helpSheet();
    this.node.append(
      this.toolbar(help),
      this.notice,
      element("div", "workspace", this.stage, this.inspector.node),
      element("footer", "", legend([...ACTIVITY_NAMES, ...OTHER_COLOURS]), this.dock.shelf),
      help);
    const onKey = keyHandler(this, help);
    window.addEventListener("keydown", (event) => this.node.hidden || onKey(event));
    new ResizeObserver(() => this.requestFrame()).observe(this.stage);
  }

  /** @param {HTMLDialogElement} help */
  toolbar(help) {
    const scene = this.scene;
    return element("div", "toolbar",
      this.search.node,
      element("span", "joined",
        button("−", () => scene.zoom(ZOOM_STEP), { "aria-label": "Zoom out", title: "Zoom out (S)" }),
        button("+", () => scene.zoom(1 / ZOOM_STEP), { "aria-label": "Zoom in", title: "Zoom in (W)" }),
        button("Whole run", () => scene.zoom(Number.MAX_SAFE_INTEGER), { title: "Show the whole run (0)" })),
      this.pathButton,
      element("span", "hint", "Wheel to zoom, drag to pan, Shift + drag to mark a range"),
      button("Save for Perfetto", () => void this.save(), { title: "Save the visible range" }),
      button("?", () => help.showModal(), { "aria-label": "Controls", title: "Controls (?)" }));
  }

  /** @param {import("../types.js").Place} place */
  goTo(place) {
    this.scene.goTo(place);
    this.search.update();
    if (place.kernel && !place.view) {
      void this.search.next(false);
    }
  }

  /** @param {import("../types.js").SlicePlace} place */
  jump(place) {
    this.onLeave();
    this.scene.reveal(place);
  }

  async save() {
    const { source, overview, view } = this.scene;
    const { address, extension } = await source.forPerfetto(view, overview.groups);
    element("a", { href: address, download: `${overview.report.name || "job"}.${extension}` }).click();
  }

  requestFrame() {
    this.node.setAttribute("aria-busy", "true");
    if (!this.frameIsDue) {
      this.frameIsDue = true;
      requestAnimationFrame(() => {
        this.frameIsDue = false;
        this.draw();
      });
    }
  }

  draw() {
    const scene = this.scene;
    if (this.node.hidden || !this.node.isConnected) {
      return;
    }
    if (this.arrangedFor !== scene.overview) {
      this.arrangedFor = scene.overview;
      this.dock.arrange();
    }
    this.inspector.update(scene);
    this.search.update();
    this.pathButton.setAttribute("aria-pressed", String(scene.showPath));
    const notice = scene.loader.failure || scene.overview.report.findings[scene.finding ?? -1]?.message;
    if (notice !== this.noticed) {
      this.noticed = notice;
      this.notice.hidden = !notice;
      setChildren(this.notice, ...prose(notice ?? ""));
    }

    scene.gutter = this.node.clientWidth >= WIDE_WINDOW ? WIDE_GUTTER : NARROW_GUTTER;
    scene.width = Math.max(this.dock.node.clientWidth - scene.gutter - SCROLLBAR_WIDTH, NARROWEST_PLOT);
    scene.loader.beginFrame(scene.view, scene.width);
    this.ruler.draw();
    this.dock.draw();
    scene.loader.endFrame();
    this.node.setAttribute("aria-busy", String(scene.loader.busy || this.frameIsDue));
    this.onMove();
  }
}
