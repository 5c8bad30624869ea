import { button, card, rowButton } from "../../components/blocks.js";
import { ask, confirmLoss } from "../../components/dialog.js";
import { choiceField, fieldGroup, fieldRow, textField } from "../../components/fields.js";
import { loadPage, pagedTable, searchBox } from "../../components/table.js";
import { get, path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { currentVHost, session } from "../../lib/session.js";

/** @import {Values} from "../../components/fields.js" */
/** @import {Permission, User} from "../../lib/types.js" */

const rights = /** @type {const} */ ([
  ["configure", "Configure", "Declare, delete, pause and resume."],
  ["write", "Write", "Publish, and bind to it. amq.default reaches every queue."],
  ["read", "Read", "Consume, browse and bind from it. It includes purge."],
]);

/** @param {Permission} [permission] */
const patternsOf = (permission) => JSON.stringify(rights.map(([right]) => permission?.[right]));

/** The key makes the fields start anew whenever other rights are the present ones. @param {Permission} [present] */
const rightsFields = (present) => h("div", { key: patternsOf(present) },
  fieldGroup("Patterns of names: .* is all, and empty is none",
    rights.map(([right, label, hint]) => textField(right, label, { value: present?.[right] ?? ".*", hint, apiName: right }))));

const advice = () => h("p.muted", null,
  "Without ^ and $ a pattern matches anywhere in a name: ", h("code", null, "orders"), " also matches old-orders, and ", h("code", null, "^orders$"), " does not. ",
  "A consumer that may no longer read its queue is cancelled.");

/** @param {Permission} [edited] */
function askPermission(edited) {
  /** @type {{users: User[], permissions: Permission[]} | undefined} */
  let known = edited && { users: [], permissions: [edited] };
  /** @param {Values} values */
  const granteeOf = (values) => edited ?? { user: values.text("user"), vhost: values.text("vhost") };
  /** @param {{user: string, vhost: string}} grantee */
  const presentRights = ({ user, vhost }) => known?.permissions.find((p) => p.user === user && p.vhost === vhost);

  async function learn() {
    const [users, permissions] = await Promise.all([get("users", { columns: "name" }), get("permissions")]);
    known = { users, permissions };
  }

  ask({
    title: edited ? `Rights of “${edited.user}” in “${edited.vhost}”` : "Set a permission",
    verb: "Save",
    content(values) {
      const present = presentRights(granteeOf(values));
      return [
        !edited && fieldRow(
          choiceField("user", "User", [["", "Pick one"], ...(known?.users ?? []).map(({ name }) => name)], { required: true }),
          choiceField("vhost", "In vhost", session.vhosts, { value: currentVHost(), required: true })),
        !edited && present && h("p.verdict", { role: "status" }, `“${present.user}” already has rights in “${present.vhost}”. They are filled in below, and Save replaces them.`),
        rightsFields(present),
        advice(),
      ];
    },
    advisory: true,
    preview: edited ? undefined : async () => (known ? null : learn().then(() => null)),
    async submit(values) {
      const { user, vhost } = granteeOf(values);
      const startedFrom = patternsOf(presentRights({ user, vhost }));
      await learn();
      if (!known?.users.some(({ name }) => name === user)) throw new Error(`The user “${user}” has been deleted.`);
      if (patternsOf(presentRights({ user, vhost })) !== startedFrom) throw new Error("These rights were changed while the form was open, so nothing was saved. It now starts from the present ones.");
      await send("PUT", path`permissions/${vhost}/${user}`, Object.fromEntries(rights.map(([right]) => [right, values.text(right)])));
      return "Saved.";
    },
  });
}

/** @param {Permission} permission */
async function describeLoss({ user, vhost }) {
  /** @type {{vhost: string}[]} */
  const connections = await get(path`connections/username/${user}`, { columns: "vhost" });
  return h("p", null,
    `“${user}” can then do nothing in “${vhost}”, and ${plural(connections.filter((c) => c.vhost === vhost).length, "connection")} will be closed. `,
    "The user’s exclusive queues and MQTT sessions there end, with their messages.");
}

/** @param {Permission} permission */
const askRevoke = (permission) => confirmLoss("Revoke this permission?", () => describeLoss(permission), "Revoke",
  async () => send("DELETE", path`permissions/${permission.vhost}/${permission.user}`).then(() => "Revoked."));

export async function loadPermissions() {
  const permissions = await loadPage("permissions");
  return () => card("Permissions", [searchBox("Search by user"), button("Set permission", () => askPermission(), { class: "primary" })],
    pagedTable(permissions, (/** @type {Permission} */ p) => JSON.stringify([p.vhost, p.user]), [
      { title: "User", sort: "user", cell: (p) => h("span.name", null, p.user) },
      { title: "Vhost", sort: "vhost", stacked: true, cell: (p) => h("span.name", null, p.vhost) },
      ...rights.map(([right, title]) => ({ title, stacked: true, cell: (/** @type {Permission} */ p) => (p[right] ? h("code", null, p[right]) : "nothing") })),
      { title: "Actions", kind: "buttons", cell: (p) => [rowButton("Edit", `${p.user} in ${p.vhost}`, () => askPermission(p)), rowButton("Revoke", `${p.user} in ${p.vhost}`, () => askRevoke(p))] },
    ], "Nobody may use any vhost. Let someone with “Set permission”."));
}
