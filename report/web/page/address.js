// The view as the fragment of the page's address, so that a link shares it:
// #view=timeline&from=0&to=5000000&rank=3. Times are nanoseconds from the run's start.

/** @import {FlameChoice} from "./flame/flame.js" */
/** @import {FlamePart, Place} from "./types.js" */

/** The start of a slice's name is enough to tell it from others with its times. */
const LONGEST_NAME = 40;

/**
 * A part is written as "0-3/steady", and with "/baseline" if it is of the other run.
 * @param {string | null} text
 * @returns {FlamePart | null}
 */
function readPart(text) {
  const [ranks, steps, run] = text?.split("/") ?? [];
  return ranks && steps ? { ranks, steps, run: run === "baseline" ? run : undefined } : null;
}

/** @param {FlamePart | null | undefined} part */
const partText = (part) => (part ? [part.ranks, part.steps, part.run].filter(Boolean).join("/") : undefined);

/** @returns {{view: string, metric: string, place: Place, flame?: FlameChoice}} */
export function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @param {string} name */
  const number = (name) => {
    const value = Number.parseFloat(fields.get(name) ?? "");
    return Number.isFinite(value) ? value : undefined;
  };
  /** @type {(first: string, last: string) => import("./types.js").Stretch | undefined} */
  const stretch = (first, last) => {
    const [from, to] = [number(first), number(last)];
    return from !== undefined && to !== undefined && from < to ? { start: from, end: to } : undefined;
  };
  const [group, start, end] = [number("group"), number("at"), number("ends")];
  const slice = group === undefined || start === undefined || end === undefined
    ? undefined : { group, start, end, track: fields.get("track") ?? "", name: fields.get("slice") ?? "" };
  const subject = readPart(fields.get("of"));
  const by = /** @type {const} */ (["gpu", "python"]).find((tree) => tree === fields.get("by"));
  return {
    view: ["timeline", "flame"].find((view) => view === fields.get("view")) ?? "overview",
    flame: subject ? { subject, baseline: readPart(fields.get("against")), by } : undefined,
    metric: fields.get("metric") ?? "",
    place: {
      view: stretch("from", "to"),
      range: stretch("mark", "until"),
      rank: number("rank"),
      slice,
      operation: number("operation"),
      finding: number("finding"),
      query: fields.get("find") ?? "",
      kernel: fields.get("kernel") ?? undefined,
      path: fields.has("path"),
    },
  };
}

/**
 * @param {ReturnType<readAddress>} address
 * @param {boolean} isStep Whether the Back button should return to the address before.
 */
export function writeAddress({ view, metric, place, flame }, isStep) {
  const fields = Object.entries({
    view,
    metric,
    of: partText(flame?.subject),
    against: partText(flame?.baseline),
    by: flame?.by,
    from: place.view && Math.round(place.view.start),
    to: place.view && Math.round(place.view.end),
    mark: place.range && Math.round(place.range.start),
    until: place.range && Math.round(place.range.end),
    rank: place.rank,
    group: place.slice?.group,
    track: place.slice?.track,
    slice: place.slice?.name.slice(0, LONGEST_NAME),
    at: place.slice?.start,
    ends: place.slice?.end,
    operation: place.operation,
    finding: place.finding,
    find: place.query,
    kernel: place.kernel,
    path: place.path ? 1 : undefined,
  }).flatMap(([name, value]) => (value === undefined || value === "" ? [] : [[name, `${value}`]]));
  const fragment = `#${new URLSearchParams(fields)}`;
  if (fragment !== location.hash) {
    history[isStep ? "pushState" : "replaceState"](null, "", fragment);
  }
}

/** Lets the Back button return to the present address, which is about to be rewritten. */
export function keepAddress() {
  history.pushState(null, "", location.hash);
}
