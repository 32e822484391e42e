// From what dprof writes to what the timeline draws.

/** @import {Lane, Strip, Tile, WireLane, WireTile} from "../types.js" */

/** In the order of `Activity` in activity.h. These are also the names of their colours. */
export const ACTIVITIES = ["compute", "overlap", "transfer", "waiting", "communication", "memory"];
export const WHOLE_SHARE = 15;

/** @param {string} base64 */
export function decodeBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) {
    bytes[i] = text.charCodeAt(i);
  }
  return bytes;
}

/**
 * Reads the format that activity.h describes.
 * @param {Uint8Array} bytes
 * @returns {Map<number, Strip>} By row.
 */
export function decodeStrips(bytes) {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) {
        return value;
      }
    }
  };
  const strips = new Map();
  while (at < bytes.length) {
    const row = varint();
    const start = varint();
    const size = varint();
    const ends = new Float64Array(size >> 1);
    const shares = new Uint32Array(size >> 1);
    let cells = 0;
    for (let time = start, stop = at + size; at < stop; cells++) {
      time += varint();
      ends[cells] = time;
      const mix = varint();
      const mixed = mix > ACTIVITIES.length;
      shares[cells] = mixed ? mix - ACTIVITIES.length - 1 : mix && WHOLE_SHARE << (4 * (mix - 1));
    }
    strips.set(row, { start, ends: ends.subarray(0, cells), shares });
  }
  return strips;
}

/**
 * @param {WireLane} wire
 * @returns {Lane}
 */
function decodeLane(wire) {
  const starts = new Float64Array(wire.gap.length);
  const ends = new Float64Array(wire.gap.length);
  const launch = new Int32Array(wire.gap.length);
  for (let i = 0; i < starts.length; i++) {
    starts[i] = (i === 0 ? 0 : ends[i - 1]) + wire.gap[i];
    ends[i] = starts[i] + wire.length[i];
    launch[i] = (i === 0 ? 0 : launch[i - 1]) + wire.launch_step[i];
  }
  const { name, details, wait, operation, count } = wire;
  return { starts, ends, launch, name, details, wait, operation, count };
}

/**
 * @param {WireTile} wire
 * @returns {Tile}
 */
export function decodeTile(wire) {
  const tracks = wire.tracks.map((track) => ({ ...track, lanes: track.lanes.map(decodeLane) }));
  return { ...wire, tracks };
}
