import { button, card, rowButton } from "../../components/blocks.js";
import { ask, confirmLoss } from "../../components/dialog.js";
import { choiceField, fieldRow, textField } from "../../components/fields.js";
import { outcomeView } from "../../components/policy-outcome.js";
import { deadLetterWarning, describeSetting, isListed, readSettings, settingFields } from "../../components/settings.js";
import { table } from "../../components/table.js";
import { get, path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { userIs } from "../../lib/session.js";

/** @import {Values} from "../../components/fields.js" */
/** @import {Scope, Subject} from "../../components/settings.js" */
/** @import {Policy} from "../../lib/types.js" */
/** @typedef {{route: string, title: string, noun: "policy" | "operator policy", editor: "policymaker" | "administrator", targets: string[], advice: string}} Kind */

/** @type {Record<string, Subject[]>} */
const subjectsOf = {
  queues: ["queue", "stream"], classic_queues: ["queue"], quorum_queues: ["queue"], streams: ["stream"], exchanges: ["exchange"], all: ["queue", "stream", "exchange"],
};
const queueTargets = ["queues", "classic_queues", "quorum_queues", "streams"];

/** @type {Kind[]} */
const kinds = [
  {
    route: "policies", title: "Policies", noun: "policy", editor: "policymaker", targets: [...queueTargets, "exchanges", "all"],
    advice: "There are none. A policy gives TTL, dead-lettering, limits, keys or retries to every queue whose name matches, in place.",
  },
  {
    route: "operator-policies", title: "Operator policies", noun: "operator policy", editor: "administrator", targets: queueTargets,
    advice: "There are none. An operator policy sets limits that no argument or policy can raise.",
  },
];

/** The broker refuses an empty definition. With this key, which has no effect, it tells what a pattern matches before a setting is typed. */
const standIn = { "target-group-size": 1 };

/** @param {Kind} kind @param {string} vhost @param {Policy} [policy] */
function askPolicy({ route, noun, targets }, vhost, policy) {
  /** @param {Values} values @returns {Scope} */
  const scopeOf = (values) => ({ source: noun, subjects: subjectsOf[values.text("apply-to")] ?? [], present: policy?.definition });

  /** @param {Values} values */
  async function read(values) {
    const name = policy?.name ?? values.name("name");
    const body = { pattern: values.text("pattern"), "apply-to": values.text("apply-to"), priority: values.integer("priority"), definition: readSettings(values, scopeOf(values)) };
    if (!policy && await isListed(path`${route}/${vhost}`, name)) throw new Error(`The name “${name}” is taken.`);
    return { name, body, target: path`${route}/${vhost}/${name}`, isEmpty: Object.keys(body.definition).length === 0 };
  }

  ask({
    title: policy ? `Edit “${policy.name}”` : `New ${noun}`,
    verb: "Save",
    content: (values) => [
      fieldRow(
        textField("name", "Name", { required: true, value: policy?.name, readonly: Boolean(policy) }),
        textField("pattern", "Pattern", { value: policy?.pattern, required: !policy, placeholder: "such as ^orders\\.", hint: "Without ^ and $ it matches anywhere in a name." }),
        choiceField("apply-to", "Apply to", [...new Set([...targets, policy?.["apply-to"] ?? "queues"])], { value: policy?.["apply-to"] }),
        textField("priority", "Priority", { value: policy?.priority, placeholder: "0" })),
      settingFields(scopeOf(values)),
    ],
    async preview(values) {
      if (!policy && !(values.text("name").trim() && values.text("pattern"))) return h("p.muted", null, "Give it a name and a pattern to see what it would do.");
      const { name, body, target, isEmpty } = await read(values);
      const [outcome, astray] = await Promise.all([send("PUT", `dry-run/${target}`, isEmpty ? { ...body, definition: standIn } : body), deadLetterWarning(vhost, values)]);
      return [astray, outcomeView(name, outcome, "It matches nothing now.")];
    },
    async submit(values) {
      const { name, body, target, isEmpty } = await read(values);
      if (isEmpty) throw new Error("Give it at least one setting.");
      await send("PUT", target, body);
      return `Saved “${name}”.`;
    },
  });
}

/** @param {Kind} kind @param {Policy} policy */
const askDelete = ({ route }, { vhost, name }) => confirmLoss(`Delete “${name}”?`,
  async () => outcomeView(name, await send("DELETE", path`dry-run/${route}/${vhost}/${name}`), "It applies to nothing now."),
  "Delete", async () => send("DELETE", path`${route}/${vhost}/${name}`).then(() => `Deleted “${name}”.`));

/** @param {string} vhost */
export async function loadPolicies(vhost) {
  /** @type {Policy[][]} */
  const lists = await Promise.all(kinds.map(({ route }) => get(path`${route}/${vhost}`)));
  return () => kinds.map((kind, i) => card(`${kind.title} in vhost ${vhost}`,
    userIs(kind.editor) && button(`New ${kind.noun}`, () => askPolicy(kind, vhost), i === 0 ? { class: "primary" } : {}),
    table(lists[i], (p) => p.name, [
      { title: "Name", cell: (p) => h("span.name", null, p.name) },
      { title: "Matches", stacked: true, cell: (p) => [`${p["apply-to"]} `, h("code", null, p.pattern)] },
      { title: "Sets", stacked: true, cell: (p) => Object.entries(p.definition).map(([key, value]) => h("div.name", null, describeSetting(key, value).join(": "))) },
      { title: "Priority", kind: "number", stacked: true, cell: (p) => p.priority },
      { title: "Actions", kind: "buttons", cell: (p) => userIs(kind.editor) && [
        rowButton("Edit", p.name, () => askPolicy(kind, vhost, p)), rowButton("Delete", p.name, () => askDelete(kind, p)),
      ] },
    ], kind.advice)));
}
