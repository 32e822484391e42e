// Quantities as the text report writes them. What was not measured is a dash, never 0.

/** @typedef {number | null | undefined} Measured */

const UNMEASURED = "–";

/**
 * Three figures, in the largest unit that leaves one before the point.
 * @param {Measured} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  if (value === null || value === undefined) {
    return UNMEASURED;
  }
  let size = Math.abs(value);
  let unit = 0;
  for (; size >= step - 0.5 && unit + 1 < units.length; unit++) {
    size /= step;
  }
  const whole = size >= 99.95 || (unit === 0 && Number.isInteger(size));
  const digits = whole ? 0 : size >= 9.995 ? 1 : 2;
  return `${value < 0 ? "−" : ""}${size.toFixed(digits)} ${units[unit]}`.trim();
}

/** @param {Measured} ns */
export const duration = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);

/** @param {number} ns */
export const difference = (ns) => `${ns > 0 ? "+" : ""}${duration(ns)}`;

/** @param {Measured} size */
export const bytes = (size) => scaled(size, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** @param {Measured} bytesPerSecond */
export const rate = (bytesPerSecond) =>
  scaled(bytesPerSecond, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);

/** @param {Measured} gbps */
export const bandwidth = (gbps) => rate(typeof gbps === "number" ? gbps * 1e9 : null);

/** @param {Measured} pct */
export const percent = (pct) => (typeof pct === "number" ? `${pct.toFixed(1)}%` : UNMEASURED);

/** @param {Measured} number */
export const count = (number) =>
  typeof number === "number" ? number.toLocaleString("en-US", { maximumFractionDigits: 2 }) : UNMEASURED;

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * An axis label: without the zeros that say nothing.
 * @param {string} text
 */
export const brief = (text) => text.replace(/\.0+(?= |%|$)|(?<=\.\d*[1-9])0+(?= |%|$)/, "");

/**
 * A moment, with enough digits to tell it from one `step` away.
 * @param {number} ns
 * @param {number} step
 * @param {number} largest The unit suits this, so that an axis has one unit.
 */
export function moment(ns, step, largest = ns) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(largest, 1)) / 3));
  const digits = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(step, 1))));
  return `${(ns / 1000 ** power).toFixed(digits)} ${["ns", "µs", "ms", "s"][power]}`;
}

/**
 * Ascending numbers as "0-3,7".
 * @param {number[]} numbers
 * @param {number} mostRuns
 */
export function numberList(numbers, mostRuns = Infinity) {
  /** @type {number[][]} */
  const runs = [];
  for (const number of numbers) {
    const last = runs.at(-1);
    if (last && last[1] === number - 1) {
      last[1] = number;
    } else {
      runs.push([number, number]);
    }
  }
  const shown = runs.slice(0, mostRuns).map(([a, b]) => (a === b ? `${a}` : `${a}-${b}`));
  return shown.join(",") + (runs.length > mostRuns ? "…" : "");
}

/** @param {string} words */
export const capitalised = (words) => words.charAt(0).toUpperCase() + words.slice(1);

/**
 * "exposed_comm" as "Exposed comm".
 * @param {string} key
 */
export function label(key) {
  const words = key.replace(/_(ns|gbps|pct)$/, "").replaceAll("_", " ")
    .replace(/\b(gpu|cpu|mpi|nccl)\b/g, (letters) => letters.toUpperCase());
  return capitalised(words);
}

/**
 * A value whose key ends in its unit.
 * @param {string} key
 * @param {unknown} value
 */
export function byKey(key, value) {
  if (typeof value !== "number") {
    return value === null || value === undefined || value === "" ? UNMEASURED : String(value);
  }
  if (key.endsWith("_ns")) {
    return duration(value);
  }
  if (key.endsWith("bytes")) {
    return bytes(value);
  }
  if (key.endsWith("bytes_per_s")) {
    return rate(value);
  }
  if (key.endsWith("_gbps")) {
    return bandwidth(value);
  }
  if (key === "rank" || key.endsWith("_rank")) {
    return String(value);
  }
  return key.endsWith("_pct") ? percent(value) : count(value);
}

/**
 * @param {number} value
 * @param {string} unit As `trace/metrics.h` spells it.
 * @param {{bit: number, name: string}[]} bitNames
 */
export function reading(value, unit, bitNames) {
  if (unit === "bits") {
    return bitNames.filter(({ bit }) => value & bit).map(({ name }) => name).join(", ") || "not throttled";
  }
  if (unit === "flag") {
    return value ? "up" : "down";
  }
  if (unit === "bytes/s" || unit === "bytes") {
    return unit === "bytes" ? bytes(value) : rate(value);
  }
  return unit === "mW" ? `${count(Math.round(value / 1000))} W` : `${count(value)} ${unit}`;
}
