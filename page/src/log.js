// One step's whole log, with a search.
import { call, queryOf } from "./api.js";
import { fill, h, visible } from "./dom.js";
import { batches, hasWords, searchBox } from "./parts.js";

/** The browser lays out a block only while it is near the screen. */
const BLOCK_LINES = 500;
/** Any other control sequence is shown, as escapes. */
// oxlint-disable-next-line no-control-regex
const COLOURS = /\u001b\[[0-9;]*m/g;

/** @param {string} path Of the step. @param {string} name @param {() => void} close */
export function logCard(path, name, close) {
  /** @type {string[]} */
  const lines = [];
  let [cursor, reading] = [/** @type {string | null} */ (null), Promise.resolve()];
  const whole = h("div", { class: "log", tabindex: "0", role: "region", "aria-label": `Log of ${name}` });
  const found = h("div", { class: "log", tabindex: "0", role: "region", "aria-label": "Lines found", hidden: true });
  const count = h("span", { class: "quiet" });
  const drawSearch = () => {
    const words = search.value.trim();
    const matches = words ? lines.flatMap((text, index) => (hasWords(text, words) ? [{ text, number: index + 1 }] : [])) : [];
    [whole.hidden, found.hidden] = [Boolean(words), !words];
    fill(count, words && `${matches.length.toLocaleString()} of `, `${lines.length.toLocaleString()} lines`);
    fill(found, batches(matches, ({ text, number }) => [h("pre", {}, h("span", { class: "number" }, `${number} `), text)]));
  };
  const search = searchBox("Search the log", drawSearch);
  /** @param {string} text Whole lines. */
  const add = (text) => {
    const isAtEnd = whole.scrollTop + whole.clientHeight >= whole.scrollHeight - 8;
    const added = visible(text.replace(COLOURS, "")).replace(/\n$/, "").split("\n");
    for (let start = 0; start < added.length; start += BLOCK_LINES) {
      const block = added.slice(start, start + BLOCK_LINES);
      whole.append(h("pre", { class: block.length === BLOCK_LINES && "block" }, `${block.join("\n")}\n`));
      lines.push(...block);
    }
    if (isAtEnd) whole.scrollTop = whole.scrollHeight;
    drawSearch();
  };
  const read = async () => {
    for (let more = true; more && element.isConnected; ) {
      const page = await call(`${path}/log?${queryOf({ cursor })}`);
      if (page.text) add(page.text);
      [cursor, more] = [page.cursor, page.more];
    }
  };
  const tools = h("div", { class: "tools" }, search, count, h("button", { click: close }, "Close the log"));
  const element = h("section", { class: "card" }, h("h2", {}, `Log of ${name}`), tools, whole, found);
  drawSearch();
  return { name, element, refresh: () => (reading = reading.then(read, read)) };
}
