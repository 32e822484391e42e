// GPU memory: each rank's peak, and how a rank's memory moves over the run.

import { box, clamp, write } from "../canvas.js";
import { element, legend, prose } from "../dom.js";
import { bytes, count, counted } from "../format.js";
import { rankList } from "../ranks.js";
import { card, columnAxis, columnBar, note, part, valueAxis } from "./chart.js";

/** @import {Context, Frame} from "./chart.js" */
/** @import {DeviceMemory, Memory, MemoryPlace} from "../types.js" */

const HEIGHT = 200;
const LEFT = 68;
/** A capacity further above the memory in use is left off the scale, which it would flatten. */
const MOST_CAPACITY_RATIO = 3;
const PHASES = new Map([
  ["forward", "the forward pass"], ["backward", "the backward pass"], ["optimizer", "the optimizer"],
  ["other", "code outside the passes and the optimizer"],
]);

/** @param {number} width */
const frameIn = (width) => ({ left: LEFT, top: 14, width: width - LEFT, height: HEIGHT - 38 });

/**
 * Draws the axis, and the capacity if it is near. Returns where a number of bytes is.
 * @param {import("../canvas.js").Pen} pen
 * @param {Frame} frame
 * @param {number} most
 * @param {number | null} capacity
 */
function byteAxis(pen, frame, most, capacity) {
  const limit = capacity !== null && capacity <= MOST_CAPACITY_RATIO * most ? capacity : 0;
  const unit = 1024 ** Math.floor(Math.log2(Math.max(most, limit, 1)) / 10);
  const [, unitName] = bytes(unit).split(" ");
  const top = unit * valueAxis(pen, frame, Math.max(most, limit) / unit, (value) => `${count(value)} ${unitName}`);
  /** @param {number} size */
  const yOf = (size) => Math.round(frame.top + frame.height * (1 - size / top));
  if (limit > 0) {
    box(pen, "ink", frame.left, yOf(limit), frame.width, 1);
    write(pen, `Capacity, ${bytes(limit)}`, frame.left + 4, yOf(limit) - 7, { ink: "ink" });
  }
  return yOf;
}

/**
 * @param {Memory} memory
 * @param {{rank: number, device: number}} one
 */
function deviceName({ ranks }, { rank, device }) {
  return ranks.filter((other) => other.rank === rank).length > 1 ? `Rank ${rank}, GPU ${device}` : `Rank ${rank}`;
}

/** @param {MemoryPlace} place */
function placeWords({ phase, module, operator, is_inferred: isInferred }) {
  const code = [module, operator].filter(Boolean).map((name) => `\`${name}\``).join(", ");
  return [phase && `in ${PHASES.get(phase) ?? phase}`, code && `${isInferred ? "probably " : ""}in ${code}`]
    .filter(Boolean).join(", ");
}

/** @param {Memory} memory */
function sentences(memory) {
  const { ranks, uneven_ranks: uneven, median_peak_bytes: median, errors } = memory;
  const fullest = ranks.reduce((a, b) => (b.peak_bytes > a.peak_bytes ? b : a));
  const place = placeWords(fullest.peak_at);
  const caught = errors.filter(({ outcome }) => outcome === "caught");
  const lines = new Set(caught.flatMap(({ file, line }) => (file ? [`\`${file.split("/").pop()}:${line}\``] : [])));
  return [
    `${deviceName(memory, fullest)} peaks at ${bytes(fullest.peak_bytes)}` +
      `${fullest.capacity_bytes === null ? "" : ` of ${bytes(fullest.capacity_bytes)}`}${place && `, ${place}`}.`,
    uneven.length > 0 && `Well above the median of ${bytes(median)}: ${rankList(uneven)}.`,
    caught.length > 0 &&
      `The job caught ${counted(caught.reduce((sum, one) => sum + one.count, 0), "out-of-memory error")}` +
      `${lines.size > 0 ? ` from ${[...lines].slice(0, 3).join(", ")}` : ""}.`,
  ].filter(Boolean).join(" ");
}

/**
 * @param {DeviceMemory} device
 * @returns {import("../dom.js").Fact[]}
 */
const deviceFacts = (device) => [
  ["Peak", bytes(device.peak_bytes)],
  ["Reached", placeWords(device.peak_at).replaceAll("`", "") || null],
  ["Iteration", device.peak_at.iteration === null ? null : `${device.peak_at.iteration}`],
  ["Reserved", bytes(device.reserved_bytes)],
  ["Capacity", bytes(device.capacity_bytes)],
  ["Grows by", device.growth && `${bytes(device.growth.bytes_per_step)} a step`],
];

/** @param {Context} context */
export function memoryCard({ overview, chart }) {
  const memory = overview.report.memory;
  if (memory === null) {
    return null;
  }
  const title = "GPU memory by rank";
  const devices = memory.ranks;
  const stopped = memory.errors.filter(({ outcome }) => outcome !== "caught").map(({ rank }) => rank);
  const marked = new Set([...memory.uneven_ranks, ...stopped]);
  const capacities = devices.flatMap(({ capacity_bytes: size }) => (size === null ? [] : [size]));
  const drawn = chart(HEIGHT, title, (pen, width) => {
    const frame = frameIn(width);
    const yOf = byteAxis(pen, frame, Math.max(...devices.map((one) => Math.max(one.reserved_bytes, one.peak_bytes))),
      capacities.length > 0 ? Math.min(...capacities) : null);
    /** @type {(i: number, ink: string, size: number) => void} */
    const bar = (i, ink, size) => {
      const [x, thickness] = columnBar(frame, devices.length, i);
      box(pen, ink, x, yOf(size), thickness, yOf(0) - yOf(size));
    };
    // Where ranks share a pixel, the marked ones are drawn last.
    devices.forEach((device, i) => bar(i, "idle-solid", device.reserved_bytes));
    devices.forEach((device, i) => bar(i, "compute", device.peak_bytes));
    devices.forEach((device, i) => marked.has(device.rank) && bar(i, "alert", device.peak_bytes));
    columnAxis(pen, frame, devices.map(({ rank }) => rank), "Rank");
    return (x) => {
      const device = devices[Math.floor(((x - frame.left) / frame.width) * devices.length)];
      return device &&
        { tip: { title: deviceName(memory, device), facts: deviceFacts(device) }, place: { rank: device.rank } };
    };
  });
  /** @type {[string, string][]} */
  const key = [["compute", "Peak allocated"], ["idle-solid", "Reserved"], ["alert", "Uneven, or ran out"]];
  return card("memory", title, null, element("p", "", ...prose(sentences(memory))), drawn.node,
    legend(key.slice(0, marked.size > 0 ? 3 : 2)),
    "memory" in overview.omitted && note(`${count(overview.omitted.memory)} lower peaks are left out of this page.`));
}

/** @param {Context} context */
export function memoryCourseCard({ overview, chart, choices, choose }) {
  const { memory_courses: courses, report: { memory } } = overview;
  if (memory === null || courses.length === 0) {
    return null;
  }
  const title = "GPU memory over the run";
  const chosen = clamp(Math.floor(Number(choices.get("course"))) || 0, 0, courses.length - 1);
  const { bins, capacity_bytes: capacity } = courses[chosen];
  const name = deviceName(memory, courses[chosen]);
  const picker = element("select", { "aria-label": "Rank" }, ...courses.map((course, i) =>
    element("option", i === chosen ? { value: `${i}`, selected: "selected" } : { value: `${i}` },
      deviceName(memory, course))));
  picker.addEventListener("change", () => choose("course", picker.value));
  const drawn = chart(HEIGHT, title, (pen, width) => {
    const frame = frameIn(width);
    const yOf = byteAxis(pen, frame, Math.max(...bins.flatMap(([, ...sizes]) => sizes)), capacity);
    for (const [i, [, floor, peak, reserved]] of bins.entries()) {
      const [x, room] = part(frame.left, frame.width, bins.length, i);
      box(pen, "idle-solid", x, yOf(reserved), room, yOf(0) - yOf(reserved));
      box(pen, "compute", x, yOf(peak), room, yOf(0) - yOf(peak));
      box(pen, "memory", x, yOf(floor), room, yOf(0) - yOf(floor));
    }
    columnAxis(pen, frame, bins.map(([first]) => first), "Iteration");
    return (x) => {
      const i = Math.floor(((x - frame.left) / frame.width) * bins.length);
      if (!(i in bins)) {
        return undefined;
      }
      const [first, floor, peak, reserved] = bins[i];
      const isOne = bins.length < 2 || bins[1][0] - bins[0][0] === 1;
      return {
        tip: {
          title: `${name}, ${isOne ? "iteration" : "from iteration"} ${first}`,
          facts: [["Kept between steps", bytes(floor)], ["Peak", bytes(peak)], ["Reserved", bytes(reserved)]],
        },
      };
    };
  });
  return card("course", title, courses.length > 1 ? picker : element("span", "aside", name), drawn.node,
    legend([["memory", "Kept between steps"], ["compute", "Peak allocated"], ["idle-solid", "Reserved"]]),
    courses.length < memory.ranks.length &&
      note("The list has the ranks that grow, and then those with the highest peaks."));
}
