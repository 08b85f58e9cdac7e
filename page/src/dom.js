// Elements are built from nodes, never from markup, so whatever a plan says stays text.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | boolean | ((event: Event) => void)>} Attributes A function is a listener. */

/** @type {WeakMap<Element, Attributes>} */
const attributesOf = new WeakMap();

/** One listener for all, so that `keep` can give an element new handlers. @param {Event} event */
function handle(event) {
  const handler = attributesOf.get(/** @type {Element} */ (event.currentTarget))?.[event.type];
  if (typeof handler === "function") handler(event);
}

/** @param {Element} element @param {Attributes} attributes */
function assign(element, attributes) {
  for (const name of Object.keys(attributesOf.get(element) ?? {})) if (!(name in attributes)) element.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, handle);
    else if (value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  attributesOf.set(element, attributes);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  assign(element, attributes);
  return fill(element, ...children);
}

/** @param {string} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  assign(element, attributes);
  return fill(element, ...children);
}

/** @param {(Child | Child[])[]} children */
function nodesOf(children) {
  const shown = children.flat().filter((child) => child || child === 0);
  return shown.map((child) => (child instanceof Node ? child : new Text(visible(String(child)))));
}

/**
 * @template {Element} Parent
 * @param {Parent} parent @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const node of nodesOf(children)) parent.append(node);
  return parent;
}

/** All that can move a cursor, or reorder or break a line. It is `is_control` in the base crate. */
const CONTROLS = /[^\P{Cc}\n\t]|[\p{Bidi_Control}\u2028\u2029]/gu;

/** `text` with each of those as an escape. @param {string} text */
export function visible(text) {
  return text.replace(CONTROLS, (mark) => (mark === "\r" ? "\\r" : `\\u{${mark.charCodeAt(0).toString(16)}}`));
}

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? "") : ""}`;

/** @param {Element} parent @param {Node[]} wanted */
function reconcile(parent, wanted) {
  /** @type {Map<string, Node[]>} */
  const unused = new Map();
  for (const node of parent.childNodes) unused.set(keyOf(node), [...(unused.get(keyOf(node)) ?? []), node]);
  const nodes = wanted.map((node) => {
    const old = unused.get(keyOf(node))?.shift();
    if (old instanceof Element && node instanceof Element) {
      assign(old, attributesOf.get(node) ?? {});
      reconcile(old, [...node.childNodes]);
    } else if (old && old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) parent.removeChild(node);
  nodes.forEach((node, index) => parent.childNodes[index] === node || parent.insertBefore(node, parent.childNodes[index] ?? null));
}

/**
 * Makes `parent` show `children`, and keeps the elements that it has, so that focus, scroll and selection outlast a refresh.
 * An element is the same one if it has the same tag and `data-key`. The children may be thrown away, so hold on to none.
 * @param {Element} parent @param {(Child | Child[])[]} children
 */
export function keep(parent, ...children) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  reconcile(parent, nodesOf(children));
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}
