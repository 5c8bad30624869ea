// Lists what someone on call should look at: in the nodes, and what trouble.js has found in the queues.
import { h } from "../lib/dom.js";
import { bytes, count, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { badge, card, empty } from "./blocks.js";
import { tellLargestShare } from "./memory.js";
import { findings, rise } from "./trouble.js";

/** @import {BrokerNode, Overview} from "../lib/types.js" */
/** @import {Finding} from "./trouble.js" */

const memoryShare = 0.8;
const socketShare = 0.8;
const leastFreeDisk = 2 ** 30;

/** This names what was checked, since "all is well" would claim more than the page knows. */
const allClear = "Nothing was found in the vhosts that you see: no unattended backlog, stuck consumer, lagging group or held message, and no dead letters that wait for you.";

/** @param {BrokerNode} node @returns {Finding[]} */
function memoryFindings(node) {
  const { mem_alarm: alarm, mem_used: used, mem_limit: limit } = node;
  return findings(alarm ? "bad" : "warn", "Memory", alarm || used > limit * memoryShare ? [used] : [],
    () => `${bytes(used)} of ${bytes(limit)} is in use${alarm ? ", and publishers are blocked" : ""}.${tellLargestShare(node)}`);
}

/** @param {BrokerNode} node @returns {Finding[]} */
const nodeFindings = ({ disk_free: free = Infinity, disk_used: stored, disk_free_alarm: full, disk_free_limit: least, sockets_used: sockets, sockets_total: socketLimit = Infinity }) => [
  ...findings("bad", "Disk", full || free < Math.max(leastFreeDisk, stored / 10) ? [free] : [], () => `Only ${bytes(free)} is free${full ? `, and publishers are blocked until there is more than ${bytes(least)}` : ""}.`),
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
  // A node's memory and sockets matter wherever it leads a shard.
  const otherLeaders = nodes.filter((node) => !node.leader && node.leads.length > 0).flatMap((node) =>
    [...memoryFindings(node), ...nodeFindings({ ...node, disk_free: undefined, disk_free_alarm: false })].map((found) => ({ ...found, text: [`On ${node.name}: `, found.text] })));
  const full = findings("bad", "Disk", nodes.filter((node) => !node.leader && node.disk_free_alarm), (node) => `${node.name} is low on disk space, and publishers are blocked.`);
  const all = [...down, ...full, ...otherLeaders, ...nodes.filter((node) => node.leader).flatMap((node) => [...memoryFindings(node), ...nodeFindings(node)]), ...trouble, ...unroutable];
  return card("Needs attention", null, all.length
    ? h("ul.findings", null, all.map(({ tone, kind, text }) => h("li", null, badge(kind, tone), h("span", null, text))))
    : empty(allClear));
}
