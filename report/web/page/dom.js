// Builds elements. Text only ever enters the page as text nodes, so a name cannot become markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string>} attributes A lone string is the class.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (value !== "") {
      node.setAttribute(name, value);
    }
  }
  for (const child of children) {
    if (child) {
      node.append(child);
    }
  }
  return node;
}

/**
 * @param {Element} node
 * @param {...Child} children
 */
export function setChildren(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {Record<string, string>} attributes
 */
export function button(label, action, attributes = {}) {
  const node = element("button", { type: "button", ...attributes }, label);
  node.addEventListener("click", action);
  return node;
}

/**
 * A finding's sentence, with what it puts between backticks set as code.
 * @param {string} text
 */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((words, index) => (index % 2 ? element("code", "", words) : words));

/** @typedef {[label: string, value: string | null]} Fact */

/**
 * Leaves out the facts that have no value.
 * @param {Fact[]} facts
 */
export function factList(facts) {
  return element("dl", "facts", ...facts.flatMap(([label, value]) =>
    value === null ? [] : [element("dt", "", label), element("dd", "", value)]));
}

/** @param {[colour: string, label: string][]} entries Colours go by their CSS names. */
export function legend(entries) {
  return element("div", "legend", ...entries.map(([colour, label]) =>
    element("span", "", element("i", `swatch ${colour}`), label)));
}
