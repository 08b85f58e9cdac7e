// The address holds the view and its filters, so that Back and links work.
import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { inWords } from "./parts.js";

export function address() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? ["", "", ""];
  return { path, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {string} path @param {Record<string, string | null>} query */
export const hrefOf = (path, query) => `#/${path}${queryOf(query) && "?"}${queryOf(query)}`;

/** Asks for the view to be refreshed at once. */
export const refreshNow = () => dispatchEvent(new Event("refresh"));

/**
 * Controls that each set one parameter of the address. A filter with `options` is a choice, and any other is typed.
 * @param {{name: string, label: string, options?: string[]}[]} filters
 */
export function filterBar(filters) {
  let [timer, lastTyped] = [0, ""];
  /** @param {string} typed The filter that is being typed in. All its keystrokes are one step for Back. */
  const apply = (typed) => {
    clearTimeout(timer);
    const href = hrefOf(address().path, Object.fromEntries(controls.map((control) => [control.name, control.value.trim()])));
    if (href === location.hash) return;
    history[typed && typed === lastTyped ? "replaceState" : "pushState"](null, "", href);
    lastTyped = typed;
    refreshNow();
  };
  const controls = filters.map(({ name, options }) => {
    const input = () => {
      clearTimeout(timer);
      timer = setTimeout(() => element.isConnected && apply(name), 300);
    };
    if (!options) return h("input", { type: "search", name, input });
    return h("select", { name, change: () => apply("") }, h("option", { value: "" }, "any"), options.map((value) => h("option", { value }, inWords(value))));
  });
  const element = h("div", { class: "filters", role: "search" }, controls.map((control, index) => h("label", {}, filters[index].label, control)));
  const readAddress = () => {
    lastTyped = "";
    for (const control of controls) control.value = address().query[control.name] ?? "";
  };
  readAddress();
  return { element, readAddress };
}

/** @param {string | null} next @param {string} first @param {string} further */
export function pager(next, first, further) {
  const { path, query } = address();
  const back = query.cursor && h("a", { href: hrefOf(path, { ...query, cursor: null }), "data-key": "first" }, first);
  const on = next && h("a", { href: hrefOf(path, { ...query, cursor: next }), "data-key": "next" }, further);
  return (back || on) && h("p", { class: "pager" }, back, on);
}
