import { badge, button, card, rowButton } from "../../components/blocks.js";
import { ask, confirmLoss } from "../../components/dialog.js";
import { checkField, fieldGroup, fieldRow, textField } from "../../components/fields.js";
import { loadPage, pagedTable, searchBox } from "../../components/table.js";
import { get, path, putOnly, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { session } from "../../lib/session.js";

/** @import {Values} from "../../components/fields.js" */
/** @import {User} from "../../lib/types.js" */

const knownTags = ["management", "policymaker", "monitoring", "administrator"];

/** @param {string} name */
const isMe = (name) => name === session.user?.name;

/**
 * The API lets the last administrator go, as RabbitMQ's does, and after that nobody could make a new one here.
 * One without a password cannot log in, and so does not count.
 * @param {string} name Who would no longer be one.
 */
async function requireAnotherAdministrator(name) {
  /** @type {(User & {password_hash: string})[]} */
  const users = await get("users", { columns: "name,tags,password_hash" });
  if (users.some((u) => u.name !== name && u.tags.includes("administrator") && u.password_hash)) return;
  throw new Error(`“${name}” is the only administrator who can log in. Give another user that tag and a password first.`);
}

/** @param {User} [user] */
function askUser(user) {
  const tags = [...new Set([...knownTags, ...(user?.tags ?? [])])];
  /** @param {Values} values */
  const ticked = (values) => tags.filter((_, i) => values.checked(`tag-${i}`));
  /** @param {Values} values */
  const checkTags = (values) => user?.tags.includes("administrator") && !ticked(values).includes("administrator") && requireAnotherAdministrator(user.name);

  /** @param {Values} values */
  async function warnMyself(values) {
    await checkTags(values);
    return [
      !ticked(values).includes("administrator") && h("p", null, "This is you: you will lose this page, and only another administrator can give it back."),
      values.text("password") && h("p", null, "With a new password you will have to log in again."),
    ];
  }

  ask({
    title: user ? `Edit “${user.name}”` : "New user",
    verb: "Save",
    content: [
      fieldRow(
        !user && textField("name", "Name", { required: true, apiName: "name" }),
        textField("password", "Password", { type: "password", autocomplete: "new-password", required: !user, hint: user && "Leave it empty to keep the present one." })),
      fieldGroup("Tags: with none, the user cannot log in here", tags.map((tag, i) => checkField(`tag-${i}`, tag, user?.tags.includes(tag)))),
    ],
    preview: user && isMe(user.name) ? warnMyself : undefined,
    async submit(values) {
      const name = user?.name ?? values.name("name");
      await checkTags(values);
      await putOnly(user ? "existing" : "new", path`users/${name}`, { password: values.text("password") || undefined, tags: ticked(values) });
      return user ? "Saved." : `Added “${name}”, who now needs a permission in a vhost.`;
    },
  });
}

/** @param {string} name */
async function describeLoss(name) {
  await requireAnotherAdministrator(name);
  const lists = [path`users/${name}/permissions`, path`users/${name}/access-keys`, path`connections/username/${name}`];
  const [permissions, keys, connections] = await Promise.all(lists.map((list) => get(list, { columns: "user" })));
  return h("p", null,
    plural(permissions.length, "permission"), keys.length > 0 && ` and ${plural(keys.length, "access key")}`,
    ` will go too, and ${plural(connections.length, "connection")} be closed. `,
    "The user’s exclusive queues and MQTT sessions end, with their messages.",
    isMe(name) && " This is you: you will be logged out.");
}

/** @param {User} user */
const askDelete = ({ name }) => confirmLoss(`Delete “${name}”?`, () => describeLoss(name), "Delete", async () => {
  await requireAnotherAdministrator(name);
  await send("DELETE", path`users/${name}`);
  return `Deleted “${name}”.`;
});

/** @param {User} user */
const actions = (user) => (user.tags.includes("protected")
  ? h("span.muted", { title: "Only an import can change this user, or take the tag away." }, "Locked")
  : [rowButton("Edit", user.name, () => askUser(user)), rowButton("Delete", user.name, () => askDelete(user))]);

export async function loadUsers() {
  const users = await loadPage("users");
  return () => card("Users", [searchBox("Search users"), button("New user", () => askUser(), { class: "primary" })], pagedTable(users, (/** @type {User} */ u) => u.name, [
    { title: "Name", sort: "name", cell: (u) => h("span.name", null, u.name) },
    { title: "Tags", cell: (u) => u.tags.map((tag) => badge(tag)) },
    { title: "Actions", kind: "buttons", cell: actions },
  ], null));
}
