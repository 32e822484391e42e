// The overview: the answer first, then the figures behind it. It only formats the analysis.

import { button, element, setChildren } from "../dom.js";
import { allToAllCard } from "./all_to_all.js";
import { bandwidthCard } from "./bandwidth.js";
import { breakdownCard } from "./breakdown.js";
import { budgetCard } from "./budget.js";
import { Chart } from "./chart.js";
import { classesCard } from "./classes.js";
import { countersCard } from "./counters.js";
import { findingsCard } from "./findings.js";
import { heatCard } from "./heat_map.js";
import { historyCard } from "./history.js";
import { layoutCard } from "./layout.js";
import { memoryCard, memoryCourseCard } from "./memory.js";
import { rooflineCard } from "./roofline.js";
import { scheduleCard } from "./schedule.js";
import {
  clocksCard, collectivesCard, copiesCard, caveatsAbout, hardwareCards, kernelsCard, qualityCard, ranksCard,
} from "./tables.js";
import { filterNotice, verdictCard } from "./verdict.js";
import { waitsCard } from "./waits.js";

/** @import {Overview, Place} from "../types.js" */

/** @param {...import("../dom.js").Child} cards */
const pair = (...cards) => cards.some(Boolean) && element("div", "pair", ...cards);

export class OverviewPage {
  cards = element("div", "cards");
  node = element("main", { class: "overview", tabindex: "-1" }, this.cards);
  /** @type {Map<string, string>} */
  choices = new Map();
  /** @type {Chart[]} */
  charts = [];
  tables = new Map();
  isPrinting = false;
  /** @type {Overview | undefined} */
  overview;

  /**
   * @param {(place: Place) => void} visit
   * @param {import("./chart.js").Context["compare"]} compare
   * @param {() => void} onChoice
   */
  constructor(visit, compare, onChoice) {
    this.compare = compare;
    this.visit = visit;
    this.onChoice = onChoice;
    new ResizeObserver(() => this.redraw()).observe(this.node);
  }

  /** @param {Overview} overview */
  show(overview) {
    this.overview = overview;
    this.charts = [];
    /** @type {import("./chart.js").Context} */
    const context = {
      overview,
      isPrinting: this.isPrinting,
      visit: this.visit,
      compare: this.compare,
      tables: this.tables,
      choices: this.choices,
      choose: (card, choice) => this.choose(card, choice, overview),
      chart: (height, label, drawing) => {
        this.charts.push(new Chart(height, label, drawing, this.visit));
        return this.charts[this.charts.length - 1];
      },
    };
    const quality = qualityCard(context);
    const gpuCards = [kernelsCard(context), copiesCard(context)];
    const [caveat, ...otherCaveats] = caveatsAbout(overview);
    const more = otherCaveats.length > 0 ? `${otherCaveats.length} more` : "Data quality";
    setChildren(this.cards,
      filterNotice(context),
      verdictCard(context),
      caveat && element("p", "caution", element("span", "", caveat),
        button(more, () => quality.scrollIntoView(), { class: "quiet" })),
      budgetCard(context),
      findingsCard(context),
      historyCard(context),
      pair(layoutCard(context), classesCard(context)),
      scheduleCard(context),
      heatCard(context),
      pair(breakdownCard(context), waitsCard(context)),
      pair(memoryCard(context), memoryCourseCard(context)),
      collectivesCard(context),
      pair(bandwidthCard(context), allToAllCard(context)),
      rooflineCard(context),
      ...(overview.kernels.length > 0 ? gpuCards : [pair(...gpuCards)]),
      countersCard(context),
      ranksCard(context),
      ...hardwareCards(context),
      pair(clocksCard(context), quality));
    this.redraw();
  }

  /**
   * @param {string} card
   * @param {string} choice
   * @param {Overview} overview
   */
  choose(card, choice, overview) {
    this.choices.set(card, choice);
    this.show(overview);
    const control = this.node.querySelector(`[data-card=${card}] :is([aria-pressed=true], select)`);
    /** @type {HTMLElement | null} */ (control)?.focus();
    this.onChoice();
  }

  /** @param {boolean} isPrinting */
  setPrinting(isPrinting) {
    this.isPrinting = isPrinting;
    this.node.classList.toggle("printing", isPrinting);
    if (this.overview) {
      this.show(this.overview);
    }
  }

  redraw() {
    for (const chart of this.charts) {
      chart.draw();
    }
  }
}
