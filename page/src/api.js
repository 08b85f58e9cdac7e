// The API, and the token that reaches it: the command's own for `plangate ui`, or an ID token from the sign-in.

/** @type {Settings} */
export const settings = JSON.parse(document.getElementById("settings")?.textContent ?? "{}");
const here = location.origin + location.pathname;

/** @param {ArrayBuffer | Uint8Array} bytes */
const encoded = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const random = () => encoded(crypto.getRandomValues(new Uint8Array(32)));
const provider = async () => (await fetch(`${settings.issuer?.replace(/\/$/, "")}/.well-known/openid-configuration`)).json();

/** OpenID Connect's authorization code flow with PKCE. The page is left, so it never returns. */
async function signIn() {
  const attempt = { state: random(), verifier: random(), hash: location.hash };
  const url = new URL((await provider()).authorization_endpoint);
  const query = {
    response_type: "code",
    client_id: settings.client ?? "",
    redirect_uri: here,
    scope: "openid email profile",
    state: attempt.state,
    code_challenge: encoded(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier))),
    code_challenge_method: "S256",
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
  const hint = "Reload the page to sign in again.";
  if (answer.get("state") !== attempt.state) throw { message: "This sign-in did not start here.", hint };
  if (answer.has("error")) throw { message: `The sign-in failed: ${answer.get("error")}`, hint };
  const body = new URLSearchParams({
    grant_type: "authorization_code",
    code: answer.get("code") ?? "",
    client_id: settings.client ?? "",
    redirect_uri: here,
    code_verifier: attempt.verifier,
  });
  const tokens = await (await fetch((await provider()).token_endpoint, { method: "POST", body })).json();
  if (!tokens.id_token) throw { message: `The sign-in failed: ${tokens.error}`, hint };
  sessionStorage.setItem("token", tokens.id_token);
}

export async function authenticate() {
  const answer = new URLSearchParams(location.search);
  if (!settings.issuer && location.hash.startsWith("#key=")) {
    sessionStorage.setItem("token", location.hash.slice("#key=".length));
    history.replaceState(null, "", here);
  } else if (settings.issuer && answer.has("state")) await finishSignIn(answer);
  else if (settings.issuer && !sessionStorage.getItem("token")) await signIn();
}

/** @param {string} path @param {object} [body] @returns {Promise<any>} */
export async function call(path, body) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}`, "content-type": "application/json" };
  const response = await fetch(settings.api + path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (response.ok) return response.json();
  if (response.status === 401 && settings.issuer) {
    sessionStorage.removeItem("token");
    throw { message: "Your sign-in has expired.", hint: "Reload the page to sign in again." };
  }
  throw (await response.json().catch(() => ({}))).error ?? { message: `The API answered ${response.status}.` };
}

/** Follows a list's pages. @param {string} path With a query. @returns {Promise<any[]>} */
export async function all(path, most = Infinity) {
  const items = [];
  for (let cursor = ""; items.length < most; ) {
    const page = await call(path + cursor);
    items.push(...page.items);
    if (!page.next) break;
    cursor = `&cursor=${encodeURIComponent(page.next)}`;
  }
  return items;
}
