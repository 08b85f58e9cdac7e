// A form's fields, and the sending of what they hold.
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Field } from "../api/schema";
import { asTrouble, type Trouble } from "../api/trouble";
import { forgetDraft, type Texts, useDraft } from "../state/drafts";
import { Problem } from "./Problem";

export interface FormField extends Field {
  /** What it holds at first, in the place of its default. */
  initial?: string;
}

export function textField(name: string, description: string, usual?: string): FormField {
  return { name, description, default: usual, kind: "string", allowed: [] };
}

const isRequired = (field: Field) => field.default === null || field.default === undefined;

export interface Form {
  fields: FormField[];
  /** Only those that have been changed. */
  texts: Texts;
  textOf(field: FormField): string;
  change(name: string, text: string): void;
  /** Why each field is wrong, by its name. */
  wrong: Map<string, string>;
  state: "idle" | "sending" | "sent";
  trouble?: Trouble;
  /** Calls `send` with what differs from the defaults, unless a call is under way or has succeeded. */
  submit(send: (given: Texts) => Promise<unknown>): Promise<void>;
  /** Lets it be sent again. */
  reset(): void;
}

/** The API has a line for each value that is wrong. */
function wrongIn({ code, message }: Trouble, fields: Field[]): Map<string, string> {
  const lines = code === "invalid_variable" ? message.split("\n") : [];
  const found = lines.flatMap((line): [string, string][] => {
    const [, name, reason] = /^\w+ `([\w-]+)` (.*)$/.exec(line) ?? [];
    if (!fields.some((field) => field.name === name)) return [];
    return [[name, reason.startsWith("has no default") ? "It must be given." : `It ${reason}.`]];
  });
  return new Map(found);
}

export function useForm(draftKey: string, fields: FormField[]): Form {
  const [texts, change] = useDraft(draftKey);
  const [outcome, setOutcome] = useState<Pick<Form, "state" | "trouble">>({ state: "idle" });
  // A second click can come before the first is drawn.
  const isSent = useRef(false);
  const textOf = (field: FormField) => texts[field.name] ?? field.initial ?? field.default ?? "";

  async function submit(send: (given: Texts) => Promise<unknown>): Promise<void> {
    if (isSent.current) return;
    isSent.current = true;
    setOutcome({ state: "sending" });
    const isGiven = (field: FormField) =>
      isRequired(field)
        ? textOf(field).trim() !== "" || textOf(field) === field.initial
        : textOf(field) !== field.default;
    const given = fields.filter(isGiven);
    try {
      await send(Object.fromEntries(given.map((field) => [field.name, textOf(field)])));
      forgetDraft(draftKey);
      setOutcome({ state: "sent" });
    } catch (failure) {
      isSent.current = false;
      setOutcome({ state: "idle", trouble: asTrouble(failure) });
    }
  }

  function reset(): void {
    isSent.current = false;
    setOutcome({ state: "idle" });
  }

  const wrong = outcome.trouble ? wrongIn(outcome.trouble, fields) : new Map<string, string>();
  return { fields, texts, textOf, change, wrong, submit, reset, ...outcome };
}

function FieldControl({ field, form }: { field: FormField; form: Form }) {
  const { name, description, kind, allowed, pattern } = field;
  const id = useId();
  const value = form.textOf(field);
  const options = allowed.length ? allowed : kind === "boolean" ? ["true", "false"] : null;
  const isJson = kind === "list" || kind === "map";
  const shared = {
    id,
    name,
    value,
    "aria-required": isRequired(field),
    "aria-invalid": form.wrong.has(name),
    "aria-describedby": `${id}-help ${id}-error`,
    onInput: (event: Event) => form.change(name, (event.currentTarget as HTMLInputElement).value),
  };
  const help = [
    description,
    isJson && `A ${kind}, written as JSON.`,
    kind === "number" && !options && "A number.",
    pattern && `It must match ${pattern}`,
  ];
  return (
    <div class="field">
      <label for={id}>
        {name}
        {isRequired(field) && " (required)"}
      </label>
      <p id={`${id}-help`} class="quiet">
        {help.filter(Boolean).join(" ")}
      </p>
      {options ? (
        <select {...shared}>
          {!options.includes(value) && <option value={value}>{value || "Choose"}</option>}
          {options.map((option) => (
            <option key={option} value={option}>
              {option}
            </option>
          ))}
        </select>
      ) : isJson || (field.initial ?? field.default)?.includes("\n") ? (
        <textarea {...shared} />
      ) : (
        <input {...shared} autocomplete="off" />
      )}
      <p id={`${id}-error`} class="wrong">
        {form.wrong.get(name)}
      </p>
    </div>
  );
}

export function Fields({ form }: { form: Form }) {
  const all = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => all.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus(), [form.trouble]);
  return (
    <div ref={all} class="fields">
      {form.fields.map((field) => (
        <FieldControl key={field.name} field={field} form={form} />
      ))}
    </div>
  );
}

export function Outcome({ form }: { form: Form }) {
  return (
    <div role="status">
      {form.state === "sending" && <p class="quiet">Sending…</p>}
      {form.trouble && (
        <Problem trouble={form.wrong.size ? { message: "Correct the fields that are marked." } : form.trouble} />
      )}
    </div>
  );
}
