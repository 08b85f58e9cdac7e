// Plain functions of text.

/** All that can move a cursor, or reorder or break a line. It is `is_control` in the base crate. */
const CONTROLS = /[^\P{Cc}\n\t]|[\p{Bidi_Control}\u2028\u2029]/gu;

export const escapeOf = (mark: string) => (mark === "\r" ? "\\r" : `\\u{${mark.codePointAt(0)?.toString(16)}}`);

export const visible = (text: string) => text.replace(CONTROLS, escapeOf);

export const inWords = (name: string) => name.replaceAll("_", " ");

/** So that `app-9` comes before `app-10`. */
export const byName = new Intl.Collator([], { numeric: true }).compare;

export const plural = (count: number, noun: string) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** Such as `a, b, c and 9 more`. */
export function someOf(names: string[], most = 3): string {
  const more = names.length - most;
  return more > 1 ? `${names.slice(0, most).join(", ")} and ${more.toLocaleString()} more` : names.join(", ");
}

/** Tells whether a text has each word of `search`, in any case. */
export function matcher(search: string): (text: string) => boolean {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => lower.includes(word));
  };
}

export function duration(seconds: number): string {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** A value as a command line gives it: what is no string is written as JSON. */
export const asText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

/** How many times each name comes, in the order of their first coming. */
export function tally<Name>(names: Name[]): [Name, number][] {
  return [...Map.groupBy(names, (name) => name)].map(([name, all]) => [name, all.length]);
}

const HOSTS: Record<string, string> = { github: "GitHub", gitlab: "GitLab", gitea: "Gitea", bitbucket: "Bitbucket" };

/** What to call an account. `person` is the API's name for whoever has it, where it gives one. */
export function nameOf(account: string, person?: string): string {
  const [, kind, rest] = /^(\w+):(.*)$/.exec(account) ?? [];
  if (kind === "plangate") return `plangate (${rest})`;
  if (kind === "jwt") return `a job (${rest})`;
  // A shared role, and a decision that nobody signed, name no person.
  if (person && !/^arn:|^\(/.test(person)) return person;
  if (kind === "oidc") return rest;
  if (Object.hasOwn(HOSTS, kind)) return `${rest} on ${HOSTS[kind]}`;
  if (kind !== "arn") return account;
  const [type, ...names] = account.split(":").slice(5).join(":").split("/");
  const last = names.at(-1) ?? type;
  if (type === "role") return `role ${last}`;
  // Only Identity Center pins the name of a session. Whoever assumes another role picks it.
  if (type === "assumed-role" && !names[0].startsWith("AWSReservedSSO_")) return `role ${names[0]} (${last})`;
  return last;
}
