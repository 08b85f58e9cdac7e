// Forms: fields for variables and inputs, one request for each submission, and dialogs.
import { fill, h } from "./dom.js";
import { problem } from "./parts.js";
import { random } from "./signin.js";

let fieldCount = 0;

/** @param {Field} field @param {string} [fixed] A value that cannot be changed. */
function fieldOf({ name, description, kind, allowed, pattern, default: usual }, fixed) {
  const id = `field-${fieldCount++}`;
  const options = allowed.length ? allowed : kind === "boolean" ? ["true", "false"] : null;
  const attributes = { id, name, disabled: fixed !== undefined, "aria-required": String(usual === null), "aria-describedby": `${id}-help ${id}-error` };
  const isJson = kind === "list" || kind === "map";
  const control = options
    ? h("select", attributes, !options.includes(usual ?? "") && h("option", { value: "" }, "Choose"), options.map((value) => h("option", { value }, value)))
    : isJson || usual?.includes("\n")
      ? h("textarea", attributes)
      : h("input", attributes);
  control.value = fixed ?? (options && !options.includes(usual ?? "") ? "" : (usual ?? ""));
  const help = [description, isJson && `A ${kind}, written as JSON.`, kind === "number" && !options && "A number.", pattern && `It must match ${pattern}`];
  const error = h("p", { id: `${id}-error`, class: "wrong" });
  const label = h("label", { for: id }, name, usual === null && " (required)");
  const element = h("div", { class: "field" }, label, h("p", { id: `${id}-help`, class: "quiet" }, help.filter(Boolean).join(" ")), control, error);
  /** @param {string | undefined} message */
  const mark = (message) => {
    fill(error, message);
    control.setAttribute("aria-invalid", String(Boolean(message)));
  };
  const isGiven = () => !control.disabled && (usual === null ? control.value !== "" : control.value !== usual && !(options && control.value === ""));
  return { name, element, control, mark, isGiven };
}

/** @param {Field[]} declared @param {Record<string, string>} [fixed] */
export function fieldSet(declared, fixed = {}) {
  const fields = declared.map((field) => fieldOf(field, Object.hasOwn(fixed, field.name) ? fixed[field.name] : undefined));
  return {
    elements: fields.map((field) => field.element),
    values: () => Object.fromEntries(fields.filter((field) => field.isGiven()).map((field) => [field.name, field.control.value])),
    /** The API has a line for each value that is wrong. Returns whether any field was. @param {Failure | null} failure */
    mark(failure) {
      const lines = failure?.code === "invalid_variable" ? failure.message.split("\n") : [];
      const reasons = new Map(lines.map((line) => /^\w+ `([\w-]+)` (.*)$/.exec(line)).flatMap((found) => (found ? [[found[1], `It ${found[2]}.`]] : [])));
      for (const field of fields) field.mark(reasons.get(field.name));
      const first = fields.find((field) => reasons.has(field.name));
      first?.control.focus();
      return Boolean(first);
    },
  };
}

/** What is typed is kept in the tab, so that it outlasts a new sign-in. @param {HTMLElement} form @param {string} key */
export function keepDraft(form, key) {
  const controls = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]:enabled")]);
  const draft = new Map(JSON.parse(sessionStorage.getItem(key) ?? "[]"));
  for (const control of controls) control.value = draft.get(control.name) ?? control.value;
  form.addEventListener("input", () => sessionStorage.setItem(key, JSON.stringify(controls.map(({ name, value }) => [name, value]))));
}

/**
 * Makes a listener that sends one request, however often it is called meanwhile. After a success it sends no more.
 * @param {HTMLElement} outcome Shows a failure. @param {ReturnType<typeof fieldSet>} fields @param {(event: Event) => Promise<void>} send
 */
export function sendOnce(outcome, fields, send) {
  let isSent = false;
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (isSent) return;
    isSent = true;
    fields.mark(null);
    fill(outcome, h("p", { class: "quiet" }, "Sending…"));
    try {
      await send(event);
    } catch (failure) {
      isSent = false;
      if (fields.mark(/** @type {Failure} */ (failure))) fill(outcome, problem({ message: "Correct the fields that are marked." }));
      else fill(outcome, problem(failure)).scrollIntoView({ block: "nearest" });
    }
  };
}

/**
 * Asks before it does something. `send` gets the fields' values, and a key that is the same for every try.
 * @param {{title: string, says: string, confirm: string, fields?: Field[], more?: HTMLElement[]}} words
 * @param {(values: Record<string, string>, key: string) => Promise<void>} send
 */
export function ask({ title, says, confirm, fields = [], more = [] }, send) {
  if (document.querySelector("dialog")) return;
  const [set, outcome, key] = [fieldSet(fields), h("div", { role: "status" }), random()];
  const submit = sendOnce(outcome, set, async () => {
    await send(set.values(), key);
    dialog.close();
  });
  const buttons = h("div", { class: "buttons" }, h("button", { type: "button", click: () => dialog.close() }, "Back"), h("button", { class: "primary" }, confirm));
  const form = h("form", { submit, novalidate: true }, h("h2", { id: "asks" }, title), h("p", {}, says), set.elements, more, outcome, buttons);
  const close = () => {
    sessionStorage.removeItem(`draft ${title}`);
    dialog.remove();
  };
  const dialog = h("dialog", { "aria-labelledby": "asks", close }, form);
  keepDraft(form, `draft ${title}`);
  document.body.append(dialog);
  dialog.showModal();
}
