import { badge, button, card, rowButton } from "../../components/blocks.js";
import { ask, confirmLoss } from "../../components/dialog.js";
import { choiceField, fieldRow, textField } from "../../components/fields.js";
import { table } from "../../components/table.js";
import { get, path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes, plural } from "../../lib/format.js";

/** @import {Shard} from "../../lib/types.js" */
/** @typedef {{shard: number, from?: string, to?: string}} Step */

const shownVHosts = 8;

const askShards = () => ask({
  title: "New shards",
  verb: "Add",
  content: fieldRow(textField("count", "How many", { value: "1", required: true, apiName: "count" }), choiceField("replicas", "Replicas of each", ["3", "5"])),
  async submit(values) {
    const added = await send("POST", "shards", { count: values.integer("count"), replicas: values.integer("replicas") });
    return `Added ${plural(added.length, "shard")}.`;
  },
});

/** @param {Shard} shard */
const askRemove = ({ id }) => confirmLoss(`Remove shard ${id}?`, "It has no vhosts. Its replicas will be deleted.", "Remove", async () => {
  await send("DELETE", `shards/${id}`);
  return `Removed shard ${id}.`;
});

/** @param {Step} step */
function describe({ shard, from, to }) {
  if (!to) return `Take shard ${shard} off node ${from}.`;
  return from ? `Move shard ${shard} from node ${from} to node ${to}.` : `Copy shard ${shard} to node ${to}.`;
}

/** @param {Step[]} steps */
const stepList = (steps) => h("ol", null, steps.map((step) => h("li", null, describe(step))));

const askRebalance = () => ask({
  title: "Spread the replicas evenly",
  verb: "Rebalance",
  content: h("p", null, "Replicas move one at a time, while traffic flows. A shard's clients are disconnected if its leader moves."),
  async preview() {
    const { steps } = await send("POST", "dry-run/rebalance/replicas");
    return steps.length > 0 ? stepList(steps) : h("p", null, "They are spread evenly now.");
  },
  submit: async () => `${plural((await send("POST", "rebalance/replicas")).steps.length, "replica")} will move.`,
});

/** @param {string} vhost @param {Shard[]} shards */
export const askMove = (vhost, shards) => ask({
  title: `Move “${vhost}”`,
  verb: "Move",
  destructive: true,
  content: [
    choiceField("shard", "To shard", shards.filter(({ vhosts }) => !vhosts.includes(vhost)).map(({ id, vhosts }) => [String(id), `${id}, with ${plural(vhosts.length, "vhost")}`])),
    h("p", null, "Its clients are disconnected while it is copied. What ends with a connection, such as an exclusive queue, is lost."),
  ],
  async submit(values) {
    await send("POST", path`vhosts/${vhost}/move`, { shard: values.integer("shard") });
    return `“${vhost}” is moving to shard ${values.text("shard")}.`;
  },
});

/** @param {Shard} shard */
const contents = ({ vhosts, arriving }) => [
  h("span.name", null, vhosts.slice(0, shownVHosts).join(", ")),
  vhosts.length > shownVHosts && ` and ${vhosts.length - shownVHosts} more`,
  arriving && [" ", badge(`“${arriving.vhost}” is arriving: ${bytes(arriving.copied_bytes)}`)],
];

export async function loadShards() {
  /** @type {[Shard[], {steps: Step[]}]} */
  const [shards, { steps }] = await Promise.all([get("shards"), get("rebalance/replicas").catch(() => ({ steps: [] }))]);
  if (shards[0].nodes.length === 1) return () => card("Shards", null, h("p.empty", null, "This broker is a single node. Shards spread the vhosts of a cluster over its nodes."));
  return () => [
    card("Shards", [button("Rebalance", askRebalance), button("New shards", askShards, { class: "primary" })], table(shards, (shard) => String(shard.id), [
      { title: "Shard", cell: (shard) => String(shard.id) },
      { title: "State", cell: ({ state }) => (state === "down" ? badge(state, "bad") : state) },
      { title: "Leader", cell: (shard) => shard.leader ?? "–" },
      { title: "Nodes", minor: true, cell: (shard) => shard.nodes.join(", ") },
      { title: "Vhosts", cell: contents },
      { title: "Actions", kind: "buttons", cell: (shard) => shard.id > 0 && shard.vhosts.length === 0 && rowButton("Remove", `shard ${shard.id}`, () => askRemove(shard)) },
    ], null)),
    steps.length > 0 && card("Left to do", null, stepList(steps)),
  ];
}
