// A cluster's nodes.

import { bytes, count, plural } from "../lib/format.js";
import { badge, card } from "./blocks.js";
import { table } from "./table.js";

/** @import {BrokerNode} from "../lib/types.js" */

/** @param {BrokerNode} node */
function state({ running, disk_free_alarm: low }) {
  if (!running) return badge("down", "bad");
  return low ? badge("low on disk", "bad") : "running";
}

/** @param {BrokerNode} node */
function role({ role, shards, leads, leaving }) {
  if (leaving) return "leaving";
  return role === "voter" ? `leads ${count(leads.length)} of its ${plural(shards.length, "shard")}` : role;
}

/** @param {BrokerNode[]} nodes */
const hasShards = (nodes) => nodes.some((node) => node.shards.some((id) => id > 0));

/** @param {BrokerNode[]} nodes */
export const nodesCard = (nodes) => nodes.length > 1 && card("Nodes", null, table(nodes, (node) => node.name, [
  { title: "Name", cell: (node) => node.name },
  { title: "Address", minor: true, cell: (node) => node.address },
  { title: "Role", cell: hasShards(nodes) ? role : (node) => (node.leader ? badge("leader") : node.role) },
  { title: "State", cell: state },
  { title: "Memory", kind: "number", minor: true, cell: (node) => (node.mem_used ? bytes(node.mem_used) : "–") },
  { title: "Disk free", kind: "number", minor: true, cell: (node) => (node.disk_free === undefined ? "–" : bytes(node.disk_free)) },
  { title: "Commits behind", kind: "number", cell: (node) => count(node.lag) },
], null));
