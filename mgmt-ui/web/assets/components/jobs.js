// A queue's keys, limits and de-duplication: what holds it back now, and what has done so.
import { h } from "../lib/dom.js";
import { clip, count, duration, plural, roughly } from "../lib/format.js";
import { badge, card, empty, problem, warning } from "./blocks.js";
import { table } from "./table.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Limit, Queue, TopKey} from "../lib/types.js" */

/** @type {Record<Limit, string>} */
export const limitStates = { rate: "at its rate limit", concurrency: "at its concurrency limit", keys: "waiting for its keys" };

/** These follow the queue's name, or "It". */
export const keysFull = "starts no new key, because the memory for keys is full. Consume or purge the queues that have many keys waiting, or raise --memory-limit.";
export const idsFull = "refuses messages with new ids, because the memory for ids is full. Shorten the windows for repeats, or raise --memory-limit.";

/** @type {Record<TopKey["waits_for"], string>} */
const waits = { concurrency: "an ack", retry: "a retry", rate: "its rate limit", turn: "its turn" };

const longestKey = 40;

/** @param {Queue} queue */
export const jobBadges = (queue) => [
  queue.ids_full && badge("refusing new ids", "bad"), queue.keys_full && badge("starts no new key", "bad"), queue.at_limit && badge(limitStates[queue.at_limit], "warn"),
];

/** @param {Queue} queue @param {string} name @returns {any} Undefined unless it is in force. */
const settingOf = (queue, name) => [...queue.effective_settings, ...queue.default_settings].find((setting) => setting.name === name)?.value;

/** @param {Queue} queue @param {"rate-limit" | "key-rate-limit"} name */
const rateOf = (queue, name) => settingOf(queue, name) && `${count(settingOf(queue, name))} in ${duration(settingOf(queue, "rate-period"))}`;

/** @param {Queue} queue @param {"max-concurrency" | "key-concurrency"} name */
const concurrencyOf = (queue, name) => settingOf(queue, name) && `${count(settingOf(queue, name))} out at once`;

/** Spells out invisible characters, since two keys that differ only in those would look alike. @param {string} key */
function keyName(key) {
  const visible = key.replace(/\p{C}/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
  return key === "" ? h("span.muted", null, "(no key)") : h("code.name", { title: visible }, clip(visible, longestKey));
}

/** @param {Queue} queue @returns {Child} */
function tellLimit(queue) {
  const backlog = plural(queue.messages_ready, "ready message");
  if (queue.at_limit === "rate") {
    const needs = (queue.messages_ready * settingOf(queue, "rate-period")) / settingOf(queue, "rate-limit");
    return [h("b", null, `At its rate limit of ${rateOf(queue, "rate-limit")}.`), ` The ${backlog} will take about ${roughly(Math.max(needs, 1000))}. More consumers would not help.`];
  }
  if (queue.at_limit === "concurrency") {
    return [h("b", null, `At its limit of ${concurrencyOf(queue, "max-concurrency")}.`), ` The ${backlog} will go as others are settled. More consumers would not help.`];
  }
  const [top] = queue.top_keys ?? [];
  return [
    h("b", null, "Every ready message waits for its key."),
    top && [" The fullest, ", keyName(top.key), `, has ${count(top.messages_ready)} and waits for ${waits[top.waits_for]}.`],
    " More consumers would not help.",
  ];
}

/** @param {Queue} queue */
function tellNoLimit({ paused, messages_ready: ready, consumers, long_poll_workers: workers }) {
  if (paused) return "It is paused.";
  if (ready === 0) return "No message is ready.";
  return consumers + workers === 0 ? "It has no consumer." : "It goes as fast as its consumers take messages.";
}

/** @param {Queue} queue @returns {{limit: Limit, title: string, allows: string}[]} Those that it has, or has spent time at. */
function limitsOf(queue) {
  const ofKeys = [concurrencyOf(queue, "key-concurrency"), rateOf(queue, "key-rate-limit")].filter(Boolean).join(", ");
  return [
    { limit: /** @type {const} */ ("rate"), title: "Rate", allows: rateOf(queue, "rate-limit") },
    { limit: /** @type {const} */ ("concurrency"), title: "Concurrency", allows: concurrencyOf(queue, "max-concurrency") },
    { limit: /** @type {const} */ ("keys"), title: "Each key", allows: ofKeys },
  ].filter(({ limit, allows }) => allows || queue.limited_ms?.[limit]);
}

/** A queue with limits always has this line, so that the page does not jump as it reaches and leaves them. @param {Queue} queue */
function limitVerdict(queue) {
  if (queue.at_limit) return warning(tellLimit(queue));
  return limitsOf(queue).length > 0 && h("p.verdict", null, h("b", null, "At no limit."), ` ${tellNoLimit(queue)}`);
}

/** Says why the queue does not move. @param {Queue} queue */
export function jobVerdict(queue) {
  const unbound = queue.consumer_details.filter((consumer) => consumer.unbound).length;
  return [
    queue.ids_full && problem(`It ${idsFull}`),
    queue.keys_full ? problem(`It ${keysFull}`) : limitVerdict(queue),
    unbound > 0 && warning(`The limit on concurrency does not bind ${plural(unbound, "consumer")} without acks. A new consumer of that kind is refused.`),
  ];
}

/** @param {Queue} queue @returns {[label: string, value: Child, note?: Child][]} */
export function repeatTiles(queue) {
  const { message_stats: { drop_repeat: dropped }, deduplication_ids: ids = 0 } = queue;
  const deduplicates = settingOf(queue, "deduplication-window") || settingOf(queue, "message-deduplication");
  return deduplicates || dropped > 0 ? [["Repeats", h("span", { title: `${plural(ids, "id")} remembered` }, count(dropped)), "dropped"]] : [];
}

/** @param {Queue} queue @param {NonNullable<Queue["key_totals"]>} totals */
const keysCard = (queue, totals) => card("Keys with most waiting",
  h("span.muted", null, `${plural(totals.keys, "key")} in use`, totals.in_retry > 0 && `, ${count(totals.in_retry)} in a retry`),
  queue.top_keys ? table(queue.top_keys, (k) => String(queue.top_keys?.indexOf(k)), [
    { title: "Key", cell: (k) => keyName(k.key) },
    { title: "Waits for", kind: "phrase", cell: (k) => badge(waits[k.waits_for], k.waits_for === "retry" ? "warn" : undefined) },
    { title: "Ready", kind: "number", cell: (k) => count(k.messages_ready) },
    { title: "Unacked", kind: "number", minor: true, cell: (k) => count(k.messages_unacknowledged) },
    { title: "To retry", kind: "number", minor: true, cell: (k) => count(k.messages_delayed) },
  ], "No message waits behind its key.") : empty("To see them you need the right to read this queue."));

/** @param {Queue} queue */
const limitsCard = (queue) => card("Limits", null,
  table(limitsOf(queue), ({ limit }) => limit, [
    { title: "Limit", kind: "phrase", cell: ({ limit, title }) => [h("span", null, title), queue.at_limit === limit && badge("now", "warn")] },
    { title: "Allows", cell: ({ allows }) => allows || "any" },
    { title: "Time at it", kind: "number", cell: ({ limit }) => roughly(queue.limited_ms?.[limit] ?? 0) },
  ], null),
  h("p.muted", null, "Time counts while a limit keeps ready messages from a consumer that has room, since the broker started."));

/** @param {Queue} queue */
export function jobCards(queue) {
  const hasLimits = limitsOf(queue).length > 0;
  return (queue.key_totals || hasLimits) && h("div.pair", null, queue.key_totals && keysCard(queue, queue.key_totals), hasLimits && limitsCard(queue));
}
