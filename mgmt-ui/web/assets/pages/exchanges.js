import { badge, button, card, exchangeLink, heading } from "../components/blocks.js";
import { ask } from "../components/dialog.js";
import { checkField, choiceField, fieldRow, tableField, textField } from "../components/fields.js";
import { loadPage, pagedTable, searchBox } from "../components/table.js";
import { path, request } from "../lib/api.js";
import { count, plural, rate } from "../lib/format.js";
import { go, href } from "../lib/route.js";
import { loadRights } from "../lib/session.js";

/** @import {Values} from "../components/fields.js" */
/** @import {Column} from "../components/table.js" */
/** @import {Exchange, Page} from "../lib/types.js" */

/** @type {Column<Exchange>[]} */
const columns = [
  { title: "Name", sort: "name", cell: (x) => [exchangeLink(x.name), x.internal && badge("internal")] },
  { title: "Type", sort: "type", cell: (x) => x.type },
  { title: "Scheduled", sort: "messages_scheduled", kind: "number", minor: true, cell: (x) => count(x.messages_scheduled) },
  { title: "In", sort: "message_stats.publish_in_details.rate", kind: "number", cell: (x) => rate(x.message_stats.publish_in_details.rate) },
  { title: "Out", sort: "message_stats.publish_out_details.rate", kind: "number", minor: true, cell: (x) => rate(x.message_stats.publish_out_details.rate) },
];

const [hashing, delaying] = ["x-consistent-hash", "x-delayed-message"];
const routingTypes = ["direct", "topic", "fanout", "headers", hashing];

/** @param {Values} values */
function declareFields(values) {
  const delayed = values.text("type") === delaying;
  const hashed = values.text(delayed ? "routing" : "type") === hashing;
  return [
    fieldRow(
      textField("name", "Name", { required: true }), choiceField("type", "Type", [...routingTypes, delaying], { apiName: "type" }),
      delayed && choiceField("routing", "Routes as", routingTypes, { apiName: "x-delayed-type", hint: "A message first waits for as many milliseconds as its header x-delay says." }),
      hashed && textField("hash", "Hash header", { apiName: "hash-header", hint: "Empty means the routing key." })),
    textField("alternate", "Alternate exchange", { apiName: "alternate-exchange", hint: "It gets what no binding matches." }),
    fieldRow(
      checkField("durable", "Durable", true, "durable"), checkField("auto_delete", "Delete after its last binding", false, "auto_delete"),
      checkField("internal", "Only exchanges may publish", false, "internal")),
    tableField("arguments", "Other arguments"),
  ];
}

/** @param {string} vhost */
const askDeclare = (vhost) => ask({
  title: "New exchange",
  verb: "Declare",
  content: declareFields,
  async submit(values) {
    const name = values.name("name");
    const { status } = await request("PUT", path`exchanges/${vhost}/${name}`, {
      type: values.text("type"), durable: values.checked("durable"), auto_delete: values.checked("auto_delete"), internal: values.checked("internal"),
      arguments: {
        "alternate-exchange": values.name("alternate") || undefined,
        "x-delayed-type": values.text("routing") || undefined,
        "hash-header": values.name("hash") || undefined,
        ...values.table("arguments"),
      },
    });
    go(href("exchanges", name));
    return status === 201 ? `Declared “${name}”.` : `“${name}” exists already, and was left as it is.`;
  },
});

/** @param {string} vhost @returns {Page} */
export const exchangesPage = (vhost) => ({
  title: "Exchanges",
  async load() {
    const [exchanges, may] = await Promise.all([loadPage(path`exchanges/${vhost}`), loadRights(vhost)]);
    return () => [
      heading("Exchanges", `In vhost ${vhost}`, may("configure") && button("New exchange", () => askDeclare(vhost), { class: "primary" })),
      card(plural(exchanges.total_count, "exchange"), searchBox("Search exchanges"), pagedTable(exchanges, (x) => x.name, columns, null)),
    ];
  },
});
