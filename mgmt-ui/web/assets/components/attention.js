// Finds what someone on call should look at, in every vhost that they can see.
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { findGraveyards, surveyQueues } from "../lib/survey.js";
import { badge, card, empty, queueLink } from "./blocks.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {BrokerNode, Details, Overview, Queue} from "../lib/types.js" */
/** @typedef {{tone: "warn" | "bad", kind: string, text: Child}} Finding */

const perKind = 5;
const growthSeconds = 60;
const leastGrowth = 10;
const memoryShare = 0.8;
const socketShare = 0.8;
const leastFreeDisk = 2 ** 30;

/** @param {Details} details @returns {{by: number, over: string}} */
function rise({ samples = [] }) {
  const [newest, oldest] = [samples[0], samples.at(-1)];
  return oldest ? { by: newest.sample - oldest.sample, over: duration(Math.round((newest.timestamp - oldest.timestamp) / 1000) * 1000) } : { by: 0, over: "" };
}

/** @param {Queue} queue */
const link = ({ name, vhost }) => [queueLink(name, vhost), vhost !== "/" && ` in ${vhost}`];

/** Only the deepest and the fastest-growing are asked for their history. @param {Queue[]} queues */
async function findGrowing(queues) {
  const fastest = queues.toSorted((a, b) => b.messages_ready_details.rate - a.messages_ready_details.rate);
  const suspects = new Set([...queues.slice(0, perKind), ...fastest.slice(0, perKind)].filter((queue) => queue.messages_ready >= leastGrowth));
  /** @param {Queue} queue */
  const withRise = async (queue) => {
    const past = await get(path`queues/${queue.vhost}/${queue.name}`, { lengths_age: growthSeconds, columns: "messages_ready_details" });
    return { queue, ...rise(past.messages_ready_details) };
  };
  // One may have been deleted meanwhile.
  const answers = await Promise.allSettled([...suspects].map(withRise));
  return answers.flatMap((answer) => (answer.status === "fulfilled" && answer.value.by >= leastGrowth ? [answer.value] : []));
}

/** @template T @param {Finding["tone"]} tone @param {string} kind @param {T[]} cases @param {(one: T) => Child} tell @returns {Finding[]} */
const findings = (tone, kind, cases, tell) =>
  [...cases.slice(0, perKind).map(tell), ...(cases.length > perKind ? [`And ${count(cases.length - perKind)} more.`] : [])].map((text) => ({ tone, kind, text }));

/** @returns {Promise<Finding[]>} */
export async function surveyTrouble() {
  const [all, blocked] = await Promise.all([surveyQueues(), get("connections", { sort: "state", page: 1, page_size: 500, columns: "state" })]);
  const blockedCount = blocked.items.filter((/** @type {{state: string}} */ c) => c.state === "blocked").length;
  const graveyards = (await Promise.all([...Map.groupBy(all, (queue) => queue.vhost)].map(([vhost, queues]) => findGraveyards(vhost, queues)))).flat();
  const dead = new Set(graveyards.map(({ queue }) => queue));
  const filled = all.filter((queue) => queue.messages_ready > 0 && queue.type !== "stream" && !dead.has(queue)).sort((a, b) => b.messages_ready - a.messages_ready);
  return [
    ...findings("bad", "Blocked", blockedCount ? [blockedCount] : [], (n) => [h("a", { href: href("connections", "", { sort: "state" }) }, plural(n, "publisher")), " cannot publish until the broker has room."]),
    ...findings("bad", "Dead letters", graveyards, ({ queue }) =>
      [h("a.name", { href: href("dead-letters", queue.name, { vhost: queue.vhost }) }, queue.name), ` holds ${plural(queue.messages_ready, "message")}.`]),
    ...findings("bad", "Stranded", all.filter((queue) => queue.messages_stranded > 0), (queue) => [link(queue), ` keeps ${plural(queue.messages_stranded, "dead letter")} that no queue takes.`]),
    ...findings("warn", "Growing", await findGrowing(filled), ({ queue, by, over }) => [link(queue), ` grew by ${count(by)} in ${over}, to ${count(queue.messages_ready)}.`]),
    ...findings("warn", "No consumer", filled.filter((queue) => queue.consumers === 0), (queue) => [link(queue), ` holds ${plural(queue.messages_ready, "message")}, and nobody consumes it.`]),
    ...findings("warn", "Paused", all.filter((queue) => queue.paused), (queue) => [link(queue), " delivers nothing until it is resumed."]),
  ];
}

/** @param {BrokerNode} node @returns {Finding[]} */
const nodeFindings = ({ mem_alarm: alarm, mem_used: used, mem_limit: limit, disk_free: free = Infinity, disk_used: stored, disk_free_alarm: full, sockets_used: sockets, sockets_total: socketLimit = Infinity }) => [
  ...findings(alarm ? "bad" : "warn", "Memory", alarm || used > limit * memoryShare ? [used] : [], () => `${bytes(used)} of ${bytes(limit)} is in use${alarm ? ", and publishers are blocked" : ""}.`),
  ...findings("bad", "Disk", full || free < Math.max(leastFreeDisk, stored / 10) ? [free] : [], () => `Only ${bytes(free)} is free${full ? ", and publishers are blocked" : ""}.`),
  ...findings(sockets < socketLimit ? "warn" : "bad", "Sockets", sockets > socketLimit * socketShare ? [sockets] : [], () => `Clients have ${count(sockets)} of the ${count(socketLimit)} file descriptors that they may take; more are refused. Raise ulimit -n.`),
];

/** @param {Overview} overview @param {BrokerNode[]} nodes @param {Finding[]} trouble */
export function attentionCard({ message_stats: stats }, nodes, trouble) {
  const [dropped, returned] = [rise(stats.drop_unroutable_details), rise(stats.return_unroutable_details)];
  const unroutable = findings("warn", "Unroutable", dropped.by + returned.by > 0 ? [dropped.by + returned.by] : [], (n) => [
    `${plural(n, "message")} matched no queue in the last ${dropped.over}: ${count(dropped.by)} dropped, ${count(returned.by)} returned. `,
    h("a", { href: href("topology") }, "Trace a routing key"), ".",
  ]);
  const down = findings("bad", "Node down", nodes.filter((node) => !node.running), (node) => `The leader does not hear from ${node.name}.`);
  const full = findings("bad", "Disk", nodes.filter((node) => !node.leader && node.disk_free_alarm), (node) => `${node.name} is low on disk space, and publishers are blocked.`);
  const all = [...down, ...full, ...nodes.filter((node) => node.leader).flatMap(nodeFindings), ...trouble, ...unroutable];
  return card("Needs attention", null, all.length
    ? h("ul.findings", null, all.map(({ tone, kind, text }) => h("li", null, badge(kind, tone), h("span", null, text))))
    : empty("Nothing: no backlog is growing or unattended, and there are no dead letters."));
}
