// The dialogs that purge and delete a queue. They ask the broker afresh for what would go.
import { get, path, request, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, inWords, plural, quotedNames } from "../lib/format.js";
import { href, replace } from "../lib/route.js";
import { confirmLoss } from "./dialog.js";

/** @import {Group, Queue} from "../lib/types.js" */
/** @typedef {{bindings: number, auto_delete_exchanges: string[], messages_scheduled: number, dead_letter_sources: string[]}} Dependents */

const states = {
  messages_ready: "ready", messages_unacknowledged: "unacked", messages_delayed: "delayed", messages_held: "held", messages_stranded: "stranded",
};
/** @typedef {keyof typeof states} State */

/** Sums the messages in some states, and says which they are in unless all are ready. @param {Queue} queue @param {State[]} fields */
function countLoss(queue, fields) {
  const total = fields.reduce((sum, field) => sum + queue[field], 0);
  const parts = fields.filter((field) => queue[field] > 0).map((field) => `${count(queue[field])} ${states[field]}`);
  return h("p", null, `${plural(total, "message")} will be deleted for good`, total > queue.messages_ready && `: ${inWords(parts)}`, ".");
}

/** @param {string} target */
async function purgeConsequences(target) {
  /** @type {Queue} */
  const queue = await get(target);
  return [
    countLoss(queue, ["messages_ready", "messages_delayed", "messages_stranded"]),
    queue.messages_unacknowledged > 0 && h("p", null, `It leaves ${plural(queue.messages_unacknowledged, "unacked message")} with the consumers.`),
    queue.messages_held > 0 && h("p", null, `It leaves ${plural(queue.messages_held, "held message")}, which will enter as there is room.`),
  ];
}

/** @param {Queue} queue */
export function askPurge({ vhost, name }) {
  const target = path`queues/${vhost}/${name}`;
  confirmLoss(`Purge “${name}”?`, () => purgeConsequences(target), "Purge", async () => {
    const { headers } = await request("DELETE", `${target}/contents`);
    return `Purged ${plural(Number(headers.get("Cairnmq-Purged")), "message")}.`;
  });
}

/** @param {Queue} queue */
async function deleteConsequences({ vhost, name, type }) {
  const target = path`queues/${vhost}/${name}`;
  /** @type {[Queue, Dependents, Group[]]} */
  const [queue, { bindings, auto_delete_exchanges: exchanges, messages_scheduled: scheduled, dead_letter_sources: sources }, groups] = await Promise.all([
    get(target), send("DELETE", `dry-run/${target}`), type === "stream" ? get(path`streams/${vhost}/${name}/groups`, { columns: "name" }) : [],
  ]);
  const others = [
    queue.consumer_details.length > 0 && `${plural(queue.consumer_details.length, "consumer")} cancelled`,
    queue.long_poll_workers > 0 && `${plural(queue.long_poll_workers, "long-poll worker")} cut off`,
    groups.length > 0 && `The positions of ${plural(groups.length, "group")} forgotten: ${quotedNames(groups.map((group) => group.name))}`,
    bindings > 0 && `${plural(bindings, "binding")} removed`,
    exchanges.length > 0 && `${plural(exchanges.length, "auto-delete exchange")} deleted: ${quotedNames(exchanges)}`,
    scheduled > 0 && `${plural(scheduled, "message")} scheduled there left without a route`,
    sources.length > 0 && `No more dead letters taken from ${quotedNames(sources)}: any that have no other route will be dropped or stranded`,
  ].filter(Boolean);
  return [
    countLoss(queue, /** @type {State[]} */ (Object.keys(states))),
    others.length > 0 && [h("p", null, "It also means:"), h("ul", null, others.map((text) => h("li", null, text)))],
  ];
}

/** @param {Queue} queue */
export const askDelete = (queue) => confirmLoss(`Delete “${queue.name}”?`, () => deleteConsequences(queue), "Delete", async () => {
  await send("DELETE", path`queues/${queue.vhost}/${queue.name}`);
  replace(href("queues"));
  return `Deleted “${queue.name}”.`;
});
