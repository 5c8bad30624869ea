import { button, card, rowButton, warning } from "../../components/blocks.js";
import { ask, confirmLoss } from "../../components/dialog.js";
import { choiceField, fieldRow } from "../../components/fields.js";
import { loadPage, pagedTable, searchBox } from "../../components/table.js";
import { get, path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { moment } from "../../lib/format.js";
import { redraw } from "../../lib/live.js";

/** @import {Permission} from "../../lib/types.js" */
/** @typedef {{access_key_id: string, user: string, vhost: string, created_at: string}} AccessKey */

/** @type {(AccessKey & {secret_access_key: string}) | undefined} The key that was just made. No later answer has its secret. */
let made;

export function forgetSecret() {
  made = undefined;
}

function askKey() {
  /** @type {Permission[] | undefined} A key can do something only where its user has one of these. */
  let permissions;

  async function learn() {
    permissions ??= await get("permissions", { columns: "user,vhost" });
    return null;
  }

  ask({
    title: "New access key",
    verb: "Create",
    content(values) {
      const all = permissions ?? [];
      const user = values.text("user");
      return [
        fieldRow(
          choiceField("user", "User", [["", "Pick one"], ...[...new Set(all.map((p) => p.user))].sort()], { required: true }),
          choiceField("vhost", "In vhost", all.filter((p) => p.user === user).map((p) => p.vhost), { required: true })),
        h("p.muted", null, "An SQS client with the key acts as this user in this vhost, so the user needs a permission there."),
        user === "guest" && warning("The keys of “guest” work only from the broker’s own machine."),
      ];
    },
    advisory: true,
    preview: learn,
    async submit(values) {
      made = await send("POST", path`users/${values.text("user")}/access-keys`, { vhost: values.text("vhost") });
      return "Created.";
    },
  });
}

/** @param {AccessKey} key */
const askDelete = ({ access_key_id: id, user }) => confirmLoss(`Delete the key ${id}?`,
  `Clients that sign with it are refused from now on. The password and the other keys of “${user}” go on working.`, "Delete", async () => {
    await send("DELETE", path`users/${user}/access-keys/${id}`);
    if (made?.access_key_id === id) forgetSecret();
    return "Deleted.";
  });

function hideSecret() {
  forgetSecret();
  redraw();
}

const secretView = () => made && card(`The new key of “${made.user}”`, button("Hide", hideSecret),
  warning("Copy the secret now. It cannot be shown again."),
  h("dl.facts", null,
    h("dt", null, "Access key ID"), h("dd", null, h("code", null, made.access_key_id)),
    h("dt", null, "Secret access key"), h("dd", null, h("code", null, made.secret_access_key))));

export async function loadKeys() {
  const keys = await loadPage("access-keys");
  return () => [
    secretView(),
    card("Access keys", [searchBox("Search by user or ID"), button("New key", askKey, { class: "primary" })],
      pagedTable(keys, (/** @type {AccessKey} */ k) => k.access_key_id, [
        { title: "ID", sort: "access_key_id", cell: (k) => h("code", null, k.access_key_id) },
        { title: "User", sort: "user", stacked: true, cell: (k) => h("span.name", null, k.user) },
        { title: "Vhost", sort: "vhost", stacked: true, cell: (k) => h("span.name", null, k.vhost) },
        { title: "Created", sort: "created_at", stacked: true, cell: (k) => moment(Date.parse(k.created_at)) },
        { title: "Actions", kind: "buttons", cell: (k) => rowButton("Delete", k.access_key_id, () => askDelete(k)) },
      ], "SQS clients sign their requests with an access key. Make one with “New key”.")),
  ];
}
