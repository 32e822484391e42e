// Light and dark. The colours themselves are in base.css; canvases read them from there.

import { recall, remember } from "./preferences.js";

/** @type {Map<string, string>} */
const colours = new Map();

/** @param {string} name A CSS variable without its dashes. Its value is #rrggbb. */
export function colour(name) {
  let value = colours.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    colours.set(name, value);
  }
  return value;
}

/** @param {string} hex */
export function channels(hex) {
  return [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
}

/**
 * Black or white, whichever reads better on a colour.
 * @param {string} hex
 */
export function inkOn(hex) {
  const [red, green, blue] = channels(hex);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#14181f" : "#ffffff";
}

const HEAT_LEVELS = 255;
/** The levels of the heat scale that have been mixed in this theme. @type {string[]} */
const heats = [];

/**
 * A colour of the heat scale, which differs in lightness and so needs no colour vision.
 * @param {number} share From 0 to 1.
 */
export function heat(share) {
  const level = Math.round(Math.min(Math.max(share, 0), 1) * HEAT_LEVELS);
  return (heats[level] ??= mixHeat(level / HEAT_LEVELS));
}

/** @param {number} share */
function mixHeat(share) {
  const position = share * 3;
  const stop = Math.min(Math.floor(position), 2);
  const [lows, highs] = [stop, stop + 1].map((index) => channels(colour(`heat-${index}`)));
  const mixed = lows.map((low, i) => Math.round(low + (highs[i] - low) * (position - stop)));
  return `#${mixed.map((channel) => channel.toString(16).padStart(2, "0")).join("")}`;
}

/** Follows the system until the reader chooses. */
export class Theme {
  /** @param {() => void} onChange */
  constructor(onChange) {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const chosen = recall("theme");
    this.onChange = onChange;
    this.isChosen = chosen !== null;
    this.dark = this.isChosen ? chosen === "dark" : system.matches;
    this.apply();
    system.addEventListener("change", () => this.isChosen || this.set(system.matches));
    // Paper is white.
    let onScreen = this.dark;
    window.addEventListener("beforeprint", () => {
      onScreen = this.dark;
      this.set(false);
    });
    window.addEventListener("afterprint", () => this.set(onScreen));
  }

  toggle() {
    this.isChosen = true;
    this.set(!this.dark);
    remember("theme", this.dark ? "dark" : "light");
  }

  /** @param {boolean} dark */
  set(dark) {
    this.dark = dark;
    this.apply();
    this.onChange();
  }

  apply() {
    document.documentElement.dataset.theme = this.dark ? "dark" : "light";
    colours.clear();
    heats.length = 0;
  }
}
