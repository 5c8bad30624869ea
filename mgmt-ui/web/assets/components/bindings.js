import { get, path, request, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { matchText, plural } from "../lib/format.js";
import { currentRoute, href, replace } from "../lib/route.js";
import { loadRights } from "../lib/session.js";
import { exchangeLink, queueLink, rowButton } from "./blocks.js";
import { ask, confirmLoss } from "./dialog.js";
import { choiceField, fieldRow, tableField, textField } from "./fields.js";
import { exchangeRemoval } from "./removal.js";
import { loadPage, pager, table } from "./table.js";

/** @import {Query} from "../lib/api.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {May} from "../lib/session.js" */
/** @import {Binding, Exchange, Paged} from "../lib/types.js" */
/** @typedef {Paged<Binding> & {may: May}} Bindings A page of them, with the user's rights on their ends. */

/** @param {string} vhost @param {string} source @param {string} type @param {string} destination */
const between = (vhost, source, type, destination) => path`bindings/${vhost}/e/${source}/${type[0]}/${destination}`;

/**
 * The answer is 201 whether or not the binding is new, as RabbitMQ's is. Its Location ends in the binding's key.
 * @param {string} target @param {object} binding @returns {Promise<boolean>} Whether it is new.
 */
async function bind(target, binding) {
  /** @type {Binding[]} */
  const before = await get(target, { columns: "properties_key" });
  const { headers } = await request("POST", target, binding);
  const key = decodeURIComponent(headers.get("Location")?.split("/").at(-1) ?? "");
  return !before.some((b) => b.properties_key === key);
}

/** @param {string} vhost @param {{source?: string, queue?: string}} known */
export const askBind = (vhost, { source, queue }) => ask({
  title: "Add a binding",
  verb: "Bind",
  content: [
    fieldRow(
      textField("source", "From exchange", { value: source, required: true }), textField("key", "Routing key"),
      choiceField("type", "To a", ["queue", "exchange"]), textField("destination", "Destination", { value: queue, required: true })),
    tableField("arguments", "Arguments", { hint: "For a headers exchange: x-match: all, and then name: value on each line. Put quotes around a number that is text." }),
  ],
  async submit(values) {
    /** A name that the page filled in is exact, even with a space at its end. @param {string} field @param {string} [filled] */
    const end = (field, filled) => (values.text(field) === filled ? filled : values.name(field));
    const target = between(vhost, end("source", source), values.text("type"), end("destination", queue));
    const isNew = await bind(target, { routing_key: values.text("key"), arguments: values.table("arguments") });
    return isNew ? "Bound." : "That binding exists already.";
  },
});

/** @param {Binding} b @returns {Promise<{scheduled: number, endsSource: boolean}>} */
async function stakesOf({ vhost, source }) {
  const target = path`exchanges/${vhost}/${source}`;
  /** @type {Exchange} */
  const { auto_delete: autoDelete, messages_scheduled: scheduled } = await get(target);
  return { scheduled, endsSource: autoDelete && (await get(`${target}/bindings/source`, { page: 1, page_size: 1 })).total_count === 1 };
}

/** @param {Binding} b */
function askUnbind(b) {
  const removal = exchangeRemoval(b.vhost, b.source);
  const match = matchText(b.routing_key, b.arguments);
  const preview = async () => {
    const { scheduled, endsSource } = await stakesOf(b);
    return [
      h("p", null, `“${b.source}” will no longer send to ${b.destination_type} “${b.destination}” by the binding `, match ? h("code", null, match) : "with no key", "."),
      endsSource
        ? [h("p", null, h("b", null, `It is the last binding of “${b.source}”, which is auto-delete and will be deleted too.`)), await removal()]
        : h("p", null, "No queued message is lost.", scheduled > 0 && ` “${b.source}” has ${plural(scheduled, "scheduled message")}: any that has no other route when due will be dropped.`),
    ];
  };
  confirmLoss("Remove this binding?", preview, "Unbind", async () => {
    const { endsSource } = await stakesOf(b);
    await send("DELETE", between(b.vhost, b.source, b.destination_type, b.destination) + path`/${b.properties_key}`);
    if (!endsSource) return "Unbound.";
    const { section, name } = currentRoute();
    if (section === "exchanges" && name === b.source) replace(href("exchanges"));
    return `Unbound, and “${b.source}” was deleted with its last binding.`;
  });
}

/** @param {string} vhost @param {string} target @param {string} [pageParameter] @param {Query} [overrides] @returns {Promise<Bindings>} */
export async function loadBindings(vhost, target, pageParameter, overrides) {
  /** @type {Paged<Binding>} */
  const page = await loadPage(target, pageParameter, overrides);
  return { ...page, may: await loadRights(vhost, page.items.flatMap((b) => [b.source, b.destination])) };
}

/** @param {Binding} b @param {May} may */
const mayUnbind = (b, may) => b.source !== "" && may("read", b.source) && may("write", b.destination);

/** @param {Bindings} bindings @param {"From" | "To"} end The one to show. @param {string} pageParameter @param {Child} whenEmpty */
export const bindingTable = (bindings, end, pageParameter, whenEmpty) => [
  table(bindings.items, (b) => JSON.stringify([b.source, b.destination_type, b.destination, b.properties_key]), [
    { title: end, cell: (b) => (end === "From" ? exchangeLink(b.source) : b.destination_type === "queue" ? queueLink(b.destination) : ["exchange ", exchangeLink(b.destination)]) },
    { title: "Matches", cell: (b) => h("code", null, matchText(b.routing_key, b.arguments)) },
    { title: "Actions", kind: "buttons", cell: (b) => mayUnbind(b, bindings.may) && rowButton("Unbind", `${b.source} from ${b.destination}`, () => askUnbind(b)) },
  ], whenEmpty),
  pager(bindings, pageParameter),
];
