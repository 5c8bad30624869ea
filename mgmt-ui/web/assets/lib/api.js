/** @typedef {Record<string, string | number | boolean | undefined>} Query */
/** @typedef {"POST" | "PUT" | "DELETE"} Method */

const readTimeout = 15_000;
const writeTimeout = 30_000;

/** The broker's refusal, with its reason as the message. */
export class Refusal extends Error {
  /** @param {number} status @param {{error?: string, reason?: string}} body */
  constructor(status, body) {
    super(body.reason);
    this.status = status;
    this.code = body.error;
  }
}

export class Unreachable extends Error {}

/** @param {unknown} error */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const isLoggedOut = (error) => error instanceof Refusal && error.code === "not_authorized";

/**
 * Builds a path, escaping each name in it: path`queues/${vhost}/${name}`.
 * @param {TemplateStringsArray} parts @param {...string} names
 */
export function path(parts, ...names) {
  // A browser resolves these even when they are escaped, so the request would go to another object.
  const dots = names.find((name) => name === "." || name === "..");
  if (dots) throw new Error(`A browser cannot put the name “${dots}” in a URL. Use the cairnmq command for it.`);
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/** Leaves out what is empty. @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "" && value !== false);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** Keeps the digits of an integer that a number would round. @param {string} text @returns {any} */
export function parseJSON(text) {
  const { rawJSON } = /** @type {any} */ (JSON);
  /** @param {string} _ @param {unknown} value @param {{source?: string}} [context] */
  const exact = (_, value, context) => (/^-?\d{16,}$/.test(context?.source ?? "") && !Number.isSafeInteger(value) ? rawJSON(context?.source) : value);
  return JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);
}

export const silence = "The broker does not answer.";

const lost = () => Promise.reject(new Unreachable(silence));

/** @param {string} target @param {RequestInit} options @returns {Promise<Response>} One that succeeded. */
async function open(target, options) {
  // X-Requested-With keeps the browser from showing a login dialog of its own.
  const headers = { "X-Requested-With": "cairnmq", "Content-Type": "application/json", ...options.headers };
  const response = await fetch(`api/${target}`, { ...options, headers }).catch(lost);
  if (response.ok) return response;
  if (response.headers.get("Content-Type") === "application/json") throw new Refusal(response.status, await response.json().catch(lost));
  throw new Unreachable(`The broker, or a proxy before it, answers ${response.status}.`);
}

/** @param {string} target @param {RequestInit} options @returns {Promise<{text: string, status: number, headers: Headers}>} */
export async function exchange(target, options) {
  const response = await open(target, { signal: AbortSignal.timeout(writeTimeout), ...options });
  return { text: await response.text().catch(lost), status: response.status, headers: response.headers };
}

/** Unlike an EventSource, this can tell why it was refused. @param {string} target @param {AbortSignal} signal */
export async function openStream(target, signal) {
  const { body } = await open(target, { signal });
  return /** @type {NonNullable<typeof body>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
}

/** These paths are about all shards of a cluster. A page shows what the others have if one does not answer. */
const acrossShards = /^(overview|audit|vhosts|queues|exchanges|bindings|connections|channels|consumers|policies|operator-policies|shovels)$/;

/** @type {Set<string>} */
let missingShards = new Set();

/** Returns the shards that answers have lacked since it was last called. */
export function takeMissingShards() {
  const missing = [...missingShards];
  missingShards = new Set();
  return missing;
}

/** @param {string} target @param {Query} [query] @returns {Promise<any>} */
export async function get(target, query = {}) {
  const { text, headers } = await exchange(target + queryString({ ...query, partial: acrossShards.test(target) }), { signal: AbortSignal.timeout(readTimeout) });
  for (const shard of headers.get("Cairnmq-Missing-Shards")?.split(",") ?? []) missingShards.add(shard);
  return parseJSON(text);
}

/** @param {Method} method @param {string} target @param {unknown} [body] @returns {Promise<{status: number, headers: Headers, body: any}>} */
export async function request(method, target, body) {
  const { text, status, headers } = await exchange(target, { method, body: JSON.stringify(body) });
  return { status, headers, body: text ? parseJSON(text) : null };
}

/** @param {Method} method @param {string} target @param {unknown} [body] */
export const send = async (method, target, body) => (await request(method, target, body)).body;

/**
 * A PUT of a user, a vhost or a shovel that cannot overwrite one by mistake, or bring a deleted one back.
 * @param {"new" | "existing"} which @param {string} target @param {unknown} body
 */
export const putOnly = (which, target, body) =>
  exchange(target, { method: "PUT", body: JSON.stringify(body), headers: { [which === "new" ? "If-None-Match" : "If-Match"]: "*" } });

/**
 * Turns a refusal into a value, for a part of a page that the rest can do without.
 * @template T @param {Promise<T>} request @returns {Promise<T | Refusal>}
 */
export const orRefusal = (request) => request.catch((error) => (error instanceof Refusal && !isLoggedOut(error) ? error : Promise.reject(error)));

/** The name of an exchange in a path, where the default exchange's cannot be empty. @param {string} name */
export const exchangeName = (name) => name || "amq.default";
