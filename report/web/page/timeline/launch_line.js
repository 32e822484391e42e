// The place in the user's program from which GPU work was launched.

import { slicesWhere } from "../source/tiles.js";

/** @import {Piece, SlicePlace, Tile} from "../types.js" */

/**
 * From the Python frames of the launch's thread, or else from the samples before and after it, if those agree.
 * @param {Piece<Tile>[]} pieces They hold the moment of the launch.
 * @param {SlicePlace} launch
 * @returns {import("../dom.js").Fact | undefined}
 */
export function lineOfLaunch(pieces, launch) {
  const around = pieces.flatMap(({ data }) =>
    [...slicesWhere(data, (lane, i) => lane.starts[i] <= launch.start && launch.start < lane.ends[i])]
      .map(({ track, lane, i }) => ({ track: track.name, details: data.details[lane.details[i]] ?? {} })));
  const frame = around.findLast(({ track, details }) => track === `${launch.track} · Python` && details.user_function);
  if (frame) {
    return ["Launched in", `${frame.details.user_function}`];
  }
  const sample = around.find(({ details }) => details.line);
  return sample && ["Line, by samples", `${sample.details.line}`];
}
