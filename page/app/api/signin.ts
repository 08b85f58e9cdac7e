// OpenID Connect's authorization code flow with PKCE.
import { base64url, beginSignIn, followSignOut, hasExpired, keepToken, random, token } from "./session";
import { settings } from "./settings";
import type { Trouble } from "./trouble";

const PROVIDER_SECONDS = 10;
const CHECK_THE_ISSUER = "An admin checks the stack’s ReviewIssuer.";
const here = location.origin + location.pathname;

/** With no token, loading the page signs in. */
function failure(message: string, hint?: string): Trouble {
  return { message, hint, remedy: { label: "Try again", act: () => location.reload() } };
}

async function askProvider(url: string, request?: RequestInit): Promise<Record<string, string>> {
  const name = `The sign-in provider, ${new URL(url).host},`;
  let response: Response;
  try {
    response = await fetch(url, { ...request, signal: AbortSignal.timeout(PROVIDER_SECONDS * 1000) });
  } catch (error) {
    if (!(error instanceof TypeError)) throw failure(`${name} has not answered in ${PROVIDER_SECONDS} seconds.`);
    throw failure(`${name} cannot be reached.`, "It may be down, or may not allow calls from this page’s address.");
  }
  const answer = await response.json().catch(() => null);
  if (answer?.error) throw failure(`${name} refused the sign-in: ${answer.error_description ?? answer.error}`);
  if (response.status !== 200) throw failure(`${name} answered with status ${response.status}.`);
  if (!answer) throw failure(`${name} did not answer as an OIDC provider does.`, CHECK_THE_ISSUER);
  return answer;
}

async function endpoint(name: string): Promise<string> {
  const url = (await askProvider(`${settings.issuer?.replace(/\/$/, "")}/.well-known/openid-configuration`))[name];
  if (!/^https?:\/\//.test(url)) throw failure(`The sign-in provider names no ${name}.`, CHECK_THE_ISSUER);
  return url;
}

/** The page is left, so it never returns. */
async function signIn(): Promise<never> {
  const attempt = { state: random(), verifier: random(), hash: location.hash };
  const url = new URL(await endpoint("authorization_endpoint"));
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const query = {
    response_type: "code",
    client_id: settings.client ?? "",
    redirect_uri: here,
    scope: settings.scopes ?? "openid",
    state: attempt.state,
    code_challenge: base64url(new Uint8Array(challenge)),
    code_challenge_method: "S256",
    ...(beginSignIn() && { prompt: "login" }),
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  sessionStorage.setItem("attempt", JSON.stringify(attempt));
  location.assign(url);
  return new Promise(() => {});
}

async function finishSignIn(answer: URLSearchParams): Promise<void> {
  const attempt = JSON.parse(sessionStorage.getItem("attempt") ?? "{}");
  sessionStorage.removeItem("attempt");
  history.replaceState(null, "", here + (attempt.hash ?? ""));
  if (answer.get("state") !== attempt.state) throw failure("This sign-in did not start here.");
  if (answer.has("error")) {
    throw failure(
      `The sign-in provider refused the sign-in: ${answer.get("error_description") ?? answer.get("error")}`,
    );
  }
  const body = new URLSearchParams({
    grant_type: "authorization_code",
    code: answer.get("code") ?? "",
    client_id: settings.client ?? "",
    redirect_uri: here,
    code_verifier: attempt.verifier,
  });
  const given = await askProvider(await endpoint("token_endpoint"), { method: "POST", body });
  if (!given.id_token) throw failure("The sign-in provider gave no ID token.");
  keepToken(given.id_token);
}

function takeKey(): void {
  if (!location.hash.startsWith("#key=")) return;
  keepToken(location.hash.slice("#key=".length));
  history.replaceState(null, "", here);
}

/** Returns false if the person has signed out in another tab. */
export async function authenticate(): Promise<boolean> {
  if (!settings.issuer) {
    takeKey();
    // A new `plangate ui` on the same port has a new key.
    addEventListener("hashchange", () => location.hash.startsWith("#key=") && location.reload());
    return true;
  }
  if (followSignOut()) {
    history.replaceState(null, "", here + location.hash);
    return false;
  }
  const answer = new URLSearchParams(location.search);
  if (answer.has("state")) await finishSignIn(answer);
  else if (!token() || hasExpired()) await signIn();
  return token() !== null;
}
