import { get, path, send } from "./api.js";
import { parameter } from "./route.js";

/** @typedef {"configure" | "write" | "read"} Right */
/** @typedef {(right: Right, name?: string) => boolean} May Without a name, it asks whether the user has the right on anything. */

/**
 * The user is undefined until the broker has said. An administrator sees all vhosts, also those without a permission.
 * loggedOut is set when the user has ended the login by choice.
 * @type {{user: import("./types.js").User | null | undefined, vhosts: string[], permitted: string[], loggedOut: boolean, hasProvider: boolean}}
 */
export const session = { user: undefined, vhosts: [], permitted: [], loggedOut: false, hasProvider: false };

/** @param {"monitoring" | "policymaker" | "administrator"} tag */
export const userIs = (tag) => session.user?.tags.some((held) => held === tag || held === "administrator") ?? false;

export async function loadSession() {
  const { user, vhosts: permitted = [], provider: hasProvider = false } = await get("login");
  /** @type {{name: string}[] | null} */
  const all = user?.tags.includes("administrator") ? await get("vhosts", { columns: "name" }) : null;
  Object.assign(session, { user, permitted, hasProvider, vhosts: all?.map(({ name }) => name) ?? permitted });
}

export function currentVHost() {
  const choices = session.permitted.length ? session.permitted : session.vhosts;
  return parameter("vhost") || (choices.includes("/") ? "/" : (choices[0] ?? "/"));
}

/** The broker does the matching, since its patterns are not JavaScript's. @param {string} vhost @param {string[]} [names] @returns {Promise<May>} */
export async function loadRights(vhost, names = []) {
  /** @type {{any: Right[], items: {name: string, rights: Right[]}[]}} */
  const { any, items } = await send("POST", path`rights/${vhost}`, { names: [...new Set(names)] });
  const byName = new Map(items.map(({ name, rights }) => [name, rights]));
  return (right, name) => (name === undefined ? any : (byName.get(name) ?? byName.get(name || "amq.default") ?? [])).includes(right);
}
