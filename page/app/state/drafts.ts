// What is typed is kept in the tab, so that it outlasts a new sign-in of the same person.
import { useState } from "preact/hooks";

const all = (): Record<string, unknown> => JSON.parse(sessionStorage.getItem("drafts") ?? "{}");

export function readDraft<Draft>(key: string): Draft | undefined {
  return all()[key] as Draft | undefined;
}

export function writeDraft(key: string, draft: unknown): void {
  sessionStorage.setItem("drafts", JSON.stringify({ ...all(), [key]: draft }));
}

export function forgetDraft(key: string): void {
  if (readDraft(key) !== undefined) writeDraft(key, undefined);
}

/** The values of a form's controls, by name. */
export type Texts = Record<string, string>;

/** Only what has been changed is in it. */
export function useDraft(key: string): [Texts, (name: string, text: string) => void] {
  const [, setEdits] = useState(0);
  const change = (name: string, text: string) => {
    writeDraft(key, { ...readDraft<Texts>(key), [name]: text });
    setEdits((count) => count + 1);
  };
  // With no prototype, a field may have any name.
  return [Object.assign(Object.create(null), readDraft<Texts>(key)), change];
}
