// The attributes that change, as the API's diff has them.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Attribute, DiffLine, Mark } from "../api/schema";
import { Badge } from "../parts/text";
import { escapeOf } from "../parts/words";
import { compare, differInSpacesOnly, type Piece } from "./marks";

const UNKNOWN = "(known after apply)";
const SIGNS: Record<Mark, string> = { added: "+", removed: "−", changed: "~", unchanged: " ", folded: " " };
/** Of a value that only becomes unknown. */
const LONGEST_PREVIEW = 48;
/** Two shorter values are read at a glance. */
const SHORTEST_MARKED = 16;
/** A line of a JSON document's diff, in which one string takes the place of another. */
const REPLACEMENT = /^(.*?: )(".*") -> (".*?")( {2}# .*)?$/;

/** In what has changed, each character that has no ink gets some. */
function Changed({ text }: { text: string }) {
  const part = (piece: string, index: number) => {
    if (index % 2 === 0) return piece;
    if (piece !== " " && piece !== "\t") return escapeOf(piece);
    return <span class={piece === " " ? "space" : "tab"}>{piece}</span>;
  };
  return <mark>{text.split(/([\s\p{Cf}])/u).map(part)}</mark>;
}

/** Both texts, with what differs marked. */
function marked(before: string, after: string): [ComponentChildren, ComponentChildren] {
  const isShort = Math.max(before.length, after.length) < SHORTEST_MARKED && !differInSpacesOnly(before, after);
  const sides = !isShort && compare(before, after);
  if (!sides) return [before, after];
  const draw = ({ text, isChanged }: Piece) => (isChanged ? <Changed text={text} /> : text);
  return [sides[0].map(draw), sides[1].map(draw)];
}

function Replacement({ before, after }: { before: string; after: string }) {
  const [old, now] = marked(before, after);
  return (
    <>
      <del>{old}</del> → <ins>{now}</ins>
      {differInSpacesOnly(before, after) && <span class="quiet note">only spaces change</span>}
    </>
  );
}

/** Each line's text. Where added lines follow removed ones, the first is compared with the first, and so on. */
function textsOf(lines: DiffLine[]): ComponentChildren[] {
  const texts: ComponentChildren[] = lines.map(({ mark, text }) => {
    const [, path, before, after, remark] = (mark === "changed" && REPLACEMENT.exec(text)) || [];
    return path ? [path, <Replacement before={before} after={after} />, remark] : text;
  });
  const signs = lines.map(({ mark }) => SIGNS[mark]).join("");
  for (const { 1: removed, 2: added, index } of signs.matchAll(/(−+)(\+*)/g)) {
    for (let offset = 0; offset < Math.min(removed.length, added.length); offset++) {
      const old = index + offset;
      const now = old + removed.length;
      [texts[old], texts[now]] = marked(lines[old].text, lines[now].text);
    }
  }
  return texts;
}

/** It may well turn out the same, so it is not shown as removed. */
function BecomesUnknown({ before }: { before: string }) {
  const [isWhole, setWhole] = useState(before.length <= LONGEST_PREVIEW);
  return (
    <>
      {isWhole ? before : before.slice(0, LONGEST_PREVIEW)}
      {!isWhole && (
        <button class="inline" aria-label="Show the whole value" onClick={() => setWhole(true)}>
          …
        </button>
      )}{" "}
      → <em>{UNKNOWN}</em>
    </>
  );
}

function Values({ before, after }: Attribute) {
  if (typeof after !== "string") return <del>{before}</del>;
  if (typeof before !== "string") return after === UNKNOWN ? <em>{after}</em> : <ins>{after}</ins>;
  return after === UNKNOWN ? <BecomesUnknown before={before} /> : <Replacement before={before} after={after} />;
}

function AttributeRow({ attribute }: { attribute: Attribute }) {
  const { path, before, after, lines, note, forces_replacement } = attribute;
  const hasBefore = typeof before === "string";
  const hasAfter = typeof after === "string";
  const sign = hasBefore === hasAfter ? "" : hasAfter ? "+ " : "− ";
  return (
    <>
      <dt>{sign + path}</dt>
      <dd>
        {!lines && <Values {...attribute} />}
        {note && <span class="quiet note">{note}</span>}
        {lines && hasBefore && hasAfter && differInSpacesOnly(before, after) && (
          <span class="quiet note">only spaces change</span>
        )}
        {forces_replacement && <Badge of="replace">forces replacement</Badge>}
      </dd>
      {lines && (
        <dd class="lines">
          {textsOf(lines).map((text, index) => (
            <div class={lines[index].mark}>
              {SIGNS[lines[index].mark]} {text}
            </div>
          ))}
        </dd>
      )}
    </>
  );
}

export function Attributes({ of }: { of: Attribute[] }) {
  return (
    <dl>
      {of.map((attribute) => (
        <AttributeRow attribute={attribute} />
      ))}
    </dl>
  );
}
