import { askBind, bindingTable, loadBindings } from "../components/bindings.js";
import { badge, button, card, connectionLink, empty, heading, tiles, warning } from "../components/blocks.js";
import { history, trafficCharts } from "../components/chart.js";
import { act } from "../components/dialog.js";
import { groupCards } from "../components/groups.js";
import { jobCards, jobVerdict, repeatTiles } from "../components/jobs.js";
import { askPublish } from "../components/publish.js";
import { queueBrowser, stateLink, streamBrowser } from "../components/queue-messages.js";
import { askDelete, askPurge } from "../components/queue-removal.js";
import { describeSetting } from "../components/settings.js";
import { sqsCard } from "../components/sqs.js";
import { loadPage, table } from "../components/table.js";
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { asText, bytes, count, oldestAge, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { loadRights } from "../lib/session.js";

/** @import {May} from "../lib/session.js" */
/** @import {Consumer, Page, Queue, QueueSetting, State} from "../lib/types.js" */

const maxConsumers = 100;
/** The search and the order in the URL are those of a stream's groups. */
const unsearched = { name: "", sort: "", sort_reverse: "" };

/** @param {Queue} queue */
const togglePause = (queue) => act(async () => {
  await send("POST", path`queues/${queue.vhost}/${queue.name}/${queue.paused ? "resume" : "pause"}`);
  return queue.paused ? "Resumed." : "Paused: it takes messages, and delivers none.";
});

/** @param {string} text */
const policyLink = (text) => h("a.name", { href: href("admin", "policies") }, text);

/** An ignored setting goes by the name that it was given, so that a slip in it shows. @param {Queue} queue @returns {QueueSetting[]} */
function settingsOf({ effective_settings: given, default_settings: defaults, ignored_settings: ignored }) {
  return [...given.filter((s) => s.name !== "queue-type"), ...defaults, ...ignored];
}

/** @param {Queue} queue */
const settingsTable = (queue) => [
  queue.dead_letter_problem && warning(queue.dead_letter_problem),
  table(settingsOf(queue), (s) => `${s.source} ${s.name} ${s.reason}`, [
    { title: "Setting", cell: (s) => (s.reason ? h("code", null, s.name) : h("span", { title: s.name }, describeSetting(s.name, s.value)[0])) },
    { title: "Value", cell: (s) => [
      h("span.name", null, s.reason ? asText(s.value) : describeSetting(s.name, s.value)[1]),
      s.reason && [" ", badge("ignored", "warn"), h("div.muted", null, s.reason)],
    ] },
    { title: "Set by", cell: (s) => badge(s.source === "sqs" ? "SQS attribute" : s.source.replace("_", " ")) },
  ], ["It has no TTL, limit, dead-lettering or retry. A ", policyLink("policy"), " can add them in place."]),
  queue.policy && h("p.muted", null, "Its policy is ", policyLink(queue.policy), "."),
  queue.operator_policy && h("p.muted", null, "Its operator policy is ", policyLink(queue.operator_policy), "."),
];

/** @param {Queue} queue */
function whenUnconsumed({ type, long_poll_workers: workers }) {
  if (workers > 0) return `It is consumed by ${plural(workers, "long-poll worker")}.`;
  return type === "stream" ? "Nobody reads this stream now." : "Nobody consumes this queue. Its messages wait until a client does.";
}

/** @param {Queue} queue @param {Consumer[]} consumers */
const consumersTable = (queue, consumers) => [
  table(consumers.slice(0, maxConsumers), (c) => `${c.channel_details.name} ${c.consumer_tag}`, [
    { title: "Tag", cell: (c) => [h("span.name", null, c.consumer_tag), !c.active && badge("waiting"), c.unbound && badge("unbound", "warn")] },
    { title: "Connection", cell: ({ channel_details: on }) => connectionLink(on.connection_name, on.connection_shown_name, on.user) },
    { title: "User", minor: true, cell: (c) => c.channel_details.user },
    { title: "Prefetch", kind: "number", minor: true, cell: (c) => (c.ack_required ? c.prefetch_count || "no limit" : "no acks") },
    { title: "Unacked", kind: "number", cell: (c) => count(c.messages_unacknowledged) },
  ], whenUnconsumed(queue)),
  consumers.length > maxConsumers && h("p.muted", null, `And ${count(consumers.length - maxConsumers)} more.`),
];

/** @param {Queue} queue */
const traits = (queue) => [
  `A ${queue.durable ? "durable" : "transient"} ${queue.type} queue in vhost ${queue.vhost}`,
  queue.sqs?.fifo && badge("FIFO"), queue.exclusive && badge("exclusive"), queue.auto_delete && badge("auto-delete"), queue.paused && badge("paused", "warn"),
];

/** @param {Queue} queue */
const scheduledLink = ({ name, messages_scheduled: scheduled }) =>
  (scheduled > 0 ? h("a", { href: href("scheduled", "", { exchange: "amq.default", routing_key: name }), "aria-label": `Show ${count(scheduled)} scheduled` }, count(scheduled)) : "0");

/** Most queues never have such messages. @param {string} label @param {State} state @param {number} n @param {string} note @returns {Parameters<typeof tiles>[0]} */
const rareTile = (label, state, n, note) => (n > 0 ? [[label, stateLink(state, n), note]] : []);

/** @param {Queue} queue */
function figures(queue) {
  const workers = queue.long_poll_workers > 0 && `${count(queue.long_poll_workers)} by long poll`;
  if (queue.type === "stream") {
    return tiles([["Kept", count(queue.messages)], ["Size", bytes(queue.message_bytes_ready)], ["Scheduled", scheduledLink(queue)], ["Consumers", count(queue.consumers)], ...repeatTiles(queue)]);
  }
  return tiles([
    ["Ready", stateLink("ready", queue.messages_ready)], ["Unacked", stateLink("unacked", queue.messages_unacknowledged)], ["Delayed", stateLink("retrying", queue.messages_delayed)],
    ...rareTile("Held", "held", queue.messages_held, "until there is room"),
    ...rareTile("Stranded", "stranded", queue.messages_stranded, "dead letters with no route"),
    ["Oldest", oldestAge(queue)],
    ["Scheduled", scheduledLink(queue)],
    ["Consumers", count(queue.consumer_details.length + queue.long_poll_workers), workers],
    ...repeatTiles(queue),
  ]);
}

/** @param {Queue} queue @param {May} may */
const actions = (queue, may) => [
  may("write", "") && button("Publish", () => askPublish(queue.vhost, "", queue.name)),
  may("configure", queue.name) && button(queue.paused ? "Resume" : "Pause", () => togglePause(queue)),
  may("read", queue.name) && queue.type !== "stream" && button("Purge", () => askPurge(queue), { class: "danger" }),
  may("configure", queue.name) && button("Delete", () => askDelete(queue), { class: "danger" }),
];

/** @param {Queue} queue */
const unreadableCard = (queue) => card("Messages", null, empty(queue.exclusive ? "Only the connection that owns this queue may read it." : "You may not read this queue."));

/** @param {string} vhost @param {string} name @returns {Page} */
export function queuePage(vhost, name) {
  const browsers = { queue: queueBrowser(vhost, name), stream: streamBrowser(vhost, name) };
  return {
    title: name,
    leave: () => Object.values(browsers).forEach((browser) => browser.leave()),
    async load() {
      const target = path`queues/${vhost}/${name}`;
      /** @type {Queue} */
      const queue = await get(target, history);
      const groupsTarget = path`streams/${vhost}/${name}/groups`;
      const [bindings, rights] = await Promise.all([loadBindings(vhost, `${target}/bindings`, "bindings", unsearched), loadRights(vhost, [name, "amq.default"])]);
      /** No right reaches a queue that a connection owns. @type {May} */
      const may = (right, object) => !(queue.exclusive && object === name) && rights(right, object);
      const groups = queue.type === "stream" ? await loadPage(groupsTarget) : null;
      const messagesView = may("read", name) ? await browsers[groups ? "stream" : "queue"].load(queue, may) : () => unreadableCard(queue);
      return () => [
        heading(name, traits(queue), actions(queue, may)),
        jobVerdict(queue),
        figures(queue),
        jobCards(queue),
        trafficCharts(queue.message_stats, queue),
        groups && groupCards(groupsTarget, groups, may("read", name)),
        h("div.pair", null,
          card("Settings", null, settingsTable(queue)),
          card("Bindings", may("write", name) && may("read") && button("Add binding", () => askBind(vhost, { queue: name })), bindingTable(bindings, "From", "bindings", null))),
        sqsCard(queue, may("configure", name)),
        card("Consumers", null, consumersTable(queue, queue.consumer_details)),
        messagesView(),
      ];
    },
  };
}
