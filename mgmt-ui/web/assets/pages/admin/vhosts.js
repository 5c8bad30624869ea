import { badge, button, card, rowButton } from "../../components/blocks.js";
import { act, ask, confirmLoss } from "../../components/dialog.js";
import { choiceField, fieldRow, textField } from "../../components/fields.js";
import { loadPage, pagedTable, searchBox } from "../../components/table.js";
import { get, path, putOnly, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, plural, sum } from "../../lib/format.js";
import { href, hrefWith, parameter, replace } from "../../lib/route.js";
import { askMove } from "./shards.js";

/** @import {Queue, Shard, VHost} from "../../lib/types.js" */

/** @param {Shard[]} shards @param {VHost} [vhost] */
const askVHost = (shards, vhost) => ask({
  title: vhost ? `Edit “${vhost.name}”` : "New vhost",
  verb: "Save",
  content: [
    fieldRow(
      !vhost && textField("name", "Name", { required: true, apiName: "name" }),
      choiceField("type", "Default queue type", ["classic", "quorum", "stream"], { value: vhost?.default_queue_type }),
      !vhost && shards.length > 1 && choiceField("shard", "Shard", [["", "The one with the fewest"], ...shards.map(({ id }) => String(id))])),
    textField("description", "Description", { value: vhost?.description }),
  ],
  async submit(values) {
    const name = vhost?.name ?? values.name("name");
    await putOnly(vhost ? "existing" : "new", path`vhosts/${name}`, {
      description: values.text("description"), default_queue_type: values.text("type"), tags: vhost?.tags, shard: values.integer("shard"),
    });
    return `Saved “${name}”.`;
  },
});

/** @param {string} target Of a list. @returns {Promise<number>} */
const lengthOf = async (target) => (await get(target, { page: 1, page_size: 1, columns: "name" })).total_count;

/** Lists what is in a vhost now, but for the kinds that it has none of. @param {string} name */
async function describeContents(name) {
  /** @type {[VHost, Queue[], {name: string}[], ...number[]]} */
  const [vhost, queuesAndStreams, exchanges, policies, operatorPolicies, permissions, connections] = await Promise.all([
    get(path`vhosts/${name}`),
    get(path`queues/${name}`, { columns: "type,messages,messages_held,messages_stranded" }),
    get(path`exchanges/${name}`, { columns: "name" }),
    ...[path`policies/${name}`, path`operator-policies/${name}`, path`vhosts/${name}/permissions`, path`vhosts/${name}/connections`].map(lengthOf),
  ]);
  const { streams = [], queues = [] } = Object.groupBy(queuesAndStreams, (q) => (q.type === "stream" ? "streams" : "queues"));
  /** @param {number} n @param {string} noun @param {string} [rest] */
  const item = (n, noun, rest) => n > 0 && h("li", null, plural(n, noun), rest);
  /** @param {number} messages */
  const holding = (messages) => `, with ${plural(messages, "message")}`;
  return [
    h("p", null, "All that is in it will be deleted for good, with any limits and retained MQTT messages. Now it has:"),
    h("ul", null,
      h("li", null, plural(queues.length, "queue"), holding(sum(queues, (q) => q.messages))),
      item(sum(queues, (q) => q.messages_held), "held message", ", waiting for room in a queue"),
      item(sum(queues, (q) => q.messages_stranded), "stranded dead letter"),
      item(vhost.messages_scheduled, "scheduled message"),
      item(streams.length, "stream", `${holding(sum(streams, (s) => s.messages))} and the positions of any groups`),
      item(vhost.mqtt_sessions, "MQTT session", holding(vhost.messages_in_mqtt_sessions)),
      item(exchanges.filter((x) => x.name && !x.name.startsWith("amq.")).length, "exchange", ", besides the built-in ones"),
      item(policies + operatorPolicies, "policy"),
      item(permissions, "permission"),
      item(connections, "connection", ", which will be closed")),
  ];
}

/** @param {VHost} vhost */
const askDelete = ({ name }) => confirmLoss(`Delete “${name}”?`, () => describeContents(name), "Delete", async () => {
  await send("DELETE", path`vhosts/${name}`);
  if (parameter("vhost") === name) replace(hrefWith({ vhost: "" }));
  return `Deleted “${name}”.`;
});

/** @param {VHost} vhost */
const protect = ({ name }) => act(async () => {
  await send("POST", path`vhosts/${name}/deletion/protection`);
  return `Protected “${name}” from deletion.`;
});

/** @param {VHost} vhost */
const askUnprotect = ({ name }) => confirmLoss(`Unprotect “${name}”?`, "Any administrator will be able to delete it, with all its messages.", "Unprotect", async () => {
  await send("DELETE", path`vhosts/${name}/deletion/protection`);
  return `“${name}” can be deleted again.`;
});

/** @param {VHost} vhost */
const deletionButtons = (vhost) => (vhost.protected_from_deletion
  ? [rowButton("Unprotect", vhost.name, () => askUnprotect(vhost))]
  : [rowButton("Protect", vhost.name, () => protect(vhost)), rowButton("Delete", vhost.name, () => askDelete(vhost))]);

export async function loadVHosts() {
  /** @type {[Awaited<ReturnType<typeof loadPage>>, Shard[]]} */
  const [vhosts, shards] = await Promise.all([loadPage("vhosts"), get("shards")]);
  const isSharded = shards.length > 1;
  return () => card("Vhosts", [searchBox("Search vhosts"), button("New vhost", () => askVHost(shards), { class: "primary" })], pagedTable(vhosts, (/** @type {VHost} */ v) => v.name, [
    { title: "Name", sort: "name", cell: (v) => [h("a.name", { href: href("queues", "", { vhost: v.name }) }, v.name), v.protected_from_deletion && [" ", badge("protected")]] },
    { title: "Description", minor: true, cell: (v) => h("span.name", null, v.description) },
    { title: "Queue type", minor: true, cell: (v) => v.default_queue_type },
    ...(isSharded ? [{ title: "Shard", sort: "shard", cell: (/** @type {VHost} */ v) => String(v.shard) }] : []),
    { title: "Messages", sort: "messages", kind: "number", cell: (v) => count(v.messages) },
    { title: "Actions", kind: "buttons", cell: (v) => [
      rowButton("Edit", v.name, () => askVHost(shards, v)), isSharded && rowButton("Move", v.name, () => askMove(v.name, shards)), ...deletionButtons(v),
    ] },
  ], "There is no vhost, so no client can connect. Add one with “New vhost”."));
}
