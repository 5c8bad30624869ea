import { badge, card, heading, rowButton } from "../components/blocks.js";
import { loadPage, pagedTable, searchBox, searchTerm } from "../components/table.js";
import { h } from "../lib/dom.js";
import { bytes, count, moment, plural, relative } from "../lib/format.js";
import { href, parameter } from "../lib/route.js";
import { userIs } from "../lib/session.js";
import { askClose, mayClose } from "./connection.js";

/** @import {Column} from "../components/table.js" */
/** @import {Connection, Page} from "../lib/types.js" */

/** @type {Column<Connection>[]} */
const columns = [
  { title: "Client", sort: "name", cell: (c) => [h("a.name", { href: href("connections", c.name) }, c.shown_name), c.user_provided_name && h("div.muted", null, c.peer_host)] },
  { title: "User", sort: "user", cell: (c) => h("span.name", null, c.user) },
  { title: "Vhost", sort: "vhost", minor: true, cell: (c) => h("span.name", null, c.vhost) },
  { title: "State", sort: "state", minor: true, cell: (c) => (c.state === "blocked" ? badge(c.state, "bad") : c.state) },
  { title: "Protocol", sort: "protocol", minor: true, cell: (c) => [c.protocol, c.ssl && badge("TLS"), c.messages_dropped && badge(`${count(c.messages_dropped)} dropped`, "warn")] },
  { title: "Channels", sort: "channels", kind: "number", minor: true, cell: (c) => !c.client_id && count(c.channels) },
  { title: "In", sort: "recv_oct_details.rate", kind: "number", minor: true, cell: (c) => `${bytes(c.recv_oct_details.rate)}/s` },
  { title: "Out", sort: "send_oct_details.rate", kind: "number", minor: true, cell: (c) => `${bytes(c.send_oct_details.rate)}/s` },
  { title: "Since", sort: "connected_at", kind: "number", minor: true, cell: (c) => h("span", { title: moment(c.connected_at) }, relative(c.connected_at)) },
  { title: "Actions", kind: "buttons", cell: (c) => mayClose(c) && rowButton("Close", c.shown_name, () => askClose(c)) },
];

/** To the API a connection's name is its two addresses. Here it is the one that is shown. */
function byShownName() {
  const sort = parameter("sort") || "name";
  return { name: undefined, contains: searchTerm(), sort: sort === "name" ? "shown_name" : sort };
}

/** @returns {Page} */
export const connectionsPage = () => ({
  title: "Connections",
  async load() {
    const connections = await loadPage("connections", "page", byShownName());
    return () => [
      heading("Connections", userIs("monitoring") ? "In every vhost" : "Your own, in every vhost"),
      card(plural(connections.total_count, "connection"), searchBox("Search by name or user"),
        pagedTable(connections, (c) => c.name, columns, userIs("monitoring")
          ? "No client is connected. Point any AMQP 0-9-1 or MQTT client at the broker, and it shows here."
          : "No client is connected as you. Seeing those of other users needs the monitoring tag.")),
    ];
  },
});
