// Loads what a screen shows, and keeps it fresh.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { asTrouble, type Trouble } from "../api/trouble";

const AFTER_TROUBLE = 5000;

/** What each load that is failing last threw. */
const troubles = new Map<symbol, Trouble>();
const listeners = new Set<(trouble: Trouble | undefined) => void>();
const firstTrouble = () => troubles.values().next().value;

function report(load: symbol, trouble?: Trouble): void {
  if (trouble) troubles.set(load, trouble);
  else troubles.delete(load);
  listeners.forEach((listener) => listener(firstTrouble()));
}

/** Why the screen cannot be loaded or refreshed, if it cannot. */
export function useTrouble(): Trouble | undefined {
  const [trouble, setTrouble] = useState(firstTrouble);
  useLayoutEffect(() => {
    listeners.add(setTrouble);
    return () => void listeners.delete(setTrouble);
  }, []);
  return trouble;
}

/** Has all that refreshes itself do so at once. */
export const refreshNow = () => dispatchEvent(new Event("refresh"));

/**
 * Calls `load` when `key` changes, and again after a failure. With `pause`, also after that many milliseconds, or never if
 * it gives null. One call goes at a time, so that an older answer never replaces a newer one.
 *
 * While `isStale`, the data is that of an earlier key.
 */
export function useLoad<Data>(
  key: string,
  load: () => Promise<Data>,
  pause?: (data: Data) => number | null,
): { data?: Data; isStale: boolean } {
  const [loaded, setLoaded] = useState<{ key: string; data: Data }>();
  const latest = useRef({ load, pause });
  latest.current = { load, pause };

  useLayoutEffect(() => {
    const id = Symbol(key);
    let timer = 0;
    let state: "idle" | "loading" | "wanted again" | "over" = "idle";
    const isOver = () => state === "over";

    async function loadOnce(): Promise<number | null> {
      try {
        const data = await latest.current.load();
        if (isOver()) return null;
        setLoaded({ key, data });
        report(id);
        return latest.current.pause?.(data) ?? null;
      } catch (failure) {
        if (isOver()) return null;
        setLoaded((old) => (old?.key === key ? old : undefined));
        report(id, asTrouble(failure));
        return AFTER_TROUBLE;
      }
    }

    async function refresh(): Promise<void> {
      clearTimeout(timer);
      if (state === "loading") state = "wanted again";
      if (state !== "idle") return;
      state = "loading";
      const wait = await loadOnce();
      if (isOver()) return;
      const isWantedAgain = state !== "loading";
      state = "idle";
      if (isWantedAgain) void refresh();
      else if (wait !== null) timer = setTimeout(() => document.hidden || refresh(), wait);
    }

    const hurry = () => (latest.current.pause || troubles.has(id)) && refresh();
    const onReturn = () => document.hidden || hurry();
    addEventListener("refresh", hurry);
    document.addEventListener("visibilitychange", onReturn);
    void refresh();
    return () => {
      state = "over";
      clearTimeout(timer);
      report(id);
      removeEventListener("refresh", hurry);
      document.removeEventListener("visibilitychange", onReturn);
    };
  }, [key]);

  return { data: loaded?.data, isStale: loaded?.key !== key };
}
