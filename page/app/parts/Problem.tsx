import type { ComponentChildren } from "preact";
import type { Code } from "../api/schema";
import type { Trouble } from "../api/trouble";
import { hintForPage } from "./hints";
import { Prose } from "./text";

/** Any other message may quote an engine or a script, whose words stay as they are. */
const IN_OWN_WORDS: Code[] = ["forbidden", "held", "frozen", "conflict", "rejected", "cancelled"];

export function Problem({ trouble, children }: { trouble: Trouble; children?: ComponentChildren }) {
  const { code, message, hint, remedy } = trouble;
  const isOwn = code && IN_OWN_WORDS.includes(code);
  return (
    <div class="callout bad" role="alert">
      <pre>{isOwn ? <Prose text={message} /> : message}</pre>
      {hint && <p>{hintForPage(hint)}</p>}
      {remedy && (
        <button type="button" onClick={remedy.act}>
          {remedy.label}
        </button>
      )}
      {children}
    </div>
  );
}
