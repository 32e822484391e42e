// What the browser remembers between visits. Where it allows no storage, nothing is remembered.

/**
 * @param {string} name
 * @returns {unknown}
 */
export function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(`dprof.${name}`) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 */
export function remember(name, value) {
  try {
    localStorage.setItem(`dprof.${name}`, JSON.stringify(value));
  } catch {
    // The choice still holds for this visit.
  }
}
