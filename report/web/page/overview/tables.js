// The cards that are tables, and the one that says how far the figures can be trusted.

import { element, factList } from "../dom.js";
import { bytes, count, numberList, percent } from "../format.js";
import { rankList } from "../ranks.js";
import { card, note, nothing } from "./chart.js";
import { table } from "./table.js";

/** @import {Context} from "./chart.js" */

/**
 * @param {Context} context
 * @param {string} title
 * @param {string} whyEmpty "" leaves the card out when it has no rows.
 * @param {import("./table.js").TableForm} form
 */
function tableCard(context, title, whyEmpty, form) {
  if (form.rows.length === 0) {
    return whyEmpty !== "" && card(form.id, title, null, nothing(whyEmpty));
  }
  return card(form.id, title, null, table(context, form));
}

/** @param {Context} context */
export function collectivesCard(context) {
  const { operations, groups } = context.overview.report;
  const roles = new Map(groups.map(({ communicator, role, role_is_inferred: isInferred }) =>
    [communicator, role && `${role}${isInferred ? " (inferred)" : ""}`]));
  const made = tableCard(context, "Collectives", "No collective was matched.", {
    id: "operations",
    rows: operations.map((operation) => ({
      ...operation,
      role: roles.get(operation.communicator ?? ""),
      ...(operation.least_bytes !== operation.most_bytes && {
        bytes: operation.most_bytes,
        bytes_text: `${bytes(operation.least_bytes)} to ${bytes(operation.most_bytes)}`,
      }),
    })),
    bar: "total_ns",
    columns: {
      function: "Function", communicator: "Communicator", role: "Role", communicator_size: "Ranks", bytes: "Size",
      count: "Count", total_ns: "Total", wait_ns: "Waiting", median_transfer_ns: "Median transfer",
      bus_bandwidth_gbps: "Bus bandwidth",
    },
  });
  if (made && operations.length > 0) {
    made.append(note("Total is the time of the group's average member, and Waiting is a part of it."));
  }
  return made;
}

/** @param {Context} context */
export const kernelsCard = (context) => tableCard(context, "Kernels", "No kernel was recorded.", {
  id: "kernels",
  rows: context.overview.kernels,
  bar: "total_ns",
  placeOf: (row) => ({ query: `${row.name}`, kernel: `${row.id}` }),
  columns: {
    name: "Kernel", total_ns: "Total", count: "Count", median_ns: "Median", max_ns: "Longest",
    registers: "Registers", occupancy_pct: "Occupancy", occupancy_limit: "Limited by",
  },
});

/** @param {Context} context */
export const copiesCard = (context) => tableCard(context, "Copies", "No copy or memset was recorded.", {
  id: "copies",
  rows: context.overview.copies,
  bar: "total_ns",
  columns: {
    name: "Direction", source: "From", destination: "To", total_ns: "Total", count: "Count", bytes: "Size",
    bandwidth_gbps: "Bandwidth", peak_pct: "Of the link's peak",
  },
});

/** @param {Context} context */
export const ranksCard = (context) => tableCard(context, "Ranks, over the whole run", "", {
  id: "ranks",
  rows: context.overview.report.ranks.map((row) => ({ ...row, ...row.totals, name: `Rank ${row.rank}` })),
  placeOf: (row) => ({ rank: Number(row.rank) }),
  columns: {
    name: "Rank", host: "Host", device: "GPU", compute_ns: "Compute", exposed_comm_ns: "Exposed communication",
    idle_ns: "Idle", transfer_ns: "Transfer", wait_ns: "Waiting", overlap_pct: "Overlap",
  },
});

/** @param {Context} context */
export const hardwareCards = (context) => [
  tableCard(context, "Links", "", {
    id: "links",
    rows: context.overview.report.links,
    bar: "tx_bytes",
    columns: {
      host: "Host", port: "Port", kind: "Kind", measured_at: "Measured at", tx_bytes: "Sent", rx_bytes: "Received",
      peak_bytes_per_s: "Peak", peak_line_rate_pct: "Of line rate", errors: "Errors", congestion_events: "Congestion",
    },
  }),
  tableCard(context, "GPUs", "", {
    id: "gpus",
    rows: context.overview.report.gpus.map((gpu) => ({
      ...gpu,
      sm_clock_mhz: gpu.sm_clock_mhz && Math.round(Number(gpu.sm_clock_mhz)),
      reasons: gpu.throttle_reasons.join(", "),
    })),
    columns: {
      host: "Host", port: "GPU", busy_pct: "Busy", sm_active_pct: "SMs active", tensor_active_pct: "Tensor cores",
      sm_clock_mhz: "SM clock, MHz", peak_memory_bytes: "Peak memory", throttled_pct: "Throttled", reasons: "By",
    },
  }),
  tableCard(context, "NCCL's network transfers", "", {
    id: "traffic",
    rows: context.overview.report.traffic,
    bar: "peer_wait_ns",
    columns: {
      sender: "Sender", receiver: "Receiver", transfers: "Transfers", bytes: "Size", bandwidth_gbps: "Bandwidth",
      peer_wait_ns: "Waiting for the peer",
    },
  }),
];

/** @param {Context} context */
export function clocksCard(context) {
  const rows = context.overview.report.clocks.map((clock) => ({ ...clock, ranks: numberList(clock.ranks, 3) }));
  const columns = {
    host: "Host", ranks: "Ranks", method: "Aligned by", offset_ns: "Offset", bound_ns: "Error bound",
    drift_ppm: "Drift, ppm",
  };
  return card("clocks", "Clocks", null, table(context, { id: "clocks", rows, columns }),
    note("A wait shorter than the bounds of the two clocks together blames nobody."));
}

/** @param {import("../types.js").Overview} overview */
export function caveatsAbout({ report, counters }) {
  const { lost_events: lost, missing_ranks: missing, warnings } = report.quality;
  const untraced = report.ranks.filter((row) => row.gpu_not_collected);
  return [
    ...(lost > 0 ? [`${count(lost)} events were lost.`] : []),
    ...(missing.length > 0 ? [`There is no trace of ${rankList(missing)}.`] : []),
    ...untraced.slice(0, 1).map(({ gpu_not_collected: why }) =>
      `The GPU was not traced on ${rankList(untraced.map(({ rank }) => rank))}: ${why}`),
    ...warnings,
    ...counters.filter(({ warns }) => warns)
      .map((counter) => `${count(counter.count)} ${counter.meaning}${counter.remedy && `; ${counter.remedy}`}.`),
  ];
}

/** @param {Context} context */
export function qualityCard({ overview }) {
  const { quality, collectives, iteration_source: source, ranks, steady } = overview.report;
  const unfinished = [...new Set(ranks.filter(({ complete }) => !complete).map(({ rank }) => rank))];
  const paths = steady ? "steady steps' critical paths" : "critical path";
  const remarks = [
    ...overview.counters.filter(({ warns }) => !warns).map((counter) => `${count(counter.count)} ${counter.meaning}.`),
    ...quality.unavailable.map(({ source: name, reason }) => `Not collected, ${name}: ${reason}`),
  ];
  return card("quality", "Data quality", null,
    factList([
      ["Events", `${count(quality.events)} stored, ${count(quality.lost_events)} lost`],
      ["Collectives", Object.entries(collectives).map(([how, number]) => `${count(number)} ${how}`).join(", ")],
      ["Iterations from", source],
      ["Unexplained", quality.unexplained_pct === null
        ? null : `${percent(quality.unexplained_pct)} of the ${paths}`],
      ["Ranks not seen to end", numberList(unfinished, 8) || null],
    ]),
    element("ul", "remarks",
      ...caveatsAbout(overview).map((text) => element("li", "caveat", text)),
      ...remarks.map((text) => element("li", "", text))));
}
