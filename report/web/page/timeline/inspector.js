// Beside the panels: the selected slice, where it leads, and every rank of the selected collective.

import { button, element, factList, setChildren } from "../dom.js";
import { byKey, count, counted, duration } from "../format.js";
import { counterFacts } from "../overview/counters.js";
import { rowName } from "../ranks.js";
import { describeSlice, transferCaption } from "./hits.js";

/** @import {Scene} from "./scene.js" */

/** A graph can have thousands of kernels. */
const MOST_LINKS = 200;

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
  const { selected, operation } = scene;
  const all = Number((selected?.parts.find((one) => one.operation === operation) ?? selected)?.details.ranks ?? 0);
  const ranks = all > lines.length ? `${lines.length} of ${counted(all, "rank")}` : counted(lines.length, "rank");
  return element("div", "members",
    element("h3", "", element("span", "", `${ranks}, last to arrive first`), "Waited"),
    ...lines);
}

/**
 * The operations of a kernel that holds several.
 * @param {Scene} scene
 */
function partList(scene) {
  const parts = scene.selected?.parts ?? [];
  return parts.length > 0 && element("div", "choices parts", element("h3", "", "Its operations"),
    ...parts.map(({ operation, details }) => {
      const line = button("", () => void scene.selectOperation(operation),
        { "aria-pressed": String(operation === scene.operation) });
      setChildren(line, element("span", "", transferCaption(details) ?? `${details.function}`),
        element("span", "number", byKey("bytes", details.bytes)));
      return line;
    }));
}

/**
 * From GPU work to its launch, or from a launch to its GPU work.
 * @param {Scene} scene
 * @param {(place: import("../types.js").SlicePlace) => void} jump
 */
function launchLinks({ selected, linked, source }, jump) {
  const isGpuWork = selected?.section === "gpu" && selected.kind !== "not_captured";
  if (!selected || !linked || selected.count > 1 || !(isGpuWork || selected.hasLaunch)) {
    return null;
  }
  if (linked.length === 0) {
    const missing = isGpuWork ? "its launch" : "its GPU work";
    return element("p", "actions note", `There is no record of ${missing}${source.scope}.`);
  }
  if (isGpuWork || linked.length === 1) {
    const title = isGpuWork ? "Go to launch" : "Go to its GPU work";
    return element("p", "actions", button(title, () => jump(linked[0]), { title: linked[0].name }));
  }
  const share = linked.length > MOST_LINKS ? `, the first ${MOST_LINKS} of ${count(linked.length)}` : "";
  return element("div", "choices", element("h3", "", `Its GPU work${share}`),
    ...linked.slice(0, MOST_LINKS).map((place) => {
      const line = button("", () => jump(place));
      setChildren(line, element("span", "", place.name), element("span", "number", duration(place.end - place.start)));
      return line;
    }));
}

export class Inspector {
  node = element("aside", { class: "inspector", hidden: "hidden" });
  /** @type {unknown[]} */
  shown = [];

  /** @param {(place: import("../types.js").SlicePlace) => void} jump */
  constructor(jump) {
    this.jump = jump;
  }

  /** @param {Scene} scene */
  update(scene) {
    const { selected, members, linked, operation } = scene;
    const state = [selected, members, linked];
    if (state.every((value, i) => value === this.shown[i])) {
      return;
    }
    this.shown = state;
    this.node.hidden = !selected && members.length === 0;
    const { title, facts } = selected ? describeSlice(selected, operation) : { title: "Collective", facts: [] };
    const stretch = operationStretch(scene) ?? selected;
    const counters = selected ? counterFacts(scene.overview, selected) : [];
    setChildren(this.node,
      element("header", "", element("h2", "", title),
        button("×", () => scene.select(undefined), { class: "quiet", "aria-label": "Close the details" })),
      factList([...(scene.line ? [scene.line] : []), ...facts]),
      stretch && element("p", "actions",
        button("Zoom to it", () => scene.frame(stretch, 0.2)),
        button("Mark its range", () => scene.mark({ start: stretch.start, end: stretch.end }))),
      launchLinks(scene, this.jump),
      counters.length > 0 && factList(counters),
      partList(scene),
      memberList(scene));
  }
}
