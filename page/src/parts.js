// The small parts that every view is made of.
import { h } from "./dom.js";
import { hintForPage } from "./hints.js";

/** @typedef {import("./dom.js").Child} Content */

/** @param {string} name */
export const inWords = (name) => name.replaceAll("_", " ");

/** @param {string} status @param {string} [label] */
export const badge = (status, label = inWords(status)) => h("span", { class: `badge ${status}` }, label);

/** @param {string} time */
const fullTime = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {string} time */
export const moment = (time) => h("time", { datetime: time }, fullTime(time));

/** How long ago it was. @param {string} time */
export function age(time) {
  const minutes = Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 60_000));
  const words = minutes < 120 ? `${minutes} min` : minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
  return h("time", { datetime: time, title: fullTime(time) }, minutes ? words : "under a minute");
}

/** An ARN's last part is who it is. @param {string} name */
export const who = (name) => h("span", { title: name }, name.replace(/^arn:.*\/|^oidc:/, ""));

/** @param {string} id */
export const runLink = (id) => h("a", { href: `#/runs/${id}`, class: "mono id" }, id.slice(0, 12));

/** @param {string} id */
export const provisionerLink = (id) => h("a", { href: `#/provisioners/${id}` }, id);

/** @param {string | null} commit */
export const commitOf = (commit) => commit && h("span", { class: "mono", title: commit }, commit.slice(0, 8));

/** @param {Content[]} items */
export const withCommas = (items) => items.flatMap((item, index) => (index ? [", ", item] : [item]));

/** @param {string} text */
export const quiet = (text) => h("span", { class: "quiet" }, text);

/** @param {unknown} failure */
export function problem(failure) {
  const { message, hint, remedy } = /** @type {Failure} */ (failure);
  const button = remedy && h("button", { type: "button", click: remedy.act }, remedy.label);
  return h("div", { class: "callout bad", role: "alert" }, h("pre", {}, message), hint && h("p", {}, hintForPage(hint)), button);
}

/** @param {string[]} headings @param {{key: string, cells: (Content | Content[])[]}[]} rows @param {string} empty */
export function table(headings, rows, empty) {
  if (!rows.length) return h("p", { class: "quiet pad" }, empty);
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)));
  /** @param {Content | Content[]} content @param {number} index */
  const cell = (content, index) => h("td", { "data-label": headings[index] }, h("div", {}, content));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map(cell)))));
}

/** Those with no content are left out. @param {[string, Content | Content[]][]} pairs */
export const factList = (pairs) =>
  h("dl", { class: "facts-list" }, pairs.filter(([, content]) => content).flatMap(([name, content]) => [h("dt", { "data-key": name }, name), h("dd", { "data-key": name }, content)]));

/** @param {string} title @param {(Content | Content[])[]} children */
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), ...children);

/** @param {string} label @param {() => void} input */
export const searchBox = (label, input) => h("input", { type: "search", placeholder: label, "aria-label": label, input });

/** Whether `text` has each word of `search`. @param {string} text @param {string} search */
export const hasWords = (text, search) => search.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));

const BATCH = 200;

/**
 * Draws the first batch of `items`, and a button for the next.
 * @template Item
 * @param {Item[]} items @param {(item: Item, index: number) => (HTMLElement | false)[]} row
 */
export function batches(items, row) {
  const list = h("div");
  let shown = 0;
  const draw = () => {
    list.append(h("div", {}, items.slice(shown, shown + BATCH).flatMap((item) => row(item, shown++))));
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${(items.length - shown).toLocaleString()} left)`;
  };
  const more = h("button", { class: "more", click: draw });
  draw();
  return [list, more];
}

/** @param {DriftDifference} difference */
export function differenceItem({ address, paths, class: kind, changed_by }) {
  const calls = changed_by?.calls.flatMap(({ principal, call, at, provisioners }) => [` changed by ${provisioners?.join(" or ") ?? principal} with ${call}, `, moment(at)]);
  const who = calls && (calls.length ? calls : " who changed it: not found");
  return h("li", {}, badge(kind), " ", h("span", { class: "mono" }, paths.length ? `${address} (${paths.join(", ")})` : address), who);
}
