// Calls to the API. Routes, parameters and answers are checked against the OpenAPI document.
import type { paths } from "./schema";
import { noteAccepted, token, whyRefused } from "./session";
import { settings } from "./settings";

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

type Method = "get" | "post" | "put" | "delete";
type Route<M extends Method> = {
  [R in keyof paths]: paths[R][M] extends { responses: unknown } ? R : never;
}[keyof paths];
type Json<Content> = { content: { "application/json": Content } };
type Answer<Operation> = Operation extends { responses: { 200: Json<infer Body> } } ? Body : never;
type Item<Operation> = Answer<Operation> extends { items: (infer One)[] } ? One : never;
/** The names between braces. */
type Holes<R> = R extends `${string}{${infer Name}}${infer Rest}` ? Name | Holes<Rest> : never;
type Request<R, Operation> = Record<Holes<R>, string | number> & {
  query?: Operation extends { parameters: { query?: infer Query } }
    ? { [Name in keyof Query]?: Query[Name] | null }
    : never;
  body?: Operation extends { requestBody: Json<infer Body> } ? Body : never;
  /** The same key starts the same run. */
  key?: string;
};

export interface Listed<One> {
  items: One[];
  next: string | null;
}

/** A number that JavaScript would round, or write otherwise, keeps its digits for `JSON.stringify`. */
function keepDigits(_: string, value: unknown, context?: { source?: string }): unknown {
  const isAltered = typeof value === "number" && context?.source && context.source !== String(value);
  return isAltered ? JSON.rawJSON(context.source!) : value;
}

/** What has no value is left out. */
export function queryOf(values: object): string {
  const given = Object.entries(values).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function call<M extends Method, R extends Route<M>>(
  method: M,
  route: R,
  request: Request<R, paths[R][M]>,
): Promise<Answer<paths[R][M]>> {
  const { query, body, key } = request;
  const path = route.replace(/{(\w+)}/g, (_, name: Holes<R>) => encodeURIComponent(request[name]));
  const headers = {
    authorization: `Bearer ${token()}`,
    "content-type": "application/json",
    ...(key && { "idempotency-key": key }),
  };
  let response: Response;
  let text: string;
  try {
    response = await fetch(settings.api + path + queryOf(query ?? {}), {
      method: method.toUpperCase(),
      headers,
      ...(body && { body: JSON.stringify(body) }),
      signal: AbortSignal.timeout(60_000),
    });
    text = await response.text();
  } catch {
    const hint = settings.issuer ? "Check your connection." : "See that the command which serves this page still runs.";
    throw { message: "plangate cannot be reached.", hint };
  }
  if (response.status === 401 && settings.issuer) throw whyRefused();
  const isJson = response.headers.get("content-type")?.startsWith("application/json") && /^[[{]/.test(text);
  const answer = isJson ? JSON.parse(text, keepDigits) : null;
  if (!response.ok || !answer) {
    throw answer?.error ?? { message: `The API answered with status ${response.status}.`, hint: answer?.message };
  }
  if (route === "/me") noteAccepted();
  return answer;
}

/** A search that finds little takes several calls for one page. */
const MOST_CALLS = 10;
const MOST_IN_A_PAGE = 200;

/** Follows a list's pages until it has `most` items. If it gives a `next`, there may be more. */
export async function list<R extends Route<"get">>(
  route: R,
  request: Request<R, paths[R]["get"]>,
  most: number,
): Promise<Listed<Item<paths[R]["get"]>>> {
  type One = Item<paths[R]["get"]>;
  const found: Listed<One> = { items: [], next: (request.query as { cursor?: string })?.cursor ?? null };
  for (let calls = 0; calls < MOST_CALLS && found.items.length < most && (!calls || found.next); calls++) {
    const query = { ...request.query, cursor: found.next, limit: Math.min(MOST_IN_A_PAGE, most - found.items.length) };
    const page = (await call("get", route, { ...request, query } as typeof request)) as Listed<One>;
    found.items.push(...page.items);
    found.next = page.next ?? null;
  }
  return found;
}

/** Does `work` for each item, a few at a time, since an account may have little concurrency to spare. */
export async function forEach<One, Result>(items: One[], work: (item: One) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const queue = items.entries();
  const worker = async () => {
    for (const [index, item] of queue) results[index] = await work(item);
  };
  await Promise.all([worker(), worker(), worker()]);
  return results;
}
