// Finds the characters in which two texts differ.
import { diffArrays, diffChars } from "diff";

export interface Piece {
  text: string;
  isChanged: boolean;
}

/** Past this many edits two texts are simply different, and finding them would take long. */
const MOST_WORD_EDITS = 200;
const MOST_LETTER_EDITS = 12;
/** A longer word, such as a hash or an encoded script, is compared letter by letter. */
const LONGEST_WORD = 16;

const wordsOf = (text: string) => text.match(/[\p{L}\p{N}]+|[^]/gu) ?? [];
const whole = (text: string, isChanged: boolean): Piece[] => (text ? [{ text, isChanged }] : []);

/** What takes the place of `removed`, for each side. */
function replacement(removed: string, added: string): [Piece[], Piece[]] {
  const isLong = Math.min(removed.length, added.length) > LONGEST_WORD;
  const changes = isLong && diffChars(removed, added, { maxEditLength: MOST_LETTER_EDITS });
  if (!changes) return [whole(removed, true), whole(added, true)];
  return [
    changes.filter((one) => !one.added).map((one) => ({ text: one.value, isChanged: one.removed })),
    changes.filter((one) => !one.removed).map((one) => ({ text: one.value, isChanged: one.added })),
  ];
}

/** The spaces are real, or escapes in JSON. */
export function differInSpacesOnly(before: string, after: string): boolean {
  const bare = (text: string) => text.replace(/[\s\p{Cf}]|\\[ntr]/gu, "");
  return before !== after && bare(before) === bare(after);
}

/** Each text in pieces. Null if they have too little in common for marks to help. */
export function compare(before: string, after: string): [Piece[], Piece[]] | null {
  const changes = diffArrays(wordsOf(before), wordsOf(after), { maxEditLength: MOST_WORD_EDITS });
  if (!changes) return null;
  const sides: [Piece[], Piece[]] = [[], []];
  let removed = "";
  let added = "";
  const flush = (kept: string) => {
    replacement(removed, added).forEach((pieces, side) => sides[side].push(...pieces, ...whole(kept, false)));
    removed = "";
    added = "";
  };
  for (const change of changes) {
    const text = change.value.join("");
    if (change.removed) removed += text;
    else if (change.added) added += text;
    else flush(text);
  }
  flush("");
  const kept = sides[0].reduce((sum, piece) => sum + (piece.isChanged ? 0 : piece.text.length), 0);
  const isAlike = kept * 2 > Math.min(before.length, after.length) || differInSpacesOnly(before, after);
  return isAlike ? sides : null;
}
