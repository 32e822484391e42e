// The one card that follows the pointer.

import { element, factList, setChildren } from "./dom.js";

/** @typedef {{title: string, facts: import("./dom.js").Fact[], hint?: string}} Tip */

const GAP = 14;
const LONGEST_TEXT = 420;
const card = element("div", { class: "tooltip", role: "tooltip", hidden: "hidden" });
document.body.append(card);

/** @param {string} text */
const shortened = (text) => (text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text);

export function hideTip() {
  card.hidden = true;
}

/**
 * @param {MouseEvent} event
 * @param {Tip | null | undefined} tip
 */
export function showTip(event, tip) {
  card.hidden = !tip;
  if (!tip) {
    return;
  }
  setChildren(card,
    element("strong", "", shortened(tip.title)),
    factList(tip.facts.map(([label, value]) => [label, value && shortened(value)])),
    tip.hint && element("small", "", tip.hint));
  /** @type {(pointer: number, size: number, room: number) => string} */
  const beside = (pointer, size, room) =>
    `${pointer + GAP + size <= room ? pointer + GAP : Math.max(0, pointer - GAP - size)}px`;
  card.style.left = beside(event.clientX, card.offsetWidth, window.innerWidth);
  card.style.top = beside(event.clientY, card.offsetHeight, window.innerHeight);
}
