// Shows the view that the address names, and keeps it fresh.
import { address } from "./address.js";
import { call } from "./api.js";
import { fill, h, keep } from "./dom.js";
import { fleetView } from "./fleet.js";
import { problem, who } from "./parts.js";
import { provisionerView } from "./provisioner.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { settings } from "./settings.js";
import { authenticate, signOut } from "./signin.js";

const AFTER_TROUBLE = 5000;
const [account, trouble, main] = [h("div", { class: "account" }), h("div", { class: "trouble" }), h("main", { tabindex: "-1" })];
const links = [h("a", { href: "#/", class: "brand" }, "plangate"), h("a", { href: "#/" }, "Fleet"), h("a", { href: "#/runs" }, "Runs")];
document.body.append(h("header", {}, h("nav", {}, links), account), trouble, main);

/** @type {{path: string, view: View} | null} */
let current = null;
let isSignedOut = false;

/** @param {string} path @returns {View} */
function viewOf(path) {
  const [, kind, id] = /^(runs|provisioners)\/([\w-]+)$/.exec(path) ?? [];
  if (kind) return kind === "runs" ? runView(id) : provisionerView(id);
  return path === "runs" ? runsView() : fleetView();
}

/** One refresh at a time, so that an older answer never replaces a newer one. @param {View} view */
async function keepFresh(view) {
  let [isWanted, wake] = [true, () => {}];
  const hurry = () => {
    isWanted = true;
    wake();
  };
  const onReturn = () => document.hidden || hurry();
  addEventListener("refresh", hurry);
  document.addEventListener("visibilitychange", onReturn);
  while (view.element.isConnected) {
    /** @type {number | null} */
    let pause = null;
    if (isWanted || !document.hidden) {
      isWanted = false;
      try {
        pause = await view.refresh();
        if (view.element.isConnected) keep(trouble);
      } catch (failure) {
        if (view.element.isConnected) keep(trouble, problem(failure));
        pause = AFTER_TROUBLE;
      }
    }
    if (isWanted) continue;
    await new Promise((done) => {
      wake = () => done(null);
      if (pause !== null) setTimeout(done, pause);
    });
  }
  removeEventListener("refresh", hurry);
  document.removeEventListener("visibilitychange", onReturn);
}

function show() {
  if (location.hash.startsWith("#key=")) return location.reload();
  if (isSignedOut) return;
  const { path } = address();
  const isNew = current?.path !== path;
  if (!current || isNew) {
    current = { path, view: viewOf(path) };
    keep(trouble);
    document.querySelector("dialog")?.close();
    fill(main, current.view.element).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  current.view.readAddress?.();
  // A view that is gone hears this too, and ends its loop.
  dispatchEvent(new Event("refresh"));
  if (isNew) keepFresh(current.view);
}

function leave() {
  signOut();
  isSignedOut = true;
  for (const part of [account, trouble]) fill(part);
  fill(main, h("h1", {}, "You are signed out"), h("p", {}, h("button", { class: "primary", click: () => location.reload() }, "Sign in")));
}

async function showAccount() {
  const leaving = settings.issuer && h("button", { class: "chip", click: leave }, "Sign out");
  fill(account, leaving);
  // The view says it if this fails.
  const me = await call("/me").catch(() => null);
  if (me && !isSignedOut) account.prepend(h("span", { title: `Groups: ${me.groups.join(", ") || "none"}` }, who(me.name)));
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || /** @type {Element} */ (event.target).matches("input, textarea, select")) return;
  event.preventDefault();
  /** @type {HTMLElement | null} */ (document.querySelector("[type=search]"))?.focus();
});
addEventListener("trouble", (event) => keep(trouble, problem(/** @type {CustomEvent} */ (event).detail)));
addEventListener("storage", ({ key, newValue }) => key === "signed out" && newValue && leave());

try {
  await authenticate();
  addEventListener("hashchange", show);
  show();
  await showAccount();
} catch (failure) {
  fill(main, h("h1", {}, "You are not signed in"), problem(failure));
}
