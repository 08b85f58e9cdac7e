// Elements are built from nodes, never from markup, so whatever a plan says stays text.

/** @typedef {Node | string | number | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | ((event: Event) => void)>} [attributes] A function is a listener.
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  const shown = children.flat().filter((child) => child || child === 0);
  parent.replaceChildren(...shown.map((child) => (child instanceof Node ? child : visible(String(child)))));
  return parent;
}

/**
 * Characters that reorder the text around them are spelt out.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);
}

/**
 * Fills `parent` only when `value` has changed, so that polling leaves focus and typed text alone.
 * @param {HTMLElement} parent
 * @param {unknown} value
 * @param {() => (Child | Child[])[]} children
 */
export function keep(parent, value, children) {
  const key = JSON.stringify(value);
  if (drawn.get(parent) !== key) fill(parent, ...children());
  drawn.set(parent, key);
}
/** @type {WeakMap<HTMLElement, string>} */
const drawn = new WeakMap();

/** @param {string} status @param {string} [label] */
export const badge = (status, label = status.replaceAll("_", " ")) => h("span", { class: `badge ${status}` }, label);

/** @param {string} time */
export const moment = (time) =>
  h("time", { datetime: time }, new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }));

/** An ARN's last part is who it is. @param {string} name */
export const who = (name) => h("span", { title: name }, name.replace(/^arn:.*\/|^oidc:/, ""));

/** @param {string} id */
export const runLink = (id) => h("a", { href: `#/runs/${id}`, class: "mono" }, id.slice(0, 12));

/** @param {unknown} failure */
export function problem(failure) {
  const { message, hint } = /** @type {{message: string, hint?: string}} */ (failure);
  return h("div", { class: "callout bad", role: "alert" }, h("pre", {}, message), hint && h("p", {}, hint));
}

/** @param {string[]} headings @param {(Child | Child[])[][]} rows @param {string} empty */
export function table(headings, rows, empty) {
  if (!rows.length) return h("p", { class: "quiet pad" }, empty);
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)));
  const body = rows.map((row) => h("tr", {}, row.map((cell, index) => h("td", { "data-label": headings[index] }, h("span", {}, cell)))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/** @param {string} title @param {(Child | Child[])[]} children */
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), ...children);
