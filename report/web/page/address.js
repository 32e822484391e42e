// The view as the fragment of the page's address, so that a link shares it:
// #view=timeline&from=0&to=5000000&rank=3. Times are nanoseconds from the run's start.

/** @import {Place} from "./types.js" */

/** @returns {{view: string, metric: string, place: Place}} */
export function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @param {string} name */
  const number = (name) => {
    const value = Number.parseFloat(fields.get(name) ?? "");
    return Number.isFinite(value) ? value : undefined;
  };
  /** @type {(first: string, last: string) => import("./types.js").Stretch | undefined} */
  const stretch = (first, last) => {
    const [start, end] = [number(first), number(last)];
    return start !== undefined && end !== undefined && start < end ? { start, end } : undefined;
  };
  return {
    view: fields.get("view") === "timeline" ? "timeline" : "overview",
    metric: fields.get("metric") ?? "",
    place: {
      view: stretch("from", "to"),
      range: stretch("mark", "until"),
      rank: number("rank"),
      operation: number("operation"),
      finding: number("finding"),
      query: fields.get("find") ?? "",
      path: fields.has("path"),
    },
  };
}

/**
 * @param {ReturnType<readAddress>} address
 * @param {boolean} isStep Whether the Back button should return to the address before.
 */
export function writeAddress({ view, metric, place }, isStep) {
  const fields = Object.entries({
    view,
    metric,
    from: place.view && Math.round(place.view.start),
    to: place.view && Math.round(place.view.end),
    mark: place.range && Math.round(place.range.start),
    until: place.range && Math.round(place.range.end),
    rank: place.rank,
    operation: place.operation,
    finding: place.finding,
    find: place.query,
    path: place.path ? 1 : undefined,
  }).flatMap(([name, value]) => (value === undefined || value === "" ? [] : [[name, `${value}`]]));
  const fragment = `#${new URLSearchParams(fields)}`;
  if (fragment !== location.hash) {
    history[isStep ? "pushState" : "replaceState"](null, "", fragment);
  }
}
