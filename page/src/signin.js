// The token that reaches the API: the command's key for `plangate ui`, or an ID token from the sign-in.
import { settings } from "./settings.js";

const here = location.origin + location.pathname;
const PROVIDER_SECONDS = 10;
/** The key is for every tab, and is worth nothing once the command has ended. An ID token stays in its tab. */
const tokens = settings.issuer ? sessionStorage : localStorage;

export const token = () => tokens.getItem("token");

/** @param {ArrayBuffer | Uint8Array} bytes */
const encoded = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
export const random = () => encoded(crypto.getRandomValues(new Uint8Array(32)));

/** With no token, loading the page signs in. What was typed is in the tab's storage. @param {string} message @returns {Failure} */
function signInFailure(message, label = "Try again", hint = "") {
  return { message, hint, remedy: { label, act: () => location.reload() } };
}

export function expired() {
  tokens.removeItem("token");
  return signInFailure("Your sign-in has expired.", "Sign in again", "What you have typed is kept.");
}

/** @param {string} url @param {RequestInit} [request] */
async function askProvider(url, request) {
  const name = `The sign-in provider, ${new URL(url).host},`;
  let status, text;
  try {
    const response = await fetch(url, { ...request, signal: AbortSignal.timeout(PROVIDER_SECONDS * 1000) });
    [status, text] = [response.status, await response.text()];
  } catch (error) {
    if (/** @type {Error} */ (error).name !== "TypeError") throw signInFailure(`${name} has not answered in ${PROVIDER_SECONDS} seconds.`);
    throw signInFailure(`${name} cannot be reached.`, "Try again", "It may be down, or may not allow calls from this page’s address.");
  }
  let answer;
  try {
    answer = JSON.parse(text);
  } catch {
    answer = null;
  }
  if (answer?.error) throw signInFailure(`${name} refused the sign-in: ${answer.error_description ?? answer.error}`);
  if (status !== 200) throw signInFailure(`${name} answered with status ${status}.`);
  if (!answer) throw signInFailure(`${name} did not answer as an OIDC provider does.`, "Try again", "An admin checks the stack’s ReviewIssuer.");
  return answer;
}

/** @param {string} name */
async function endpoint(name) {
  const url = (await askProvider(`${settings.issuer?.replace(/\/$/, "")}/.well-known/openid-configuration`))[name];
  if (!/^https?:\/\//.test(url)) throw signInFailure(`The sign-in provider names no ${name}.`, "Try again", "An admin checks the stack’s ReviewIssuer.");
  return url;
}

/** OpenID Connect's authorization code flow with PKCE. The page is left, so it never returns. */
async function signIn() {
  const attempt = { state: random(), verifier: random(), hash: location.hash };
  const url = new URL(await endpoint("authorization_endpoint"));
  const query = {
    response_type: "code",
    client_id: settings.client ?? "",
    redirect_uri: here,
    scope: settings.scopes ?? "openid",
    state: attempt.state,
    code_challenge: encoded(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier))),
    code_challenge_method: "S256",
    // The provider's own session outlives a sign-out here, and would sign the same person in unasked.
    ...(localStorage.getItem("signed out") && { prompt: "login" }),
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  sessionStorage.setItem("attempt", JSON.stringify(attempt));
  location.assign(url);
  await new Promise(() => {});
}

/** @param {URLSearchParams} answer */
async function finishSignIn(answer) {
  const attempt = JSON.parse(sessionStorage.getItem("attempt") ?? "{}");
  sessionStorage.removeItem("attempt");
  history.replaceState(null, "", here + (attempt.hash ?? ""));
  if (answer.get("state") !== attempt.state) throw signInFailure("This sign-in did not start here.");
  if (answer.has("error")) throw signInFailure(`The sign-in provider refused the sign-in: ${answer.get("error_description") ?? answer.get("error")}`);
  const body = new URLSearchParams({
    grant_type: "authorization_code",
    code: answer.get("code") ?? "",
    client_id: settings.client ?? "",
    redirect_uri: here,
    code_verifier: attempt.verifier,
  });
  const given = await askProvider(await endpoint("token_endpoint"), { method: "POST", body });
  if (!given.id_token) throw signInFailure("The sign-in provider gave no ID token.");
  tokens.setItem("token", given.id_token);
  localStorage.removeItem("signed out");
}

export async function authenticate() {
  const answer = new URLSearchParams(location.search);
  if (!settings.issuer && location.hash.startsWith("#key=")) {
    tokens.setItem("token", location.hash.slice("#key=".length));
    history.replaceState(null, "", here);
  } else if (settings.issuer && answer.has("state")) await finishSignIn(answer);
  else if (settings.issuer && !token()) await signIn();
}

/** Forgets the token and what was typed, in this tab. The others hear of it through `storage`. */
export function signOut() {
  sessionStorage.clear();
  localStorage.setItem("signed out", "yes");
}
