// Beside the panels: the selected slice, and every rank of the selected collective.

import { button, element, factList, setChildren } from "../dom.js";
import { counted, duration } from "../format.js";
import { rowName } from "../ranks.js";
import { describeSlice } from "./slices.js";

/** @import {Scene} from "./scene.js" */

/**
 * From the first arrival at the selected collective to its last end.
 * @param {Scene} scene
 */
export function operationStretch({ members }) {
  return members.length === 0 ? undefined : {
    start: members.reduce((first, [, start]) => Math.min(first, start), Infinity),
    end: members.reduce((last, [, start, , length]) => Math.max(last, start + length), 0),
  };
}

/** @param {Scene} scene */
function memberList(scene) {
  const whole = operationStretch(scene);
  if (!whole) {
    return null;
  }
  /** @type {(name: string, ns: number) => HTMLElement} */
  const part = (name, ns) => {
    const node = element("i", name);
    node.style.width = `${(100 * ns) / Math.max(whole.end - whole.start, 1)}%`;
    return node;
  };
  const lines = [...scene.members].sort((a, b) => b[1] - a[1]).map(([row, start, wait, length]) => {
    const line = button("", () => scene.focus(scene.overview.report.ranks[row].rank), { class: "member" });
    setChildren(line,
      element("span", "", rowName(scene.overview, row)),
      element("span", "bar",
        part("", start - whole.start), part("swatch waiting", wait), part("swatch transfer", length - wait)),
      element("span", "number", duration(wait)));
    return line;
  });
  return element("div", "members",
    element("h3", "", element("span", "", `${counted(lines.length, "rank")}, last to arrive first`), "Waited"),
    ...lines);
}

export class Inspector {
  node = element("aside", { class: "inspector", hidden: "hidden" });
  /** @type {unknown[]} */
  shown = [];

  /** @param {Scene} scene */
  update(scene) {
    const { selected, members } = scene;
    if (this.shown[0] === selected && this.shown[1] === members) {
      return;
    }
    this.shown = [selected, members];
    this.node.hidden = !selected && members.length === 0;
    const { title, facts } = selected ? describeSlice(selected) : { title: "Collective", facts: [] };
    const stretch = operationStretch(scene) ?? selected;
    setChildren(this.node,
      element("header", "", element("h2", "", title),
        button("×", () => scene.select(undefined), { class: "quiet", "aria-label": "Close the details" })),
      factList(facts),
      stretch && element("p", "actions",
        button("Zoom to it", () => scene.frame(stretch, 0.2)),
        button("Mark its range", () => scene.mark({ start: stretch.start, end: stretch.end }))),
      memberList(scene));
  }
}
