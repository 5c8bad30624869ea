import { attentionCard } from "../components/attention.js";
import { heading, tiles } from "../components/blocks.js";
import { history, trafficCharts } from "../components/chart.js";
import { memoryCard } from "../components/memory.js";
import { nodesCard } from "../components/nodes.js";
import { surveyTrouble } from "../components/trouble.js";
import { get } from "../lib/api.js";
import { bytes, count, duration, plural } from "../lib/format.js";
import { userIs } from "../lib/session.js";
import { sparingly } from "../lib/survey.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {BrokerNode, Overview, Page} from "../lib/types.js" */

/** @param {BrokerNode} node @returns {[string, Child, Child][]} */
const resources = (node) => [
  ["Memory", bytes(node.mem_used), `of ${bytes(node.mem_limit)}`],
  ["Disk", bytes(node.disk_used), node.disk_free !== undefined && `${bytes(node.disk_free)} free`],
];

/** @returns {Page} */
export function overviewPage() {
  const loadTrouble = sparingly(surveyTrouble);
  return {
    title: "Overview",
    async load() {
      /** @type {[Overview, BrokerNode[], Awaited<ReturnType<typeof surveyTrouble>>]} */
      const [overview, nodes, trouble] = await Promise.all([get("overview", history), userIs("monitoring") ? get("nodes") : [], loadTrouble()]);
      const { queue_totals: totals, object_totals: objects } = overview;
      const streamed = totals.messages_in_streams;
      const leader = nodes.find((node) => node.leader);
      return () => [
        heading("Overview", [`${overview.cluster_name} · version ${overview.product_version}`, leader && ` · up ${duration(Math.floor(leader.uptime / 1000) * 1000, 2)}`]),
        tiles([
          ["Ready", count(totals.messages_ready - streamed), streamed ? `and ${count(streamed)} kept in streams` : `in ${plural(objects.queues, "queue")}`],
          ["Unacked", count(totals.messages_unacknowledged), `at ${plural(objects.consumers, "consumer")}`],
          ["Scheduled", count(totals.messages_scheduled), `and ${count(totals.messages_delayed)} delayed`],
          ["Connections", count(objects.connections), !userIs("monitoring") && "of your own"],
          ...(leader ? resources(leader) : []),
        ]),
        attentionCard(overview, nodes, trouble),
        nodesCard(nodes),
        trafficCharts(overview.message_stats, totals),
        leader && memoryCard(leader),
      ];
    },
  };
}
