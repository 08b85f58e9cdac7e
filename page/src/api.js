// Calls to the API.
import { settings } from "./settings.js";
import { expired, token } from "./signin.js";

/**
 * A number that JavaScript would round, or write otherwise, keeps its digits for `JSON.stringify`.
 * @param {string} _ @param {unknown} value @param {{source?: string}} [context]
 */
const keepDigits = (_, value, context) =>
  typeof value === "number" && context?.source && context.source !== String(value) ? JSON.rawJSON(context.source) : value;

/** @param {string} path @param {{method?: string, body?: object, key?: string}} [request] @returns {Promise<any>} */
export async function call(path, { body, method = body ? "POST" : "GET", key } = {}) {
  const headers = { authorization: `Bearer ${token()}`, "content-type": "application/json", ...(key && { "idempotency-key": key }) };
  let response, text;
  try {
    response = await fetch(settings.api + path, { method, headers, ...(body && { body: JSON.stringify(body) }), signal: AbortSignal.timeout(60_000) });
    text = await response.text();
  } catch {
    throw { message: "plangate cannot be reached.", hint: settings.issuer ? "Check your connection." : "See that the command which serves this page still runs." };
  }
  if (response.status === 401 && settings.issuer) throw expired();
  const isJson = response.headers.get("content-type")?.startsWith("application/json") && /^[[{]/.test(text);
  const answer = isJson ? JSON.parse(text, keepDigits) : null;
  if (response.ok && answer) return answer;
  throw answer?.error ?? { message: `The API answered with status ${response.status}.`, hint: answer?.message };
}

/** What has no value is left out. @param {Record<string, string | number | null | undefined>} values */
export const queryOf = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value).map(([name, value]) => [name, String(value)])));

/** A search that finds little takes several calls for one page. */
const MOST_CALLS = 10;

/**
 * Follows a list's pages until it has `most` items.
 * @param {string} path @param {Record<string, string | null | undefined>} query With the `cursor` to start from, if any.
 * @param {number} most
 * @returns {Promise<Page<any>>}
 */
export async function list(path, query, most) {
  const items = [];
  let next = query.cursor ?? null;
  for (let calls = 0; calls < MOST_CALLS && items.length < most && (!calls || next); calls++) {
    const page = await call(`${path}?${queryOf({ ...query, cursor: next, limit: Math.min(200, most - items.length) })}`);
    items.push(...page.items);
    next = page.next;
  }
  return { items, next };
}
