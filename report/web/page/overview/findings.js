// The findings, each with its gain and what to do about it, and the answers to --what-if.

import { button, element, prose } from "../dom.js";
import { duration, label, percent } from "../format.js";
import { rankCount, rankList } from "../ranks.js";
import { card } from "./chart.js";

/** @import {Context} from "./chart.js" */
/** @import {Finding, Gain, Overview, Place} from "../types.js" */

const KIND_NAMES = new Map([["exposed_comm", "Exposed communication"]]);
const STOPPING_KINDS = ["hang", "mismatch", "out_of_memory", "memory_growth"];

/**
 * Where the timeline shows a finding best.
 * @param {Overview} overview
 * @param {number} index
 * @returns {Place}
 */
export function findingPlace(overview, index) {
  const { ranks, example_start_ns: start, example_end_ns: end } = overview.report.findings[index];
  const range = start === null || end === null ? undefined : { start, end };
  return { range, rank: ranks.length >= rankCount(overview) ? undefined : ranks[0], finding: index };
}

/**
 * For a step, or for the whole of a run that has no steps. It gives the time that its share is of, which need not
 * be the steady step or the recording: slow steps may count, and a job's start-up does not.
 * @param {Gain} priced
 */
function gain(priced) {
  const [ns, pct, base] = priced.step_gain_ns === null
    ? [priced.gain_ns, priced.gain_pct, "the run"]
    : [priced.step_gain_ns, priced.step_gain_pct, "a step"];
  if (ns === null) {
    return element("div", "gain", element("small", "", "gain not known"));
  }
  const whole = pct ? ` ${ns < 0 ? "than" : "of"} ${duration((100 * ns) / pct)}` : "";
  const bar = element("i", "");
  bar.style.width = `${Math.max(0, Math.min(pct ?? 0, 100))}%`;
  return element("div", "gain", element("strong", "", percent(pct)), element("small", "", `of ${base}`),
    element("small", "", `${duration(Math.abs(ns))}${ns < 0 ? " more" : ""}${whole}`), element("span", "meter", bar));
}

/** @param {Finding["where"]} where */
function whereLine({ file, line, function: inFunction, module, operator }) {
  const parts = [
    file && `\`${file}${line === null ? "" : `:${line}`}\``,
    inFunction && `in \`${inFunction}\``,
    module && `module \`${module}\``,
    operator && `operator \`${operator}\``,
  ].filter(Boolean);
  return parts.length > 0 && element("p", "where", ...prose(parts.join(", ")));
}

/**
 * @param {Finding} finding
 * @param {number} index
 * @param {Context} context
 */
function compareButton({ cause }, index, { overview, compare }) {
  const comparison = overview.comparisons.find(({ finding }) => finding === index);
  const node = comparison &&
    button("Compare the code", () => compare({ ...comparison, by: cause === "gpu" ? "gpu" : undefined }));
  node?.addEventListener("click", (event) => event.stopPropagation());
  return node;
}

/**
 * @param {Finding} finding
 * @param {number} index
 * @param {Context} context
 */
function findingItem(finding, index, context) {
  const { overview, visit, isPrinting } = context;
  const { kind, ranks, cause, iteration_list: iterations } = finding;
  const stops = STOPPING_KINDS.includes(kind);
  const everyone = ranks.length > 1 && ranks.length >= rankCount(overview);
  const tags = [
    ranks.length > 0 && (everyone ? "all ranks" : rankList(ranks)),
    cause,
    finding.reason?.replaceAll("_", " "),
    iterations && `${/[-,]/.test(iterations) ? "iterations" : "iteration"} ${iterations}`,
  ];
  const evidence = finding.evidence.length > 0 && element("details", index === 0 || isPrinting ? { open: "open" } : {},
    element("summary", "", "Evidence"),
    element("ul", "", ...finding.evidence.map((text) => element("li", "", ...prose(text)))));
  const item = element("article", stops ? "finding stopping" : "finding",
    stops ? element("div", "gain", element("strong", "", "!")) : gain(finding),
    element("div", "",
      element("h3", "", KIND_NAMES.get(kind) ?? label(kind), ...tags.map((tag) => tag && element("span", "tag", tag))),
      element("p", "message", ...prose(finding.message)),
      whereLine(finding.where),
      element("p", "advice", ...prose(finding.advice)),
      evidence),
    element("div", "ways", element("button", { type: "button" }, "Show in timeline"),
      compareButton(finding, index, context)));
  item.addEventListener("click", (event) => {
    const isReading = event.target instanceof Element && event.target.closest("details");
    if (!isReading && (event.target instanceof HTMLButtonElement || getSelection()?.type !== "Range")) {
      visit(findingPlace(overview, index));
    }
  });
  return item;
}

/** @param {Context} context */
export function findingsCard(context) {
  const { findings, what_ifs: answers } = context.overview.report;
  const remark = findings.length > 1 && "Their gains do not add up";
  return findings.length + answers.length > 0 && card("findings", "Findings", element("span", "aside", remark),
    ...findings.map((finding, index) => findingItem(finding, index, context)),
    ...answers.map((answer) => element("article", "finding answer", gain(answer),
      element("div", "", element("h3", "", "What if"), element("p", "message", answer.question)))));
}
