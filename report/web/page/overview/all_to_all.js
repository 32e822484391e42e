// The bytes between each pair of ranks in a group's uneven all-to-alls.

import { clamp, roundStep, write } from "../canvas.js";
import { element } from "../dom.js";
import { bytes, counted } from "../format.js";
import { card, columnAxis, heatCell, note, part } from "./chart.js";

/** @import {Matrix} from "../types.js" */

const LEFT = 84;
const TOP = 18;
const BOTTOM = 26;
const LABEL_HEIGHT = 13;

/**
 * @param {Matrix} matrix
 * @param {number} height
 * @returns {import("./chart.js").Drawing}
 */
function matrixDrawing({ ranks, bytes: cells }, height) {
  const most = cells.flat().reduce((/** @type {number} */ a, b) => Math.max(a, b ?? 0), 1);
  return (pen, width) => {
    const frame = { left: LEFT, top: TOP, width: width - LEFT, height: height - TOP - BOTTOM };
    const labelled = Math.max(1, roundStep((LABEL_HEIGHT * ranks.length) / frame.height));
    write(pen, "From", LEFT - 8, 7, { align: "right" });
    write(pen, `From 0 to ${bytes(most)}`, width, 7, { align: "right" });
    for (const [sender, line] of cells.entries()) {
      const down = part(TOP, frame.height, ranks.length, sender);
      for (const [receiver, size] of line.entries()) {
        if (size !== null) {
          heatCell(pen, size / most, part(LEFT, frame.width, ranks.length, receiver), down, () => bytes(size));
        }
      }
      if (sender % labelled === 0) {
        write(pen, `Rank ${ranks[sender]}`, LEFT - 8, down[0] + down[1] / 2, { align: "right", ink: "ink" });
      }
    }
    columnAxis(pen, frame, ranks, "To rank");
    return (x, y) => {
      const sender = Math.floor(((y - TOP) / frame.height) * ranks.length);
      const receiver = Math.floor(((x - LEFT) / frame.width) * ranks.length);
      return sender in ranks && receiver in ranks ? {
        tip: {
          title: `Rank ${ranks[sender]} to rank ${ranks[receiver]}`,
          facts: [["Sent", bytes(cells[sender][receiver])]],
        },
        place: { rank: ranks[receiver] },
      } : undefined;
    };
  };
}

/** @param {import("./chart.js").Context} context */
export function allToAllCard({ overview, chart, choices, choose }) {
  const { all_to_all: matrices, omitted } = overview;
  const title = "All-to-all, bytes between ranks";
  const leftOut = omitted.all_to_all && `${counted(omitted.all_to_all, "group")} did not fit; the JSON report has all.`;
  if (matrices.length === 0) {
    return !!leftOut && card("all_to_all", title, null, note(leftOut));
  }
  const matrix = matrices.find(({ communicator }) => communicator === choices.get("all_to_all")) ?? matrices[0];
  const picker = element("select", { "aria-label": "Group" },
    ...matrices.map(({ communicator }) => element("option", { value: communicator }, communicator)));
  picker.value = matrix.communicator;
  picker.addEventListener("change", () => choose("all_to_all", picker.value));
  const height = TOP + BOTTOM + clamp(30 * matrix.ranks.length, 60, 320);
  return card("all_to_all", title, matrices.length > 1 ? picker : element("span", "aside", matrix.communicator),
    chart(height, title, matrixDrawing(matrix, height)).node,
    note(`Sums over the group's uneven all-to-alls. A hot column is a rank that is sent more. ${leftOut || ""}`));
}
