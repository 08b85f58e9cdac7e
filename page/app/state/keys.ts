import { useLayoutEffect } from "preact/hooks";

/** Single keys, which are not heard while someone types or a dialog is open. */
export function useKeys(actions: Record<string, (() => void) | undefined>): void {
  useLayoutEffect(() => {
    const listen = (event: KeyboardEvent) => {
      const isBusy = (event.target as Element).matches("input, textarea, select") || document.querySelector("dialog");
      const act = actions[event.key];
      if (!act || isBusy || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      act();
    };
    document.addEventListener("keydown", listen);
    return () => document.removeEventListener("keydown", listen);
  });
}
