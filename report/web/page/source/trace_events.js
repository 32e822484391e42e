// Tiles in the Trace Event format, which Perfetto opens. A file on its own has no server to write
// the protobuf form for it.

/** @import {Group, Lane, Piece, Stretch, Tile} from "../types.js" */

const NS_PER_US = 1000;

/**
 * @param {Tile} tile
 * @param {Lane} lane
 * @param {Stretch} stretch
 * @param {number} writtenUntil What starts before this was in an earlier piece.
 */
function* sliceEvents(tile, lane, stretch, writtenUntil) {
  /** @type {(name: string, cat: string, start: number, end: number) => object} */
  const slice = (name, cat, start, end) =>
    ({ ph: "X", name, cat, ts: start / NS_PER_US, dur: (end - start) / NS_PER_US });
  for (const [i, start] of lane.starts.entries()) {
    if (start >= writtenUntil && start < stretch.end && lane.ends[i] >= stretch.start) {
      const [name, kind] = tile.names[lane.name[i]];
      yield { ...slice(name, kind, start, lane.ends[i]), args: tile.details[lane.details[i]] };
      if (lane.wait[i] > 0) {
        yield slice("waiting", "waiting", start, start + lane.wait[i]);
      }
    }
  }
}

/**
 * Each lane becomes a thread, since slices on one lane never overlap.
 * @param {Group[]} groups
 * @param {Piece<Tile>[][]} pieces For each group, in time order.
 * @param {Stretch} stretch
 */
export function traceEvents(groups, pieces, stretch) {
  /** @type {object[]} */
  const events = [];
  let lastThread = groups.length;
  for (const [index, group] of groups.entries()) {
    const pid = index + 1;
    const threads = new Map();
    /** @type {(name: string, depth: number) => number} */
    const threadOf = (name, depth) => {
      const key = `${depth} ${name}`;
      if (!threads.has(key)) {
        threads.set(key, ++lastThread);
        events.push({ ph: "M", name: "thread_name", pid, tid: lastThread, args: { name } });
      }
      return threads.get(key);
    };
    events.push({ ph: "M", name: "process_name", pid, args: { name: group.name } });
    let writtenUntil = -Infinity;
    for (const { data: tile, end } of pieces[index]) {
      // The job's coarse tile covers the whole run, and so reaches beyond its piece.
      const own = { start: stretch.start, end: Math.min(stretch.end, end) };
      for (const { name, lanes, values } of tile.tracks) {
        for (const [depth, lane] of lanes.entries()) {
          for (const event of sliceEvents(tile, lane, own, writtenUntil)) {
            events.push({ ...event, pid, tid: threadOf(name, depth) });
          }
        }
        for (const [time, value] of values.filter(([at]) => at >= stretch.start && at < stretch.end)) {
          events.push({ ph: "C", name, pid, ts: time / NS_PER_US, args: { value: value ?? 0 } });
        }
      }
      writtenUntil = end;
    }
  }
  return events;
}
