import { askBind, bindingTable, loadBindings } from "../components/bindings.js";
import { badge, button, card, facts, heading, tiles } from "../components/blocks.js";
import { confirmLoss } from "../components/dialog.js";
import { askPublish } from "../components/publish.js";
import { exchangeRemoval } from "../components/removal.js";
import { Tail } from "../components/tail.js";
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, rate } from "../lib/format.js";
import { go, href, replace } from "../lib/route.js";
import { loadRights } from "../lib/session.js";

/** @import {Exchange, Page} from "../lib/types.js" */

/** @param {Exchange} exchange */
const askDelete = ({ vhost, name }) => confirmLoss(`Delete “${name}”?`, exchangeRemoval(vhost, name), "Delete", async () => {
  await send("DELETE", path`exchanges/${vhost}/${name}`);
  replace(href("exchanges"));
  return `Deleted “${name}”.`;
});

/** @param {Exchange} x */
const traits = (x) => [
  x.name ? `A ${x.durable ? "durable" : "transient"} ${x.type} exchange in vhost ${x.vhost}` : "The default exchange: it sends a message to the queue that its routing key names",
  x.internal && badge("internal"), x.auto_delete && badge("auto-delete"), x.policy && badge(`policy ${x.policy}`),
];

/** @param {string} vhost @param {string} name @param {Tail} tail */
async function load(vhost, name, tail) {
  const target = path`exchanges/${vhost}/${name}`;
  /** @type {Exchange} */
  const exchange = await get(target);
  const [may, outgoing, incoming] = await Promise.all([
    loadRights(vhost, [name]), loadBindings(vhost, `${target}/bindings/source`), loadBindings(vhost, `${target}/bindings/destination`, "incoming"),
  ]);
  const mayListen = exchange.name !== "" && may("read", name);
  const stats = exchange.message_stats;
  return () => [
    heading(name, traits(exchange),
      may("read", name) && button("Trace a route", () => go(href("topology", "", { exchange: name }))),
      may("write", name) && !exchange.internal && button("Publish", () => askPublish(vhost, name), { class: "primary" }),
      may("configure", name) && !name.startsWith("amq.") && button("Delete", () => askDelete(exchange), { class: "danger" })),
    tiles([
      ["In", rate(stats.publish_in_details.rate)], ["Out", rate(stats.publish_out_details.rate)],
      ["Scheduled", h("a", { href: href("scheduled", "", { exchange: name }) }, count(exchange.messages_scheduled))],
    ]),
    card("Bindings", mayListen && may("write") && button("Add binding", () => askBind(vhost, { source: name })),
      bindingTable(outgoing, "To", "page", "No queue or exchange is bound to it.")),
    mayListen && tail.view(),
    incoming.total_count > 0 && card("Fed by", null, bindingTable(incoming, "From", "incoming", null)),
    Object.keys(exchange.arguments).length > 0 && card("Arguments", null, facts(exchange.arguments)),
  ];
}

/** @param {string} vhost @param {string} name @returns {Page} */
export function exchangePage(vhost, name) {
  const tail = new Tail(vhost, name);
  return { title: name, load: () => load(vhost, name, tail), leave: tail.stop };
}
