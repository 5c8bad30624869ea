// A stream's consumer groups.
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, parseInteger, plural } from "../lib/format.js";
import { hrefWith, parameter } from "../lib/route.js";
import { badge, card, rowButton } from "./blocks.js";
import { barChart } from "./chart.js";
import { ask, confirmLoss } from "./dialog.js";
import { fieldRow, textField } from "./fields.js";
import { pagedTable, searchBox, table } from "./table.js";

/** @import {Group, Paged} from "../lib/types.js" */

/** @param {string} target @param {string} name @returns {Promise<Group>} */
async function loadGroup(target, name) {
  const group = (await get(target, { name })).find((/** @type {Group} */ similar) => similar.name === name);
  if (!group) throw new Error(`The group “${name}” has been forgotten.`);
  return group;
}

/** A number stays text, which keeps all its digits. @param {string} typed */
const offsetOf = (typed) => (Number.isNaN(parseInteger(typed)) ? typed.replace(/^[a-z]+$/i, (word) => word.toLowerCase()) : typed.replaceAll(",", ""));

/** @param {string} target @param {Group} group @param {number} [partition] */
const askMove = (target, { name }, partition) => ask({
  title: `Move “${name}”`,
  verb: "Move",
  content: fieldRow(
    textField("offset", "To", { required: true, apiName: "offset", hint: "first, next, an offset, or a time such as 2030-01-31T12:00:00Z" }),
    textField("partition", "Partition", { value: partition, apiName: "partition", placeholder: "all" })),
  async preview(values) {
    const group = await loadGroup(target, name);
    const { lag } = group.positions.find((position) => position.partition === values.integer("partition")) ?? group;
    return h("p", null, `Moving back delivers messages again. Moving on skips them: up to ${plural(lag, "message")} that the group has not acked.`);
  },
  async submit(values) {
    await send("PUT", target + path`/${name}`, { offset: offsetOf(values.name("offset")), partition: values.integer("partition") });
    return `Moved “${name}”.`;
  },
});

/** @param {string} target @param {Group} group */
const askForget = (target, { name }) => confirmLoss(`Forget “${name}”?`,
  () => loadGroup(target, name).then(({ lag }) => `Its position goes, and with it the record of ${plural(lag, "message")} that it has not acked. The stream keeps them.`),
  "Forget", async () => send("DELETE", target + path`/${name}`).then(() => `Forgot “${name}”.`));

/** @param {string} target @param {Group} group @param {boolean} mayMove */
function partitionsCard(target, group, mayMove) {
  const owners = new Map(group.members.flatMap((member) => member.partitions.map((partition) => [partition, member.consumer_tag])));
  const bars = group.positions.map(({ partition, lag }) => ({ value: lag, note: `Partition ${partition}: ${count(lag)} behind` }));
  return card(`Lag of ${group.name} by partition`, null,
    bars.length > 1 && barChart(`${plural(group.lag, "message")} behind, over ${plural(bars.length, "partition")}`, bars, ["0", `${bars.length - 1}`]),
    table(group.positions, (p) => String(p.partition), [
      { title: "Partition", cell: (p) => p.partition },
      { title: "Member", minor: true, cell: (p) => h("span.name", null, owners.get(p.partition) ?? "none") },
      { title: "Position", kind: "number", cell: (p) => count(p.offset) },
      { title: "Lag", kind: "number", cell: (p) => count(p.lag) },
      { title: "Actions", kind: "buttons", cell: (p) => mayMove && rowButton("Move", `partition ${p.partition}`, () => askMove(target, group, p.partition)) },
    ], null));
}

/** @param {string} target The path of the stream's groups. @param {Paged<Group>} groups @param {boolean} mayMove */
export function groupCards(target, groups, mayMove) {
  const chosen = groups.items.find(({ name }) => name === parameter("group")) ?? groups.items[0];
  return [
    card("Consumer groups", groups.total_count > 0 && searchBox("Search groups"), pagedTable(groups, (g) => g.name, [
      { title: "Group", sort: "name", cell: (g) => h("a.name", { href: hrefWith({ group: g.name }), "aria-current": g === chosen && "true" }, g.name) },
      { title: "Members", kind: "number", minor: true, cell: (g) => count(g.members.length) },
      { title: "Lag", sort: "lag", kind: "number", cell: (g) => count(g.lag) },
      { title: "Missed", sort: "missed", kind: "number", cell: (g) => (g.missed ? badge(count(g.missed), "bad") : 0) },
      { title: "Actions", kind: "buttons", cell: (g) => mayMove && [rowButton("Move", g.name, () => askMove(target, g)), rowButton("Forget", g.name, () => askForget(target, g))] },
    ], "There are none. A consumer makes or joins one with the argument x-consumer-group.")),
    chosen && partitionsCard(target, chosen, mayMove),
  ];
}
