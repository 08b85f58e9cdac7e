// The attributes that change, as the API's diff has them.
import { h } from "./dom.js";
import { badge } from "./parts.js";

/** @type {Record<string, string>} */
const MARKS = { added: "+", removed: "−", changed: "~", unchanged: " ", folded: " " };

/** @param {string} name @param {Difference} difference */
function attributeRow(name, { before, after, forces_replacement, lines, note }) {
  const now = after !== null && h(after === "(known after apply)" ? "em" : "ins", {}, after);
  const values = !lines && [before !== null && h("del", {}, before), before !== null && after !== null && " → ", now];
  const remarks = [note && h("span", { class: "quiet note" }, note), forces_replacement && badge("replace", "forces replacement")];
  const text = lines && h("dd", { class: "lines" }, lines.map((line) => h("div", { class: line.mark }, `${MARKS[line.mark]} ${line.text}`)));
  const sign = before === null && after !== null ? "+ " : before !== null && after === null ? "− " : "";
  return [h("dt", {}, sign + name), h("dd", {}, values, remarks), text];
}

/** @param {Attribute[]} attributes */
export const attributeRows = (attributes) => attributes.flatMap((one) => attributeRow(one.path, one));

/** All that a search should find in them. @param {Attribute[]} attributes */
export const wordsOf = (attributes) =>
  attributes.flatMap((one) => [one.path, one.before, one.after, one.note, one.forces_replacement ? "forces replacement" : null, ...(one.lines ?? []).map((line) => line.text)]);
