// Two flame graphs as one tree, in which each box knows its time on both sides.

/** @import {WireNode} from "../types.js" */

/**
 * @typedef {object} Box
 * @property {string} name
 * @property {string} kind
 * @property {number} ns
 * @property {number} baselineNs
 * @property {Box[]} children Longest first.
 * @property {Box} [parent]
 */

/**
 * @param {WireNode | undefined} subject
 * @param {WireNode | undefined} baseline At least one of the two is given.
 * @param {Box} [parent]
 * @returns {Box}
 */
export function joinTrees(subject, baseline, parent) {
  const [name, kind] = /** @type {WireNode} */ (subject ?? baseline);
  /** @type {Box} */
  const box = { name, kind, ns: subject?.[2] ?? 0, baselineNs: baseline?.[2] ?? 0, children: [], parent };
  const [own, other] = [subject, baseline].map((node) =>
    new Map(node?.[3].map((child) => [`${child[1]} ${child[0]}`, child])));
  box.children = [...new Set([...own.keys(), ...other.keys()])]
    .map((key) => joinTrees(own.get(key), other.get(key), box)).sort((a, b) => b.ns - a.ns);
  return box;
}

/**
 * From the root down to the box.
 * @param {Box} box
 * @returns {Box[]}
 */
export const pathTo = (box) => [...(box.parent ? pathTo(box.parent) : []), box];

/**
 * What a box's time is booked to in the table: the innermost line of the user's own code above it, or its module with
 * its operator, or failing those the box itself.
 * @param {Box[]} path
 */
function accountOf(path) {
  const box = path.findLast(({ kind }) => kind === "user" || kind === "operator") ?? path[path.length - 1];
  const modules = path.filter(({ kind }) => kind === "module").map(({ name }) => name).join(".");
  return { box, name: modules && box.kind !== "module" ? `${modules} · ${box.name}` : modules || box.name };
}

/**
 * Each line or operator with its time, wherever it was called from. `box` is its longest occurrence.
 * @param {Box} root
 */
export function accounts(root) {
  /** @type {Map<string, {name: string, box: Box, ns: number, baselineNs: number}>} */
  const sums = new Map();
  /** @param {Box[]} path */
  const add = (path) => {
    const { ns, baselineNs, children } = path[path.length - 1];
    const { box, name } = accountOf(path);
    const sum = sums.get(name) ?? { name, box, ns: 0, baselineNs: 0 };
    sum.ns += children.reduce((own, child) => own - child.ns, ns);
    sum.baselineNs += children.reduce((own, child) => own - child.baselineNs, baselineNs);
    sum.box = box.ns > sum.box.ns ? box : sum.box;
    sums.set(name, sum);
    children.forEach((child) => add([...path, child]));
  };
  root.children.forEach((child) => add([child]));
  return [...sums.values()];
}
