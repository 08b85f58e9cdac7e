// The token that reaches the API: the command's key for `plangate ui`, or an ID token from the sign-in.
import { settings } from "./settings";
import type { Trouble } from "./trouble";

/** The key is for every tab, and is worth nothing once the command has ended. An ID token stays in its tab. */
const tokens = settings.issuer ? sessionStorage : localStorage;

/**
 * Each sign-out puts a new mark in the storage that all tabs share, and a tab keeps the mark that it signed in under.
 * So a tab that could not hear of a sign-out, because it was on another site, still finds out before its next call.
 */
const MARK = "last sign-out";
const MUST_LOG_IN = "must log in";

let whenSignedOut = () => {};

export function base64url(bytes: Uint8Array): string {
  return btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}

export const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/** If there has been a sign-out since this tab signed in, forgets the token and what was typed. Returns whether so. */
export function followSignOut(): boolean {
  if (sessionStorage.getItem(MARK) === localStorage.getItem(MARK)) return false;
  // An answer that was still on its way may have stored something since. That must not stop the next sign-in.
  const hadBegun = ["attempt", "person"].some((key) => sessionStorage.getItem(key) !== null);
  sessionStorage.clear();
  if (hadBegun) whenSignedOut();
  return hadBegun;
}

export function onSignOut(listener: () => void): void {
  if (!settings.issuer) return;
  whenSignedOut = listener;
  addEventListener("storage", followSignOut);
  addEventListener("pageshow", followSignOut);
}

export function token(): string | null {
  if (settings.issuer) followSignOut();
  return tokens.getItem("token");
}

/** What the ID token says. Only the API checks that it is true. */
export function claims(): Record<string, unknown> {
  const payload = tokens.getItem("token")?.split(".")[1];
  if (!payload) return {};
  const bytes = Uint8Array.from(atob(payload.replaceAll("-", "+").replaceAll("_", "/")), (one) => one.charCodeAt(0));
  return JSON.parse(new TextDecoder().decode(bytes));
}

export const hasExpired = () => Number(claims().exp) * 1000 <= Date.now();

/** Returns whether the provider must ask for a login. Its own session would sign the last person in unasked. */
export function beginSignIn(): boolean {
  const mark = localStorage.getItem(MARK);
  if (mark) sessionStorage.setItem(MARK, mark);
  return localStorage.getItem(MUST_LOG_IN) !== null;
}

/** What was typed in this tab is kept only for the person who typed it. */
export function keepToken(given: string): void {
  tokens.setItem("token", given);
  if (!settings.issuer) return;
  const person = JSON.stringify([claims().iss, claims().sub]);
  if (sessionStorage.getItem("person") !== person) sessionStorage.removeItem("drafts");
  sessionStorage.setItem("person", person);
  sessionStorage.removeItem("accepted");
  localStorage.removeItem(MUST_LOG_IN);
}

export function noteAccepted(): void {
  sessionStorage.setItem("accepted", "yes");
}

function signInAgain(): void {
  tokens.removeItem("token");
  location.reload();
}

export function changeAccount(): void {
  localStorage.setItem(MUST_LOG_IN, "yes");
  signInAgain();
}

export function signOut(): void {
  localStorage.setItem(MUST_LOG_IN, "yes");
  localStorage.setItem(MARK, random());
  followSignOut();
}

/** API Gateway gives no reason for refusing a token, so this works out the likely one. */
export function whyRefused(): Trouble {
  const { iss, aud } = claims();
  const expired = {
    message: "Your sign-in has expired.",
    hint: "What you have typed is kept.",
    remedy: { label: "Sign in again", act: signInAgain },
  };
  const wrong = (message: string, hint: string) => ({
    message,
    hint,
    remedy: { label: "Try again", act: signInAgain },
  });
  if (sessionStorage.getItem("accepted")) return expired;
  if (iss !== settings.issuer) {
    return wrong(
      `Your token is from the issuer ${iss}, and plangate trusts only ${settings.issuer}.`,
      "An admin sets the stack’s ReviewIssuer to the very same text as the provider’s.",
    );
  }
  if (![aud].flat().includes(settings.client)) {
    return wrong(
      `Your token is for the client ${aud}, and not for ${settings.client}.`,
      "An admin checks the stack’s ReviewClientId.",
    );
  }
  if (hasExpired()) return expired;
  return wrong(
    "The API does not accept your token.",
    "An admin checks that the provider signs with RSA, and that AWS can reach its keys.",
  );
}
