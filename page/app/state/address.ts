// The address holds the screen and its filters, so that Back and links work.
import { useLayoutEffect, useState } from "preact/hooks";
import { queryOf } from "../api/client";

export type Query = Record<string, string | null | undefined>;

export function address(): { path: string; query: Record<string, string | undefined> } {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? ["", "", ""];
  return { path, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const hrefOf = (path: string, query: Query) => `#/${path}${queryOf(query)}`;

/** Changes some parameters of this screen's address. Only a `push` is a step for Back. */
export function setQuery(changes: Query, how: "push" | "replace"): void {
  const { path, query } = address();
  const href = hrefOf(path, { ...query, ...changes });
  if (href === location.hash) return;
  history[`${how}State`](null, "", href);
  dispatchEvent(new Event("hashchange"));
}

export function useAddress(): ReturnType<typeof address> {
  const [, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address();
}

export function useTitle(title: string): void {
  useLayoutEffect(() => {
    document.title = title;
  }, [title]);
}
