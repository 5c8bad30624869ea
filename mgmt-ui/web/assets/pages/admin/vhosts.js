import { badge, button, card, rowButton } from "../../components/blocks.js";
import { act, ask, confirmLoss } from "../../components/dialog.js";
import { choiceField, fieldRow, textField } from "../../components/fields.js";
import { loadPage, pagedTable, searchBox } from "../../components/table.js";
import { path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, plural } from "../../lib/format.js";
import { href, hrefWith, parameter, replace } from "../../lib/route.js";
import { session } from "../../lib/session.js";

/** @import {VHost} from "../../lib/types.js" */

/** @param {VHost} [vhost] */
const askVHost = (vhost) => ask({
  title: vhost ? `Edit “${vhost.name}”` : "New vhost",
  verb: "Save",
  content: [
    fieldRow(
      !vhost && textField("name", "Name", { required: true }),
      choiceField("type", "Default queue type", ["classic", "quorum", "stream"], { value: vhost?.default_queue_type })),
    textField("description", "Description", { value: vhost?.description }),
  ],
  async submit(values) {
    const name = vhost?.name ?? values.text("name");
    if (!vhost && session.vhosts.includes(name)) throw new Error(`There is already a vhost “${name}”.`);
    await send("PUT", path`vhosts/${name}`, { description: values.text("description"), default_queue_type: values.text("type"), tags: vhost?.tags });
    return `Saved “${name}”.`;
  },
});

/** @param {VHost} vhost */
const askDelete = ({ name, messages, messages_scheduled: scheduled }) => confirmLoss(`Delete “${name}”?`,
  `Its queues, exchanges and policies will be deleted, and ${plural(messages + scheduled, "message")} with them.`, "Delete", async () => {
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
  const vhosts = await loadPage("vhosts");
  return () => card("Vhosts", [searchBox("Search vhosts"), button("New vhost", () => askVHost(), { class: "primary" })], pagedTable(vhosts, (/** @type {VHost} */ v) => v.name, [
    { title: "Name", sort: "name", cell: (v) => [h("a.name", { href: href("queues", "", { vhost: v.name }) }, v.name), v.protected_from_deletion && [" ", badge("protected")]] },
    { title: "Description", minor: true, cell: (v) => h("span.name", null, v.description) },
    { title: "Queue type", minor: true, cell: (v) => v.default_queue_type },
    { title: "Messages", sort: "messages", kind: "number", cell: (v) => count(v.messages) },
    { title: "Actions", kind: "buttons", cell: (v) => [rowButton("Edit", v.name, () => askVHost(v)), ...deletionButtons(v)] },
  ], "There is no vhost, so no client can connect. Add one with “New vhost”."));
}
