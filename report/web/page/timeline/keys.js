// The timeline by keyboard, and the sheet that lists its controls.

import { firstAbove } from "../canvas.js";
import { button, element, factList } from "../dom.js";
import { operationStretch } from "./inspector.js";

/** @import {Scene} from "./scene.js" */

export const ZOOM_STEP = 1.6;
const PAN_SHARE = 0.15;
const MARK_SHARE = 0.05;

/** @type {import("../dom.js").Fact[]} */
const CONTROLS = [
  ["Wheel,  W  S,  +  −", "Zoom"],
  ["Drag,  A  D,  ←  →", "Pan"],
  ["Shift + wheel, wheel over the labels,  PgUp  PgDn", "Scroll a panel"],
  ["Shift + drag, drag on the axis,  Shift + ←  →", "Mark a range"],
  ["Click, double-click", "Select a slice, zoom to it"],
  ["F", "Zoom to the marked range or the selection"],
  ["0", "Show the whole run"],
  ["[  ]", "Previous or next iteration"],
  ["↑  ↓", "Previous or next rank"],
  ["/,  Enter,  Shift + Enter", "Find; next or previous match"],
  ["G", "Go to an iteration by its number"],
  ["L", "From a kernel to its launch, and back"],
  ["C", "Highlight the critical path"],
  ["Esc", "Clear the selection, the range and the search"],
];

export function helpSheet() {
  const sheet = element("dialog", "help", element("h2", "", "Timeline controls"), factList(CONTROLS),
    button("Close", () => sheet.close()));
  return sheet;
}

/**
 * @param {Scene} scene
 * @param {number} step
 */
async function stepIteration(scene, step) {
  const { report: { iterations }, iteration_count: total } = scene.overview;
  const middle = scene.view.start + scene.span / 2;
  const listed = firstAbove(iterations.map(({ start_ns }) => start_ns), middle) - 1;
  // A long run's overview lists only some iterations, so the source is asked for those in between.
  const unlisted = total > iterations.length && await scene.source.iteration(step + await iterationAt(
    scene, middle, iterations[listed]?.index ?? -1,
    iterations[listed + 1]?.index ?? iterations[listed].index + total));
  const next = iterations[listed + step] ?? iterations[listed];
  if (unlisted) {
    scene.frame(unlisted);
  } else if (next) {
    scene.frame({ start: next.start_ns, end: next.start_ns + next.duration_ns });
  }
}

/**
 * The number of the last iteration that starts by `time`, which is known to be from `first` and under `end`.
 * @param {Scene} scene
 * @param {number} time
 * @param {number} first
 * @param {number} end
 * @returns {Promise<number>}
 */
async function iterationAt(scene, time, first, end) {
  if (end - first <= 1) {
    return first;
  }
  const middle = Math.floor((first + end) / 2);
  const stretch = await scene.source.iteration(middle);
  return stretch && stretch.start <= time
    ? iterationAt(scene, time, middle, end)
    : iterationAt(scene, time, first, middle);
}

/**
 * @param {Scene} scene
 * @param {number} step
 */
function stepRank(scene, step) {
  const ranks = scene.overview.groups.filter(({ kind }) => kind === "rank").map(({ rank }) => rank);
  scene.focus(ranks[ranks.indexOf(scene.rank ?? -1) + step] ?? scene.rank ?? ranks[0]);
}

/**
 * Widens the marked range on one side. It starts from the middle of the view.
 * @param {Scene} scene
 * @param {number} step
 */
function extendRange(scene, step) {
  const middle = scene.view.start + scene.span / 2;
  const { start, end } = scene.range ?? { start: middle, end: middle };
  const more = scene.span * MARK_SHARE;
  scene.mark(step < 0 ? { start: start - more, end } : { start, end: end + more });
}

/**
 * @param {import("./timeline.js").TimelinePage} page
 * @param {HTMLDialogElement} help
 * @returns {(event: KeyboardEvent) => void}
 */
export function keyHandler(page, help) {
  const { scene, search, dock } = page;
  /** @type {(step: number) => (shifted: boolean) => void} */
  const sideways = (step) => (shifted) =>
    (shifted ? extendRange(scene, step) : scene.pan(step * scene.span * PAN_SHARE));
  /** @type {[keys: string[], action: (shifted: boolean) => unknown][]} */
  const bindings = [
    [["w", "+", "="], () => scene.zoom(1 / ZOOM_STEP)],
    [["s", "-"], () => scene.zoom(ZOOM_STEP)],
    [["a", "arrowleft"], sideways(-1)],
    [["d", "arrowright"], sideways(1)],
    [["arrowup"], () => stepRank(scene, -1)],
    [["arrowdown"], () => stepRank(scene, 1)],
    [["["], () => stepIteration(scene, -1)],
    [["]"], () => stepIteration(scene, 1)],
    [["0"], () => scene.zoom(Number.MAX_SAFE_INTEGER)],
    [["f"], () => scene.frame(scene.range ?? operationStretch(scene) ?? scene.selected ?? scene.view)],
    [["pagedown"], () => dock.scrollPage(1)],
    [["pageup"], () => dock.scrollPage(-1)],
    [["g"], () => search.askForIteration()],
    [["l"], () => scene.linked?.[0] && page.jump(scene.linked[0])],
    [["c"], () => scene.togglePath()],
    [["/"], () => search.input.select()],
    [["?"], () => help.showModal()],
    [["escape"], () => {
      scene.finding = undefined;
      scene.select(undefined);
      scene.mark(undefined);
      search.clear();
    }],
  ];
  return (event) => {
    const isTaken = event.target instanceof HTMLInputElement || help.open;
    const binding = bindings.find(([keys]) => keys.includes(event.key.toLowerCase()));
    if (binding && !isTaken && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      binding[1](event.shiftKey);
    }
  };
}
