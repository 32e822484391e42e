// The flame graph's page: which ranks and steps it shows, against what, and by GPU or by Python line.

import { button, element, legend, setChildren } from "../dom.js";
import { capitalised, count, counted, difference, duration } from "../format.js";
import { hideTip } from "../tooltip.js";
import { flameGraph } from "./graph.js";
import { accounts, joinTrees } from "./tree.js";

/** @import {Comparison, Flame, FlamePart, Overview, Source} from "../types.js" */
/** @import {Box} from "./tree.js" */
/** @typedef {Comparison & {by?: "gpu" | "python"}} FlameChoice */

const TREES = /** @type {const} */ ([["python", "Python lines"], ["gpu", "Modules and operators"]]);
const LISTED_ACCOUNTS = 8;

/** @type {Record<string, [colour: string, label: string][]>} */
const LEGENDS = {
  gpu: [["range", "Module"], ["operator", "Operator"], ["compute", "Kernel"], ["transfer", "Communication"],
    ["memory", "Copy"]],
  python: [["range", "Your code"], ["operator", "Libraries"]],
  comparison: [["more", "Longer than the baseline"], ["less", "Shorter"]],
};
const ABSENT = {
  gpu: "No kernel or copy was recorded there.",
  python: "No stack was recorded there. dprof-wrap samples Python; an imported trace needs with_stack=True.",
};

/** @param {Comparison} comparison */
const keyOf = ({ subject, baseline }) =>
  JSON.stringify([subject, baseline].map((part) => part && [part.ranks, part.steps, part.run]));

/** @param {Flame} flame */
function extentOf({ ranks, ranks_read: ranksRead, steps, steps_read: stepsRead }) {
  const who = `${ranksRead < ranks ? `${count(ranksRead)} of ` : ""}${counted(ranks, "rank")}`;
  const when = `${stepsRead < steps ? `the last ${count(stepsRead)} of ` : ""}${counted(steps, "step")}`;
  return `${who} and ${steps > 0 ? when : "the whole run"}`;
}

export class FlamePage {
  controls = element("div", "flame-controls");
  result = element("div", "flame-result");
  node = element("main", { class: "flame", tabindex: "-1" }, element("div", "cards", this.controls, this.result));
  baselineName = "";
  /** Counts requests, so that a late answer is dropped. */
  turn = 0;

  /**
   * @param {Source} source
   * @param {Overview} overview
   * @param {() => void} onChoice
   */
  constructor(source, overview, onChoice) {
    this.source = source;
    this.overview = overview;
    this.onChoice = onChoice;
    /** @type {FlameChoice} */
    this.choice = overview.comparisons[0];
  }

  /** @param {FlameChoice} choice */
  async show(choice) {
    const turn = ++this.turn;
    this.choice = choice;
    this.node.setAttribute("aria-busy", "true");
    const { subject, baseline } = choice;
    const answers = await Promise.all([
      this.source.flame(subject), baseline && this.source.flame(baseline), this.source.baselineName(),
    ]).catch((/** @type {Error} */ error) => error);
    if (turn !== this.turn) {
      return;
    }
    if (answers instanceof Error) {
      setChildren(this.result, element("p", "card empty", capitalised(answers.message)));
    } else {
      const [own, other, baselineName] = answers;
      this.baselineName = baselineName;
      this.choice = { ...choice, by: choice.by ?? (own.python ? "python" : "gpu") };
      this.showFlames(own, other);
    }
    this.showControls();
    this.node.setAttribute("aria-busy", "false");
    this.onChoice();
  }

  /** @param {Partial<FlameChoice>} change */
  change(change) {
    void this.show({ ...this.choice, ...change });
  }

  showControls() {
    const { subject, baseline, by } = this.choice;
    const usual = this.overview.comparisons[0].subject;
    /** @type {(Comparison & {title: string})[]} */
    const offered = [...this.overview.comparisons];
    if (this.baselineName) {
      const title = `this run against ${this.baselineName}`;
      offered.push({ title, subject: usual, baseline: { ...usual, run: "baseline" } });
    }
    const picker = element("select", { "aria-label": "Comparison" },
      ...offered.map(({ title }) => element("option", "", capitalised(title))),
      element("option", { hidden: "hidden" }, "Your own choice"));
    const chosen = offered.findIndex((one) => keyOf(one) === keyOf(this.choice));
    picker.selectedIndex = chosen < 0 ? offered.length : chosen;
    picker.addEventListener("change", () => this.change(offered[picker.selectedIndex]));
    const focused = this.controls.querySelector(":focus")?.getAttribute("aria-label");
    setChildren(this.controls, picker,
      element("span", "joined", ...TREES.map(([key, name]) =>
        button(name, () => this.change({ by: key }), { "aria-pressed": String(key === by), "aria-label": name }))),
      baseline && button("Swap sides", () => this.change({ subject: baseline, baseline: subject })),
      this.source.takesAnyPart && this.partFields());
    /** @type {HTMLElement | null} */ (this.controls.querySelector(`[aria-label="${focused}"]`))?.focus();
  }

  partFields() {
    const { subject, baseline } = this.choice;
    /** @type {(label: string, value: string | undefined) => HTMLInputElement} */
    const field = (label, value) => element("input", { "aria-label": label, value: value ?? "", spellcheck: "false" });
    const fields = [field("Ranks", subject.ranks), field("Steps", subject.steps),
      field("Baseline's ranks", baseline?.ranks), field("Baseline's steps", baseline?.steps)];
    const apply = () => {
      const [ranks, steps, otherRanks, otherSteps] = fields.map(({ value }) => value.trim());
      /** @type {FlamePart} */
      const own = { ...subject, ranks: ranks || "all", steps: steps || "all" };
      const other = { ...baseline, ranks: otherRanks || own.ranks, steps: otherSteps || own.steps };
      this.change({ subject: own, baseline: otherRanks || otherSteps ? other : null });
    };
    fields.forEach((one) => one.addEventListener("keydown", (event) => event.key === "Enter" && apply()));
    return element("span", { class: "fields", title: "Lists such as 0-3,7; all; or for steps: steady, slow, warmup" },
      "Ranks", fields[0], "steps", fields[1], "against ranks", fields[2], "steps", fields[3], button("Show", apply));
  }

  /**
   * @param {Flame} own
   * @param {Flame | null} other
   */
  showFlames(own, other) {
    const { by = "gpu", subject, baseline } = this.choice;
    const [ownTree, otherTree] = [own[by], other?.[by] ?? undefined];
    if (!ownTree || (other && !otherTree)) {
      const why = `${ownTree ? "The baseline lacks this. " : ""}${ABSENT[by]}`;
      setChildren(this.result, element("p", "card empty", why));
      return;
    }
    const root = joinTrees(ownTree, otherTree);
    const graph = element("div", "");
    /** @param {Box} box */
    const zoom = (box) => {
      hideTip();
      setChildren(graph, flameGraph(box, !!other, zoom));
    };
    zoom(root);
    /** @type {(flame: Flame, part: FlamePart | null) => string} */
    const side = (flame, part) => `${extentOf(flame)}${part?.run ? ` of ${this.baselineName}` : ""}`;
    const remarks = [
      `Times are for one rank${own.steps > 0 ? " in one step" : ""}: the mean of ${side(own, subject)}` +
        `${other ? `, against that of ${side(other, baseline)}` : ""}.`,
      by === "gpu" && "Kernels that overlap each count in full, and communication includes its waiting.",
      by === "python" && own.steps > 0 && own.gpu &&
        "Steps end with their GPU work, so what a host does ahead of its GPU counts in the step before.",
      by === "python" && (own.omits_first_step || other?.omits_first_step) && "The run's first step is left out.",
      by === "python" && own.is_sampled && "Stacks are sampled, so small differences are chance.",
    ];
    setChildren(this.result,
      element("section", "card", accountTable(root, !!other, zoom),
        element("p", "note", remarks.filter(Boolean).join(" "))),
      element("section", "card", legend(LEGENDS[other ? "comparison" : by]), graph));
  }
}

/**
 * The lines or operators that take longest, or that differ most: first those that take longer here.
 * @param {Box} root
 * @param {boolean} isComparison
 * @param {(box: Box) => void} zoom
 */
function accountTable(root, isComparison, zoom) {
  const listed = accounts(root).map((sum) => ({ ...sum, extra: sum.ns - sum.baselineNs }))
    .sort((a, b) => Math.abs(b.extra) - Math.abs(a.extra)).slice(0, LISTED_ACCOUNTS)
    .filter(({ ns, baselineNs }) => Math.max(ns, baselineNs) > root.ns / 10_000).sort((a, b) => b.extra - a.extra);
  const titles = isComparison ? ["Time", "Baseline", "Difference"] : ["Time"];
  const lines = listed.map(({ name, box, ns, baselineNs, extra }) => {
    const values = [duration(ns), duration(baselineNs), difference(extra)].slice(0, titles.length);
    const line = element("tr", box.ns > 0 ? { class: "link", tabindex: "0" } : {},
      element("td", { title: name }, name), ...values.map((value) => element("td", "number", value)));
    line.addEventListener("click", () => box.ns > 0 && zoom(box));
    line.addEventListener("keydown", (event) => event.key === "Enter" && line.click());
    return line;
  });
  return element("div", "table", element("table", "",
    element("thead", "", element("tr", "", element("th", "", isComparison ? "Largest differences" : "Longest"),
      ...titles.map((title) => element("th", "number", title)))),
    element("tbody", "", ...lines)));
}
