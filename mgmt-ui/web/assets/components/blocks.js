// The small pieces that every page is made of.
import { exchangeName } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { asText } from "../lib/format.js";
import { href } from "../lib/route.js";
import { session, userIs } from "../lib/session.js";

/** @import {Child} from "../lib/dom.js" */

/** @param {Child} title @param {Child} subtitle @param {...Child} actions */
export const heading = (title, subtitle, ...actions) =>
  h("header.heading", null, h("div", null, h("h1", null, title), h("p.muted", null, subtitle)), h("div.actions", null, actions));

/** @param {string} title @param {Child} actions @param {...Child} content */
export const card = (title, actions, ...content) =>
  h("section.card", { "aria-label": title }, h("header", null, h("h2", null, title), h("div.actions", null, actions)), content);

/** @param {string} label @param {(event: Event) => unknown} onclick @param {{class?: "primary" | "danger", disabled?: boolean, "aria-label"?: string}} [props] */
export const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

/** A button in a row, which says to a screen reader what it acts on. @param {string} label @param {string} object @param {() => unknown} onclick */
export const rowButton = (label, object, onclick) => button(label, onclick, { "aria-label": `${label} ${object}` });

/** @param {Child} text @param {"warn" | "bad"} [tone] */
export const badge = (text, tone) => h("span.badge", { class: tone }, text);

/** @param {...Child} advice What to do next. */
export const empty = (...advice) => h("p.empty", null, advice);

/** @param {Child} reason */
export const problem = (reason) => h("p.problem", { role: "alert" }, reason);

/** @param {Child} text */
export const warning = (text) => h("p.warning", null, text);

/** @param {string} label @param {number} done @param {number} [total] Without it the bar only shows that work goes on. */
export const progress = (label, done, total) => h("progress", { key: Boolean(total), "aria-label": label, max: total || undefined, value: total ? done : undefined });

/** @param {[label: string, value: Child, note?: Child][]} figures */
export const tiles = (figures) => h("dl.tiles", null, figures.map(([label, value, note]) =>
  h("div", null, h("dt", null, label), h("dd", null, value, note && h("small", null, note)))));

/** @param {Record<string, unknown>} table */
export const facts = (table) => h("dl.facts", null, Object.entries(table).map(([name, value]) => [h("dt", null, name), h("dd", null, asText(value))]));

/** @param {string} name @param {string} [vhost] */
export const queueLink = (name, vhost) => h("a.name", { href: href("queues", name, vhost ? { vhost } : {}) }, name);

/** @param {string} name */
export const exchangeLink = (name) => h("a.name", { href: href("exchanges", exchangeName(name)) }, name || "(default)");

/** Only a monitor may open another user's connection. @param {string} name @param {string} shownName @param {string | undefined} user */
export const connectionLink = (name, shownName, user) =>
  (user === session.user?.name || userIs("monitoring") ? h("a.name", { href: href("connections", name) }, shownName) : h("span.name", null, shownName));

/** @param {string} label @param {[text: string, target: string, current: boolean][]} links */
export const tabs = (label, links) => h("nav.tabs", { "aria-label": label },
  links.map(([text, target, current]) => h("a", { href: target, "aria-current": current && "page" }, text)));
