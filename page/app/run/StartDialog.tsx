// Starts a run or a preview: of a whole pipeline from its defaults, or of one provisioner from its live values.
import { call } from "../api/client";
import type { Field, VariablesView } from "../api/schema";
import { Dialog, showRun, useDialogForm } from "../parts/Dialog";
import type { FormField } from "../parts/form";
import { asText } from "../parts/words";
import type { Texts } from "../state/drafts";
import { useLoad } from "../state/loading";

function withLiveValue(field: Field, { values, hidden }: VariablesView): FormField {
  const described = (more: string) => [field.description, more].filter(Boolean).join(" ");
  // Its default must not take the place of a secret unnoticed.
  if (hidden.includes(field.name))
    return { ...field, default: null, description: described("Its live value is not shown, so give it again.") };
  if (!Object.hasOwn(values, field.name)) return field;
  const initial = asText(values[field.name]);
  const isDefault = typeof field.default !== "string" || field.default === initial;
  return {
    ...field,
    initial,
    description: isDefault
      ? field.description
      : described(`The pipeline’s default is ${JSON.stringify(field.default)}.`),
  };
}

interface StartProps {
  pipeline: string;
  preview?: boolean;
  only?: { id: string; live: VariablesView };
}

export function StartDialog({ pipeline, preview = false, only }: StartProps) {
  const declared = useLoad(pipeline, () => call("get", "/pipelines/{name}/form", { name: pipeline })).data?.variables;
  const fields: FormField[] = declared?.map((field) => (only ? withLiveValue(field, only.live) : field)) ?? [];
  const form = useDialogForm(fields);

  const send = (given: Texts, key: string) => {
    const missing = fields.find((field) => only?.live.hidden.includes(field.name) && !Object.hasOwn(given, field.name));
    if (missing) throw { code: "invalid_variable", message: `variable \`${missing.name}\` must be given` };
    // A live value that has been left as it is keeps its type.
    const valueOf = (name: string, text: string) =>
      fields.find((one) => one.name === name)?.initial === text ? only?.live.values[name] : text;
    const variables = Object.fromEntries(Object.entries(given).map(([name, text]) => [name, valueOf(name, text)]));
    const options = { preview, only: only ? [only.id] : [] };
    return call("post", "/runs", { key, body: { pipeline, variables, options } }).then(showRun);
  };
  const what = only
    ? `${only.id} alone${fields.length ? ", starting from the values that are live" : ""}`
    : "every provisioner of the pipeline";
  const then = preview
    ? "It takes no lock and changes nothing."
    : "A plan is applied once its gates are met, and at once if it has none.";
  return (
    <Dialog
      title={`${preview ? "Preview" : "Run"} ${only?.id ?? pipeline}`}
      says={`It plans ${what}. ${then}`}
      confirm={declared && (preview ? "Start the preview" : "Start the run")}
      form={form}
      send={send}
    />
  );
}
