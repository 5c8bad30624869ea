import { badge, button, card, empty, facts, heading, queueLink, tiles } from "../components/blocks.js";
import { confirmLoss } from "../components/dialog.js";
import { loadPage, pager, table } from "../components/table.js";
import { Refusal, exchange, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, moment, plural, rate, relative, sum } from "../lib/format.js";
import { href } from "../lib/route.js";
import { session, userIs } from "../lib/session.js";

/** @import {Column} from "../components/table.js" */
/** @import {Channel, Connection, ConnectionDetail, Consumer, MQTTSession, Page, Paged, Queue, Subscription} from "../lib/types.js" */

const ended = "This connection has ended.";
const maxQueuesNamed = 5;

/** @param {unknown} error */
const hasEnded = (error) => error instanceof Refusal && error.status === 404;

/** @param {unknown} error */
const sayIfEnded = (error) => Promise.reject(hasEnded(error) ? new Error(ended) : error);

/** @param {ConnectionDetail} connection @param {MQTTSession} mqttSession */
function lossOfMQTT({ messages_unacknowledged: unacked }, { expiry, has_will: hasWill, messages_ready: ready }) {
  const messages = plural(ready + unacked, "message");
  return h("p", null,
    expiry ? `Its session will be kept for ${duration(expiry * 1000)}, with ${messages}.` : `Its session will end, with its subscriptions and ${messages} that it has not acked.`,
    hasWill && " Its will is published.");
}

/** @param {ConnectionDetail} connection @param {Queue[]} queues Those that end with it. @param {number} ofStreams */
function lossOfAMQP({ messages_unacknowledged: unacked }, queues, ofStreams) {
  const requeued = Math.max(unacked - ofStreams - sum(queues, (q) => q.messages_unacknowledged), 0);
  /** @param {Queue} q */
  const contents = (q) => q.messages + q.messages_held + q.messages_stranded;
  return [
    h("p", null, `${plural(requeued, "unacked message")} will be requeued.`),
    ofStreams > 0 && h("p", null, `Streams will keep ${plural(ofStreams, "unacked message")} in place, and deliver again only to a consumer group.`),
    queues.length > 0 && [
      h("p", null, `${plural(queues.length, "queue")} will be deleted, and ${plural(sum(queues, contents), "message")} with ${queues.length === 1 ? "it" : "them"}:`),
      h("ul", null,
        queues.slice(0, maxQueuesNamed).map((q) => h("li", null, h("span.name", null, q.name), badge(q.exclusive ? "exclusive" : "auto-delete"))),
        queues.length > maxQueuesNamed && h("li", null, `and ${count(queues.length - maxQueuesNamed)} more`)),
    ],
  ];
}

/** A stream never gives up a message, so none is requeued to it. @param {string} target @param {ConnectionDetail} connection */
async function countUnackedOfStreams(target, { vhost, messages_unacknowledged: unacked }) {
  if (unacked === 0 || !session.vhosts.includes(vhost)) return 0;
  /** @type {[Consumer[], Queue[]]} */
  const [consumers, queues] = await Promise.all([
    get(`${target}/consumers`, { columns: "queue.name,messages_unacknowledged" }), get(path`queues/${vhost}`, { columns: "name,type" }),
  ]).catch(sayIfEnded);
  const streams = new Set(queues.filter((q) => q.type === "stream").map((q) => q.name));
  return sum(consumers.filter((c) => streams.has(c.queue.name)), (c) => c.messages_unacknowledged);
}

/** @param {string} target */
async function describeLoss(target) {
  /** @type {[ConnectionDetail, Queue[]]} */
  const [connection, queues] = await Promise.all([
    get(target), get(`${target}/temporary-queues`, { columns: "name,exclusive,messages,messages_unacknowledged,messages_held,messages_stranded" }),
  ]).catch(sayIfEnded);
  const loss = connection.mqtt_session ? lossOfMQTT(connection, connection.mqtt_session) : lossOfAMQP(connection, queues, await countUnackedOfStreams(target, connection));
  return [loss, h("p", null, "Most clients connect again.")];
}

/** @param {Connection} connection */
export const mayClose = ({ user }) => userIs("administrator") || user === session.user?.name;

/** @param {Connection} connection */
export function askClose({ name, shown_name: shownName }) {
  const target = path`connections/${name}`;
  confirmLoss(`Close “${shownName}”?`, () => describeLoss(target), "Close connection", async () => {
    await exchange(target, { method: "DELETE", headers: { "X-Reason": "Closed from the web UI" } }).catch(sayIfEnded);
    return `Closed “${shownName}”.`;
  });
}

/** @param {number} prefetch */
const limit = (prefetch) => (prefetch ? count(prefetch) : "no limit");

/** @param {Consumer} c */
const isFull = (c) => c.prefetch_count > 0 && c.messages_unacknowledged >= c.prefetch_count;

/** @type {Column<Consumer>[]} */
const consumerColumns = [
  { title: "Queue", cell: ({ queue, active, unbound }) => [
    session.vhosts.includes(queue.vhost) ? queueLink(queue.name, queue.vhost) : h("span.name", null, queue.name), !active && badge("waiting"), unbound && badge("unbound", "warn"),
  ] },
  { title: "Tag", minor: true, cell: (c) => h("span.name", null, c.consumer_tag) },
  { title: "Channel", kind: "number", minor: true, cell: (c) => c.channel_details.number },
  { title: "Prefetch", kind: "number", cell: (c) => (c.ack_required ? limit(c.prefetch_count) : "no acks") },
  { title: "Unacked", kind: "number", cell: (c) => [isFull(c) && [badge("full", "warn"), " "], count(c.messages_unacknowledged)] },
];

/** @type {Column<Channel>[]} */
const channelColumns = [
  { title: "Channel", cell: (c) => [h("span", null, c.number), c.confirm && badge("confirms"), c.transactional && badge("transactions")] },
  { title: "Consumers", kind: "number", stacked: true, cell: (c) => count(c.consumer_count) },
  { title: "Prefetch", kind: "number", stacked: true, cell: (c) => [limit(c.prefetch_count), c.global_prefetch_count > 0 && `, ${count(c.global_prefetch_count)} in all`] },
  { title: "Unacked", kind: "number", stacked: true, cell: (c) => count(c.messages_unacknowledged) },
  { title: "Unconfirmed", kind: "number", minor: true, cell: (c) => count(c.messages_unconfirmed) },
  { title: "Published", kind: "number", stacked: true, cell: (c) => rate(c.message_stats.publish_details.rate) },
  { title: "Delivered", kind: "number", stacked: true, cell: (c) => rate(c.message_stats.deliver_get_details.rate) },
];

/** @param {string} target */
async function loadAMQPCards(target) {
  /** @type {[Paged<Consumer>, Paged<Channel>]} */
  const [consumers, channels] = await Promise.all([loadPage(`${target}/consumers`), loadPage(`${target}/channels`, "channels", { sort: "number" })]);
  return () => [
    card("Consumers", null, table(consumers.items, (c) => `${c.channel_details.number} ${c.consumer_tag}`, consumerColumns, "It consumes no queue."), pager(consumers)),
    card("Channels", null, table(channels.items, (c) => String(c.number), channelColumns, "It has no open channel."), pager(channels, "channels")),
  ];
}

/** @param {string} target */
async function loadMQTTCards(target) {
  /** @type {Paged<Subscription>} */
  const subscriptions = await loadPage(`${target}/subscriptions`);
  return () => card("Subscriptions", null, table(subscriptions.items, (s) => s.filter, [
    { title: "Filter", cell: (s) => h("span.name", null, s.filter) },
    { title: "QoS", kind: "number", cell: (s) => s.qos },
  ], "It subscribes to nothing."), pager(subscriptions));
}

/** @param {ConnectionDetail} c */
function figures({ message_stats: stats, mqtt_session: mqttSession, ...c }) {
  /** @type {Parameters<typeof tiles>[0]} */
  const ofMQTT = mqttSession ? [["Waiting", count(mqttSession.messages_ready)], ["Dropped", count(c.messages_dropped ?? 0)]] : [];
  // AMQP counts by channel, so these fall when a channel closes.
  const scope = c.client_id ? "in all" : "on open channels";
  return tiles([
    ["Published", rate(stats.publish_details.rate), `${count(stats.publish)} ${scope}`],
    ["Delivered", rate(stats.deliver_get_details.rate), `${count(stats.deliver_get)} ${scope}`],
    ["Unacked", count(c.messages_unacknowledged)],
    ...ofMQTT,
    ["In", `${bytes(c.recv_oct_details.rate)}/s`, `${bytes(c.recv_oct)} in all`],
    ["Out", `${bytes(c.send_oct_details.rate)}/s`, `${bytes(c.send_oct)} in all`],
  ]);
}

/** @param {ConnectionDetail} c */
function details({ client_properties: { product, version, platform }, mqtt_session: mqttSession, ...c }) {
  const library = [product, version, platform].filter((part) => typeof part === "string").join(" ");
  return facts({
    Addresses: c.name,
    Connected: `${moment(c.connected_at)}, ${relative(c.connected_at)}`,
    [c.client_id ? "Keep-alive" : "Heartbeat"]: c.timeout ? duration(c.timeout * 1000) : "off",
    ...(library && { Library: library }),
    ...(mqttSession && { Session: mqttSession.expiry ? `kept for ${duration(mqttSession.expiry * 1000)} after the connection` : "ends with the connection" }),
  });
}

/** @param {Connection} c */
const traits = (c) => [`${c.protocol}, as ${c.user} in vhost ${c.vhost}`, c.ssl && badge("TLS"), c.state === "blocked" && badge("blocked", "bad")];

/** @param {string} name @returns {Page} */
export function connectionPage(name) {
  let shownName = name;

  async function loadOpen() {
    const target = path`connections/${name}`;
    /** @type {ConnectionDetail} */
    const connection = await get(target);
    const cards = await (connection.client_id ? loadMQTTCards : loadAMQPCards)(target);
    shownName = connection.shown_name;
    return () => [
      heading(shownName, traits(connection), mayClose(connection) && button("Close", () => askClose(connection), { class: "danger" })),
      figures(connection),
      cards(),
      card("Details", null, details(connection)),
    ];
  }

  const endedView = () => [
    heading(shownName, null),
    empty(`${ended} A client that has connected again has a new one, among the `,
      h("a", { href: href("connections", "", { search: shownName === name ? "" : shownName }) }, "open connections"), "."),
  ];

  return {
    get title() {
      return shownName;
    },
    load: () => loadOpen().catch((error) => {
      if (hasEnded(error)) return endedView;
      throw error instanceof Refusal && error.code === "not_authorised" ? new Error("This is another user’s connection. Seeing it needs the monitoring tag.") : error;
    }),
  };
}
