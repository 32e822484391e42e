// A table that sorts by any column and shows its first lines until asked for more.

import { button, element, setChildren } from "../dom.js";
import { byKey, count } from "../format.js";

/** @import {TableRow} from "../types.js" */
/** @typedef {{key: string, descending: boolean, lines: number}} TableState */

/**
 * @typedef {object} TableForm
 * @property {string} id
 * @property {Record<string, string>} columns Titles by key. Those that no row fills are left out.
 * @property {TableRow[]} rows A row's KEY_text is shown in place of its KEY, and KEY_in_full on hovering.
 * @property {string} [bar] The column that gets a bar behind its numbers.
 * @property {(row: TableRow) => import("../types.js").Place} [placeOf]
 */

const FIRST_LINES = 8;
const MORE_LINES = 100;
const TEXT_ORDER = new Intl.Collator("en", { numeric: true });

/**
 * What was not measured comes last either way.
 * @param {TableRow[]} rows
 * @param {TableState} state
 */
function sorted(rows, { key, descending }) {
  return [...rows].sort((first, second) => {
    const [a, b] = [first[key] ?? null, second[key] ?? null];
    if (a === null || b === null) {
      return Number(a === null) - Number(b === null);
    }
    const order = typeof a === "number" && typeof b === "number" ? a - b : TEXT_ORDER.compare(`${a}`, `${b}`);
    return descending ? -order : order;
  });
}

/**
 * @param {import("./chart.js").Context} context
 * @param {TableForm} form
 */
export function table({ tables, visit, overview, isPrinting }, { id, columns, rows, bar, placeOf }) {
  const usualLines = rows.length <= 2 * FIRST_LINES ? 2 * FIRST_LINES : FIRST_LINES;
  const state = tables.get(id) ?? { key: bar ?? "", descending: true, lines: usualLines };
  tables.set(id, state);
  const keys = Object.keys(columns).filter((key) => rows.some((row) => (row[key] ?? "") !== ""));
  const numeric = new Set(keys.filter((key) => rows.some((row) => typeof row[key] === "number")));
  const longestBar = rows.reduce((most, row) => Math.max(most, Number(row[bar ?? ""] ?? 0)), 0);
  const node = element("div", "table");

  /** @param {Partial<TableState>} change */
  const update = (change) => {
    Object.assign(state, change);
    render();
  };
  /** @param {string} key */
  const heading = (key) => element("th", {
    class: numeric.has(key) ? "number" : "",
    "aria-sort": key !== state.key ? "none" : state.descending ? "descending" : "ascending",
  }, button(columns[key], () => {
    update({ key, descending: key === state.key ? !state.descending : numeric.has(key) });
    node.querySelectorAll("button")[keys.indexOf(key)].focus();
  }));
  /** @type {(row: TableRow, key: string) => HTMLElement} */
  const cell = (row, key) => {
    const text = byKey(key, row[`${key}_text`] ?? row[key]);
    const made = element("td", numeric.has(key) ? "number" : { title: `${row[`${key}_in_full`] ?? text}` }, text,
      key === "name" && !!row.variant && element("span", "variant", ` ${row.variant}`));
    if (key === bar) {
      made.style.setProperty("--bar", `${(100 * Number(row[key] ?? 0)) / (longestBar || 1)}%`);
    }
    return made;
  };
  /** @param {TableRow} row */
  const line = (row) => {
    const made = element("tr", placeOf ? { class: "link", tabindex: "0" } : {}, ...keys.map((key) => cell(row, key)));
    made.addEventListener("click", () => placeOf && visit(placeOf(row)));
    made.addEventListener("keydown", (event) => event.key === "Enter" && made.click());
    return made;
  };
  function render() {
    const lines = isPrinting ? rows.length : state.lines;
    const hidden = rows.length - lines;
    setChildren(node,
      element("table", "",
        element("thead", "", element("tr", "", ...keys.map(heading))),
        element("tbody", "", ...sorted(rows, state).slice(0, lines).map(line))),
      hidden > 0 && button(`Show more (${count(hidden)} left)`,
        () => update({ lines: state.lines + MORE_LINES }), { class: "quiet" }),
      id in overview.omitted &&
        element("p", "note", `${count(overview.omitted[id])} lesser lines are left out of this page.`));
  }
  render();
  return node;
}
