// The stack of panels. The reader orders, sizes and closes them, and the browser remembers how.

import { button, element, setChildren } from "../dom.js";
import { capitalised } from "../format.js";
import { recall, remember } from "../preferences.js";
import { RanksPanel, TALLEST_ROW } from "./ranks_panel.js";
import { followPointer } from "./surface.js";
import { TracksPanel } from "./tracks_panel.js";

/** @import {Overview} from "../types.js" */
/** @typedef {{id: string, title: string, sources: RegExp, absent: string}} PanelKind */
/** @typedef {{id: string, weight?: number, closed?: boolean}} Setting */

const LOWEST_PANEL = 72;
const KEY_RESIZE_STEP = 24;
/** A page of scrolling keeps a little of the last in sight. */
const PAGE_SHARE = 0.85;

/** `sources` picks the reasons that the run itself gives for having no such data. @type {PanelKind[]} */
const KINDS = [
  { id: "ranks", title: "Ranks by host", sources: /^$/, absent: "" },
  { id: "gpu", title: "GPU streams and copies", sources: /^(cuda|cupti)/, absent: "No rank ran anything on a GPU." },
  { id: "cpu", title: "CPU threads", sources: /^$/, absent: "" },
  { id: "links", title: "NVLink, NVSwitch and PCIe", sources: /nvlink|nvswitch|pcie|nvml/,
    absent: "This run has no counters of GPU links. dprof-wrap samples them where NVML offers them." },
  { id: "network", title: "Network", sources: /^nic|infiniband|ethernet|roce|efa/,
    absent: "This run has no NIC counters. dprof-wrap samples them; imported traces have none." },
  { id: "metrics", title: "GPU metrics", sources: /gpu_metrics|nvml/,
    absent: "This run has no GPU metrics. dprof-wrap samples them where NVML offers them." },
];

/** @type {(id: string, overview: Overview) => boolean} */
const hasData = (id, overview) => id === "ranks" || overview.groups.some(({ sections }) => sections.includes(id));

/**
 * What a panel lacks, and why.
 * @param {PanelKind} kind
 * @param {Overview} overview
 */
function whyAbsent({ id, sources, absent }, overview) {
  const { quality, links } = overview.report;
  const reasons = quality.unavailable.filter(({ source }) => sources.test(source)).map(({ reason }) => reason);
  const isQuiet = !hasData(id, overview) && links.some(({ kind }) => sources.test(`${kind}`));
  const all = [...(isQuiet ? ["No traffic was measured"] : []), ...new Set(reasons)].join("; ");
  return capitalised(all) || (hasData(id, overview) ? "" : absent);
}

/**
 * @param {string} id
 * @param {Overview} overview
 */
function usualWeight(id, overview) {
  const ranksWeight = Math.min(60 + 16 * overview.report.ranks.length, 340);
  return { ranks: ranksWeight, gpu: 260, cpu: 220 }[id] ?? 130;
}

/** @returns {Setting[]} */
const usualSettings = () => KINDS.map(({ id }) => ({ id, closed: id === "metrics" }));

/** @returns {Setting[]} */
function rememberedSettings() {
  const saved = recall("panels");
  const isSound = Array.isArray(saved) && saved.length === KINDS.length &&
    KINDS.every(({ id }) => saved.some((setting) => setting?.id === id));
  return isSound ? saved : usualSettings();
}

export class Dock {
  node = element("div", "dock");
  /** Buttons that bring closed panels back. */
  shelf = element("div", "shelf");
  settings = rememberedSettings();
  /** The panel that keys scroll: the last that the pointer was over. */
  scrolled = "gpu";
  /** @type {import("./scene.js").Scene["destination"]} */
  destination;

  /** @param {import("./scene.js").Scene} scene */
  constructor(scene) {
    this.scene = scene;
    this.panels = new Map(KINDS.map((kind) => [kind.id, this.makePanel(kind)]));
    this.arrange();
  }

  /** @param {PanelKind} kind */
  makePanel(kind) {
    const { id, title } = kind;
    const surface = id === "ranks" ? new RanksPanel(this.scene) : new TracksPanel(this.scene, id);
    const note = element("span", "why");
    /** @type {(symbol: string, what: string, action: () => void) => HTMLElement} */
    const tool = (symbol, what, action) =>
      button(symbol, action, { class: "quiet", title: what, "aria-label": `${what}: ${title}` });
    const bar = element("header", { title: "Drag to reorder" }, element("h2", "", title), note,
      tool("↑", "Move up", () => this.move(id, -1)),
      tool("↓", "Move down", () => this.move(id, 1)),
      tool("×", "Close", () => this.setClosed(id, true)));
    const grip = element("div", { class: "grip", role: "separator", tabindex: "0", "aria-label": `Resize: ${title}` });
    const node = element("section", { class: "panel", "data-panel": id }, bar, surface.node, grip);
    bar.addEventListener("pointerdown", (press) => press.target instanceof HTMLButtonElement || this.carry(id, press));
    node.addEventListener("pointerenter", () => {
      this.scrolled = id;
    });
    grip.addEventListener("pointerdown", (press) => {
      const resize = this.resizer(id);
      followPointer(press, (move) => resize(move.clientY - press.clientY), () => this.save());
    });
    grip.addEventListener("keydown", (event) => {
      if (event.key === "ArrowUp" || event.key === "ArrowDown") {
        event.stopPropagation();
        this.resizer(id)(event.key === "ArrowUp" ? -KEY_RESIZE_STEP : KEY_RESIZE_STEP);
        this.save();
      }
    });
    // Panels are ordered by style alone, because moving an element loses its scroll and focus.
    this.node.append(node);
    return { kind, node, note, surface };
  }

  /** @param {string} id */
  panel(id) {
    return /** @type {ReturnType<Dock["makePanel"]>} */ (this.panels.get(id));
  }

  /** The panels that are open and have something to draw, from the top. */
  drawn() {
    return this.settings.filter(({ id, closed }) => !closed && hasData(id, this.scene.overview));
  }

  arrange() {
    const overview = this.scene.overview;
    const rows = overview.report.ranks.length;
    for (const [order, { id, weight, closed }] of this.settings.entries()) {
      const { kind, node, note } = this.panel(id);
      const why = whyAbsent(kind, overview);
      node.hidden = !!closed;
      node.classList.toggle("without-data", !hasData(id, overview));
      node.style.order = `${order}`;
      node.style.flexGrow = hasData(id, overview) ? `${weight ?? usualWeight(id, overview)}` : "0";
      node.style.maxHeight = id === "ranks" && !weight ? `${LOWEST_PANEL / 2 + TALLEST_ROW * rows}px` : "";
      note.textContent = why;
      note.title = why;
    }
    const isUsual = JSON.stringify(this.settings) === JSON.stringify(usualSettings());
    setChildren(this.shelf,
      ...this.settings.filter(({ closed }) => closed).map(({ id }) =>
        button(`+ ${this.panel(id).kind.title}`, () => this.setClosed(id, false), { class: "quiet" })),
      !isUsual && button("Reset panels", () => this.reset(), { class: "quiet" }));
    this.scene.changed();
  }

  save() {
    remember("panels", this.settings);
    this.arrange();
  }

  reset() {
    this.settings = usualSettings();
    this.save();
  }

  /**
   * @param {string} id
   * @param {boolean} closed
   */
  setClosed(id, closed) {
    this.settings = this.settings.map((setting) => (setting.id === id ? { ...setting, closed } : setting));
    this.save();
  }

  /**
   * @param {string} id
   * @param {number} step
   * @returns {Setting | undefined} The open panel above (-1) or below (1).
   */
  neighbour(id, step) {
    const open = this.settings.filter(({ closed }) => !closed);
    return open[open.findIndex((setting) => setting.id === id) + step];
  }

  /**
   * @param {string} id
   * @param {number} step
   */
  move(id, step) {
    const other = this.neighbour(id, step);
    if (other) {
      const to = this.settings.indexOf(other);
      const [moved] = this.settings.splice(this.settings.findIndex((setting) => setting.id === id), 1);
      this.settings.splice(to, 0, moved);
      this.save();
    }
  }

  /**
   * A dragged panel passes each neighbour whose middle the pointer crosses.
   * @param {string} id
   * @param {PointerEvent} press
   */
  carry(id, press) {
    const { node } = this.panel(id);
    /** @type {(y: number, step: number) => boolean} */
    const hasPassed = (y, step) => {
      const other = this.neighbour(id, step);
      const frame = other && this.panel(other.id).node.getBoundingClientRect();
      return !!frame && step * (y - frame.top - frame.height / 2) > 0;
    };
    node.classList.add("carried");
    followPointer(press, (move) => {
      for (const step of [-1, 1]) {
        while (hasPassed(move.clientY, step)) {
          this.move(id, step);
        }
      }
    }, () => node.classList.remove("carried"));
  }

  /**
   * Gives a function that moves a panel's lower edge, at the cost of the next panel.
   * @param {string} id
   * @returns {(pixels: number) => void}
   */
  resizer(id) {
    const drawn = this.drawn();
    const heights = drawn.map((setting) => this.panel(setting.id).node.offsetHeight);
    const own = drawn.findIndex((setting) => setting.id === id);
    const other = own + 1 < drawn.length ? own + 1 : own - 1;
    return (pixels) => {
      const change = Math.max(LOWEST_PANEL - heights[own], Math.min(pixels, (heights[other] ?? 0) - LOWEST_PANEL));
      for (const [index, setting] of drawn.entries()) {
        setting.weight = heights[index] + (index === own ? change : index === other ? -change : 0);
      }
      this.arrange();
    };
  }

  /** @param {number} step 1 for a page down, -1 for a page up. */
  scrollPage(step) {
    const ids = this.drawn().map(({ id }) => id);
    const surface = [this.scrolled, ...ids].filter((id) => ids.includes(id)).map((id) => this.panel(id).surface)
      .find(({ node }) => node.scrollHeight > node.clientHeight);
    surface?.stopHeading();
    surface?.node.scrollBy(0, step * PAGE_SHARE * surface.node.clientHeight);
  }

  /** Brings back the panel of a slice that the reader was sent to. */
  openDestination() {
    const section = this.destination === this.scene.destination ? undefined : this.scene.destination?.slice?.section;
    this.destination = this.scene.destination;
    if (section && this.panels.has(section)) {
      this.setClosed(section, false);
      this.panel(section).node.scrollIntoView({ block: "nearest" });
    }
  }

  draw() {
    this.openDestination();
    for (const { id } of this.drawn()) {
      this.panel(id).surface.draw();
    }
  }
}
