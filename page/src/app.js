// Shows the view that the address names, and keeps it fresh.
import { authenticate, settings } from "./api.js";
import { fill, h, problem } from "./dom.js";
import { fleetView, provisionerView } from "./fleet.js";
import { runView } from "./run.js";

const [trouble, main] = [h("div"), h("main", { tabindex: "-1" })];
document.body.append(h("header", {}, h(settings.run ? "span" : "a", { href: "#/", class: "brand" }, "plangate")), trouble, main);

async function show() {
  const [, kind, id] = /^#\/(runs|provisioners)\/([\w-]+)$/.exec(location.hash) ?? [];
  const { element, refresh } = settings.run || kind === "runs" ? runView(id) : kind ? provisionerView(id) : fleetView();
  fill(main, element).focus({ preventScroll: true });
  for (let pause = /** @type {number | null} */ (0); pause !== null; ) {
    await new Promise((done) => setTimeout(done, pause ?? 0));
    if (!element.isConnected) return;
    if (pause && document.hidden) continue;
    try {
      pause = await refresh();
      fill(trouble);
    } catch (failure) {
      fill(trouble, problem(failure));
      pause = 5000;
    }
  }
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  /** @type {HTMLElement | null} */ (document.querySelector("[type=search]"))?.focus();
});

try {
  if (!settings.run) await authenticate();
  addEventListener("hashchange", () => (location.hash.startsWith("#key=") ? location.reload() : settings.run || show()));
  await show();
} catch (failure) {
  fill(trouble, problem(failure));
}
