import { askBind, bindingTable, loadBindings } from "../components/bindings.js";
import { badge, button, card, heading, tiles } from "../components/blocks.js";
import { history, trafficCharts } from "../components/chart.js";
import { act, confirmLoss } from "../components/dialog.js";
import { groupCards } from "../components/groups.js";
import { MessageList } from "../components/messages.js";
import { askPublish } from "../components/publish.js";
import { describeSetting } from "../components/settings.js";
import { loadPage, table } from "../components/table.js";
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, plural } from "../lib/format.js";
import { href, replace } from "../lib/route.js";

/** @import {Page, Queue} from "../lib/types.js" */

const maxConsumers = 100;

/** @param {Queue} queue */
const pathOf = ({ vhost, name }) => path`queues/${vhost}/${name}`;

/** @param {Queue} queue */
const togglePause = (queue) => act(async () => {
  await send("POST", `${pathOf(queue)}/${queue.paused ? "resume" : "pause"}`);
  return queue.paused ? "Resumed." : "Paused: it takes messages, and delivers none.";
});

/** Asks with the count as it is now, not as it was last drawn. @param {Queue} queue @param {(fresh: Queue) => void} ask */
const withFresh = (queue, ask) => get(pathOf(queue)).then(ask, () => ask(queue));

/** @param {Queue} queue */
const askPurge = (queue) => confirmLoss(`Purge “${queue.name}”?`,
  `${plural(queue.messages_ready + queue.messages_delayed + queue.messages_stranded, "message")} will be deleted for good. What consumers hold unacked stays.`, "Purge", async () => {
    await send("DELETE", `${pathOf(queue)}/contents`);
    return "Purged.";
  });

/** @param {Queue} queue */
const askDelete = (queue) => confirmLoss(`Delete “${queue.name}”?`,
  `${plural(queue.messages + queue.messages_stranded, "message")} will be deleted with it, and ${plural(queue.consumers, "consumer")} cancelled.`, "Delete", async () => {
    await send("DELETE", pathOf(queue));
    replace(href("queues"));
    return `Deleted “${queue.name}”.`;
  });

/** @param {string} text */
const policyLink = (text) => h("a.name", { href: href("admin", "policies") }, text);

/** @param {Queue} queue */
const settingsTable = (queue) => [
  table(queue.effective_settings.filter(({ name }) => name !== "queue-type"), (s) => s.name, [
    { title: "Setting", cell: (s) => h("span", { title: s.name }, describeSetting(s.name, s.value)[0]) },
    { title: "Value", cell: (s) => h("span.name", null, describeSetting(s.name, s.value)[1]) },
    { title: "Set by", cell: (s) => badge(s.source.replace("_", " ")) },
  ], ["It has no TTL, limit, dead-lettering or retry. A ", policyLink("policy"), " can add them in place."]),
  queue.policy && h("p.muted", null, "Its policy is ", policyLink(queue.policy), "."),
  queue.operator_policy && h("p.muted", null, "Its operator policy is ", policyLink(queue.operator_policy), "."),
];

/** @param {Queue} queue */
const consumersTable = ({ consumer_details: consumers }) => [
  table(consumers.slice(0, maxConsumers), (c) => `${c.channel_details.name} ${c.consumer_tag}`, [
    { title: "Tag", cell: (c) => [h("span.name", null, c.consumer_tag), !c.active && badge("waiting")] },
    { title: "Connection", cell: ({ channel_details: { connection_name: name } }) => h("a.name", { href: href("connections", "", { search: name }) }, name) },
    { title: "User", minor: true, cell: (c) => c.channel_details.user },
    { title: "Prefetch", kind: "number", minor: true, cell: (c) => (c.ack_required ? c.prefetch_count || "no limit" : "no acks") },
  ], "Nobody consumes this queue. Its messages wait until a client does."),
  consumers.length > maxConsumers && h("p.muted", null, `And ${count(consumers.length - maxConsumers)} more.`),
];

/** @param {Queue} queue */
const traits = (queue) => [
  `A ${queue.durable ? "durable" : "transient"} ${queue.type} queue in vhost ${queue.vhost}`,
  queue.exclusive && badge("exclusive"), queue.auto_delete && badge("auto-delete"), queue.paused && badge("paused", "warn"),
];

/** @param {Queue} queue */
const figures = (queue) => tiles(queue.type === "stream"
  ? [["Kept", count(queue.messages)], ["Size", bytes(queue.message_bytes_ready)], ["Consumers", count(queue.consumers)]]
  : [["Ready", count(queue.messages_ready)], ["Unacked", count(queue.messages_unacknowledged)], ["To retry", count(queue.messages_delayed)], ["Consumers", count(queue.consumers)]]);

/** @param {string} vhost @param {string} name @returns {Page} */
export function queuePage(vhost, name) {
  const messages = new MessageList();
  return {
    title: name,
    async load() {
      const target = path`queues/${vhost}/${name}`;
      /** @type {Queue} */
      const queue = await get(target, history);
      const groupsTarget = path`streams/${vhost}/${name}/groups`;
      const [bindings, groups] = await Promise.all([
        loadBindings(vhost, `${target}/bindings`), queue.type === "stream" ? loadPage(groupsTarget, "groups") : messages.load(`${target}/messages`).then(() => null),
      ]);
      return () => [
        heading(name, traits(queue),
          button("Publish", () => askPublish(vhost, "", name)),
          button(queue.paused ? "Resume" : "Pause", () => togglePause(queue)),
          !groups && button("Purge", () => withFresh(queue, askPurge), { class: "danger" }),
          button("Delete", () => withFresh(queue, askDelete), { class: "danger" })),
        figures(queue),
        trafficCharts(queue.message_stats, queue),
        groups && groupCards(groupsTarget, groups),
        h("div.pair", null,
          card("Settings", null, settingsTable(queue)),
          card("Bindings", button("Add binding", () => askBind(vhost, { queue: name })), bindingTable(bindings, "From", "page", null))),
        card("Consumers", null, consumersTable(queue)),
        !groups && card("Messages", messages.items.some((m) => m.dead_lettered) && h("a", { href: href("dead-letters", name) }, "Replay dead letters"),
          messages.view("No message is ready. Those that come show here, and looking takes none of them.")),
      ];
    },
  };
}
