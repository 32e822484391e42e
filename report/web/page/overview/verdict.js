// The top of the overview: the verdict, and what the page and dprof have not seen.

import { element, prose } from "../dom.js";
import { count, counted } from "../format.js";
import { rankList } from "../ranks.js";

/** @import {Context} from "./chart.js" */

/**
 * What a long run's page takes from its history, and not from its events.
 * @param {import("../types.js").Overview["history"]} history
 */
function historySentences(history) {
  if (history === null) {
    return [];
  }
  const { first_iteration: first, first_read_iteration: firstRead, unread_events: unread } = history;
  const earlier = firstRead > 0 ? `Iterations 0-${firstRead - 1} were` : "The earlier part was";
  return [
    (firstRead > 0 || unread === 0) &&
      `${earlier} analysed while the job ran; the tables and the matched operations are of the rest.`,
    first > 0 && `The steps and their budget are those from iteration ${first} on.`,
    unread > 0 && `The last ${count(unread)} events are not read while the job runs.`,
  ];
}

/** @param {Context} context */
export function filterNotice({ overview: { filter, history } }) {
  const { ranks_left_out: ranks, iterations } = filter;
  const sentences = [
    ranks.length > 0 && `\`--ranks\` leaves out ${rankList(ranks)}. Means, tables and the search are of the other ` +
      "ranks; their waits for those left out still count, and findings are about the whole job.",
    iterations !== null && `\`--iterations\` keeps only ${iterations || "none"}. Steps, collectives, waits and ` +
      "kernels are of those; the ranks' totals, the timeline and the search are of the whole run.",
    ...historySentences(history),
  ].filter(Boolean);
  return sentences.length > 0 &&
    element("p", "filter", element("strong", "", "Part of the run. "), ...prose(sentences.join(" ")));
}

/** @param {import("../types.js").Report} report */
function wording({ verdict, findings }) {
  if (verdict === "healthy") {
    return ["Healthy", "Nothing stands out: no rank, link or pattern costs a notable share of this run."];
  }
  if (verdict === "inconclusive") {
    return ["Inconclusive", "dprof did not see enough to say whether this job has a fault."];
  }
  return [counted(findings.length, "finding"), findings[0].message];
}

/** @param {Context} context */
export function verdictCard(context) {
  const report = context.overview.report;
  const [title, sentence] = wording(report);
  return element("section", { class: `card verdict ${report.verdict}`, "data-card": "verdict" },
    element("div", "verdict-line", element("h2", "", title), element("p", "", ...prose(sentence))),
    ...report.blind_spots.map(({ message }) => element("p", "verdict-line blind-spot",
      element("strong", "", "Not seen"), element("span", "", ...prose(message)))));
}
