// Draws a tree as boxes, each under its caller and as wide as its time.

import { button, element } from "../dom.js";
import { difference, duration, percent } from "../format.js";
import { hideTip, showTip } from "../tooltip.js";
import { pathTo } from "./tree.js";

/** @import {Box} from "./tree.js" */

/** Of the box that fills the width. */
const NARROWEST_SHARE = 0.002;
/** A difference of this share of the whole gets the full colour. */
const STARK_SHARE = 0.2;

/**
 * @param {Box} box
 * @param {boolean} isComparison
 * @param {(box: Box) => void} zoom
 */
function boxButton(box, isComparison, zoom) {
  const root = pathTo(box)[0];
  const extra = box.ns - box.baselineNs;
  const node = button(box.name, () => zoom(box), { class: isComparison ? (extra > 0 ? "more" : "less") : box.kind });
  const strength = Math.sqrt(Math.min(Math.abs(extra) / (STARK_SHARE * root.ns), 1));
  node.style.setProperty("--strength", `${Math.round(60 * strength)}%`);
  node.classList.toggle("own", box.kind === "user");
  node.addEventListener("pointerleave", hideTip);
  node.addEventListener("pointermove", (event) => showTip(event, {
    title: box.name,
    facts: [
      ["Time", `${duration(box.ns)}, ${percent((100 * box.ns) / root.ns)} of ${duration(root.ns)}`],
      ["Baseline", isComparison ? duration(box.baselineNs) : null],
      ["Difference", isComparison ? difference(extra) : null],
    ],
    hint: "Click to zoom",
  }));
  return node;
}

/**
 * @param {Box} focus It fills the width, under its callers.
 * @param {boolean} isComparison Whether colour shows the difference, and not the kind.
 * @param {(box: Box) => void} zoom
 */
export function flameGraph(focus, isComparison, zoom) {
  /** @type {(box: Box, share: number) => HTMLElement} */
  const column = (box, share) => {
    const wide = box.children.filter(({ ns }) => ns > 0 && ns >= NARROWEST_SHARE * focus.ns);
    const node = element("div", "column", boxButton(box, isComparison, zoom),
      element("div", "callees", ...wide.map((child) => column(child, child.ns / box.ns))));
    node.style.width = `${100 * share}%`;
    return node;
  };
  return element("div", "flame-graph",
    ...pathTo(focus).slice(0, -1).map((caller) => boxButton(caller, isComparison, zoom)), column(focus, 1));
}
