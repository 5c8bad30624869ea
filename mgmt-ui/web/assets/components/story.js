// Tells in words where a message is, and what has gone wrong with it: its headers x-last-error and x-death.
import { h } from "../lib/dom.js";
import { asText, count, moment, relative } from "../lib/format.js";
import { connectionLink, queueLink } from "./blocks.js";

/** @import {Message, MessageHolder} from "../lib/types.js" */

const reasons = new Map([
  ["rejected", "Rejected by a consumer of "],
  ["expired", "Expired in "],
  ["maxlen", "Pushed out of the full queue "],
  ["delivery_limit", "Used up its attempts in "],
]);

/** How much of each end of a long error is shown. A stack trace may have the cause at either, and the opened message has it all. */
const endOfError = 100;

/** @param {string} time */
const when = (time) => h("span", { title: moment(Date.parse(time)) }, relative(Date.parse(time)));

/** @param {MessageHolder} holder */
const holderInWords = ({ kind, connection, channel, consumer_tag: tag, user }) => [
  { consumer: tag ? ["the consumer ", h("code", null, tag)] : "a consumer", get: "a basic.get", lease: "a long-poll worker" }[kind],
  user && [" of ", h("span.name", null, user)],
  connection && [" on ", connectionLink(connection, connection, user)],
  Boolean(channel) && `, channel ${channel}`,
];

/** @param {Message} message One that was browsed in a queue or a stream. */
export const whereabouts = ({ partition, offset, entered_at: enteredAt, due_at: dueAt, holder, delivered_at: deliveredAt }) => h("p.story", null,
  offset !== undefined && `Offset ${count(offset)} of partition ${partition ?? 0}. `,
  enteredAt && ["Entered ", when(enteredAt), ". "],
  dueAt && ["Next try ", h("b", null, when(dueAt)), ". "],
  holder && ["Delivered ", deliveredAt && [h("b", null, when(deliveredAt)), " "], "to ", holderInWords(holder), "."]);

/** @param {Message} message */
export const story = (message) => [lastError(message), deathList(message)];

/** @param {Message} message */
function lastError(message) {
  const error = message.properties.headers?.["x-last-error"];
  if (error === undefined) return null;
  const text = asText(error).replace(/\s+/g, " ");
  const shown = text.length > 2 * endOfError ? `${text.slice(0, endOfError)} … ${text.slice(-endOfError)}`.toWellFormed() : text;
  return h("p.last-error", null, "Last error: ", h("code.name", null, shown));
}

/** Newest first. A publisher can forge the header, so it counts only on what the broker itself dead-lettered. @param {Message} message */
function deathList(message) {
  const deaths = message.properties.headers?.["x-death"];
  return message.dead_lettered && Array.isArray(deaths) && h("ol.story", null, deaths.filter((death) => death?.queue).map((death) => {
    const time = death.time * 1000;
    return h("li", null,
      reasons.get(death.reason) ?? "Died in ", queueLink(String(death.queue)),
      death.count > 1 ? `, ${count(death.count)} times, first ` : ", once, ", h("span", { title: moment(time) }, relative(time)),
      ". It had the routing key ", h("code", null, String(death["routing-keys"]?.[0] ?? "")), ".");
  }));
}
