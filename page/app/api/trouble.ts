// What the page throws and shows when something goes wrong.
import type { Code } from "./schema";

/** A failure of the API's, or of the page's own. */
export interface Trouble {
  code?: Code;
  message: string;
  hint?: string;
  /** A button that mends it. */
  remedy?: { label: string; act(): void };
}

/** An `Error` has a message too. */
export const asTrouble = (thrown: unknown) => thrown as Trouble;
