import { badge, button, card, rowButton } from "../../components/blocks.js";
import { act, ask, confirmLoss } from "../../components/dialog.js";
import { checkField, fieldGroup, textField } from "../../components/fields.js";
import { loadPage, pagedTable, searchBox } from "../../components/table.js";
import { path, putOnly, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { userIs } from "../../lib/session.js";

/**
 * @typedef {object} Shovel
 * @property {string} name
 * @property {string} vhost
 * @property {string} state
 * @property {string} [reason]
 * @property {string} [blocked_status]
 * @property {number} forwarded
 * @property {number} [remaining]
 * @property {string} src_uri
 * @property {string} [src_queue]
 * @property {string} [src_exchange]
 * @property {string} dest_uri
 * @property {string} [dest_queue]
 * @property {string} [dest_exchange]
 */

/** @param {string} vhost */
function askShovel(vhost) {
  const here = `amqp:///${encodeURIComponent(vhost)}`;
  const hint = "Empty for this vhost. Only an administrator may name a host.";
  const placeholder = "amqp://user:password@host/vhost";
  ask({
    title: "New shovel",
    verb: "Start",
    content: [
      textField("name", "Name", { required: true }),
      fieldGroup("From", textField("src-uri", "Source broker", { hint, placeholder, apiName: "src-uri" }), textField("src-queue", "Source queue", { required: true })),
      fieldGroup("To", textField("dest-uri", "Target broker", { hint, placeholder, apiName: "dest-uri" }), textField("dest-queue", "Target queue", { required: true })),
      checkField("once", "Move only what is there now, and then delete the shovel"),
    ],
    async submit(values) {
      const target = path`parameters/shovel/${vhost}/${values.name("name")}`;
      await putOnly("new", target, { value: {
        "src-uri": values.name("src-uri") || here, "src-queue": values.name("src-queue"),
        "dest-uri": values.name("dest-uri") || here, "dest-queue": values.name("dest-queue"),
        "src-delete-after": values.checked("once") ? "queue-length" : "never",
      } });
      return "Started.";
    },
  });
}

/** @param {Shovel} shovel */
const pathOf = ({ vhost, name }) => path`shovels/vhost/${vhost}/${name}`;

/** @param {Shovel} shovel */
const askStart = (shovel) => ask({
  title: `Start “${shovel.name}”?`,
  verb: "Start",
  content: h("p", null, `It takes messages out of “${shovel.src_queue ?? shovel.src_exchange}” at ${shovel.src_uri}, and acts on this broker with your rights.`),
  submit: () => send("POST", `${pathOf(shovel)}/start`).then(() => "Started."),
});

/** @param {Shovel} shovel */
const askDelete = (shovel) => confirmLoss(`Delete the shovel “${shovel.name}”?`, "The messages that it has not forwarded stay in its source.", "Delete",
  () => send("DELETE", pathOf(shovel)).then(() => "Deleted."));

/** @param {Shovel} shovel */
const actions = (shovel) => userIs("policymaker") && [
  shovel.state === "terminated" && rowButton("Restart", shovel.name, () => act(() => send("DELETE", `${pathOf(shovel)}/restart`).then(() => "Restarted."))),
  shovel.state === "stopped"
    ? rowButton("Start", shovel.name, () => askStart(shovel))
    : rowButton("Stop", shovel.name, () => act(() => send("POST", `${pathOf(shovel)}/stop`).then(() => "Stopped."))),
  rowButton("Delete", shovel.name, () => askDelete(shovel)),
];

/** @param {Shovel} shovel */
function stateCell({ state, reason, blocked_status: blocked }) {
  if (state === "terminated") return [badge("failed", "bad"), h("div.muted.name", null, reason)];
  return blocked === "blocked" ? badge("target is blocked", "warn") : state;
}

/** @param {string} uri @param {string | undefined} queue @param {string | undefined} exchange */
const sideCell = (uri, queue, exchange) => [h("span.name", null, queue ?? (exchange === undefined ? "" : `exchange ${exchange}`)), h("div.muted.name", null, uri)];

/** @param {string} vhost */
export async function loadShovels(vhost) {
  const shovels = await loadPage(path`shovels/${vhost}`);
  return () => card("Shovels", [searchBox("Search by name"), userIs("policymaker") && button("New shovel", () => askShovel(vhost), { class: "primary" })],
    pagedTable(shovels, (/** @type {Shovel} */ s) => s.name, [
      { title: "Name", sort: "name", cell: (s) => h("span.name", null, s.name) },
      { title: "From", stacked: true, cell: (s) => sideCell(s.src_uri, s.src_queue, s.src_exchange) },
      { title: "To", stacked: true, cell: (s) => sideCell(s.dest_uri, s.dest_queue, s.dest_exchange) },
      { title: "State", sort: "state", stacked: true, cell: stateCell },
      { title: "Forwarded", sort: "forwarded", kind: "number", cell: (s) => [count(s.forwarded), s.remaining !== undefined && h("div.muted", null, `${count(s.remaining)} to go`)] },
      { title: "Actions", kind: "buttons", cell: actions },
    ], "A shovel moves messages from one broker or vhost to another, for as long as they come."));
}
