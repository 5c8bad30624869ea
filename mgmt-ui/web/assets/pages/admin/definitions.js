import { button, card } from "../../components/blocks.js";
import { ask } from "../../components/dialog.js";
import { checkField, choiceField, textField } from "../../components/fields.js";
import { Refusal, exchange, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { session } from "../../lib/session.js";

/** @import {Values} from "../../components/fields.js" */
/** @typedef {{warnings: string[], found: number, accepted: Record<string, number>, administrators: string[]}} DryRun */

/** By the API's word for each kind. */
const nouns = {
  users: "user", vhosts: "vhost", permissions: "permission", topic_permissions: "topic permission", limits: "limit",
  global_parameters: "global parameter", policies: "policy", queues: "queue", exchanges: "exchange", bindings: "binding",
};

/** The last import or dry run. @type {{outcome: string, heading: string, warnings: string[]} | undefined} */
let last;

export function forgetImport() {
  last = undefined;
}

/** @param {DryRun} dryRun */
function describeAccepted({ accepted }) {
  const kinds = Object.entries(nouns).filter(([kind]) => accepted[kind] > 0).map(([kind, noun]) => plural(accepted[kind], noun));
  return new Intl.ListFormat("en-GB").format(kinds) || "nothing";
}

/** The API takes a file without definitions, and one that locks everyone out, as RabbitMQ's does. @param {string} target @param {RequestInit} upload */
async function tryImport(target, upload) {
  const { text } = await exchange(`dry-run/${target}`, upload).catch((error) => {
    const namesNoVHost = error instanceof Refusal && error.message.endsWith("there is no vhost ''");
    throw namesNoVHost ? new Error("This file does not say which vhost it is for. Pick one under “Into”.") : error;
  });
  /** @type {DryRun} */
  const dryRun = JSON.parse(text);
  if (dryRun.found === 0) throw new Error("This file has no definitions: no users, vhosts, policies, queues, exchanges or bindings.");
  if (dryRun.administrators.length === 0) throw new Error("This file would leave no administrator who can log in. Give one of its users that tag and a password.");
  return dryRun;
}

/** @param {Values} values */
async function importFile(values) {
  forgetImport();
  const vhost = values.text("vhost");
  const target = vhost ? path`definitions/${vhost}` : "definitions";
  const upload = { method: "POST", body: values.data.get("file") };
  const dryRun = await tryImport(target, upload);
  const { warnings, administrators } = dryRun;
  const taken = `${describeAccepted(dryRun)}${vhost && ` into vhost “${vhost}”`}.`;
  const staysAdministrator = administrators.includes(session.user?.name ?? "");
  if (values.checked("dry-run")) {
    const outcome = `Nothing was changed. An import would take ${taken}${staysAdministrator ? "" : " You would no longer be an administrator."}`;
    last = { outcome, heading: "An import would leave out", warnings };
  } else {
    await exchange(target, upload);
    last = { outcome: `Imported ${taken}${staysAdministrator ? "" : " You are no longer an administrator."}`, heading: "The import left out", warnings };
  }
  return warnings.length ? `${last.outcome} The page lists what is left out.` : last.outcome;
}

const askImport = () => ask({
  title: "Import definitions",
  verb: "Import",
  content: (values) => [
    textField("file", "Definitions file", { type: "file", accept: ".json,application/json", required: true }),
    choiceField("vhost", "Into", [["", "The whole broker"], ...session.vhosts], {
      hint: values.text("vhost")
        ? "All of the file’s policies, queues, exchanges and bindings go to this vhost, whichever they name. Its policies replace those of the same names. Users and permissions are left out."
        : "The file’s users, with their passwords and tags, and its permissions and policies replace those of the same names.",
    }),
    checkField("dry-run", "Dry run"),
  ],
  submit: importFile,
});

/** @param {string} label @param {string} target @param {string} file */
const download = (label, target, file) => h("a.button", { href: `api/${target}`, download: file }, label);

/** @param {string} vhost */
const exportCard = (vhost) => card("Export",
  [
    download("Download definitions", "definitions", "definitions.json"),
    session.vhosts.includes(vhost) && download("Download this vhost’s", path`definitions/${vhost}`, `definitions-${vhost === "/" ? "default" : vhost}.json`),
  ],
  h("p", null, "The users, vhosts, permissions, limits and policies, the durable queues and exchanges, and the bindings between those. The file holds password hashes: keep it as you would a secret."),
  session.vhosts.includes(vhost) && h("p", null, `The file of vhost “${vhost}” alone has no users or permissions, and can be imported into any vhost.`),
  h("div", null, h("h3", null, "An export leaves out"), h("ul", null,
    h("li", null, "Queues and exchanges that are not durable, exclusive queues, and the bindings of all these"),
    h("li", null, "Every message: queued, in a stream, scheduled or retained"),
    h("li", null, "The positions of streams’ groups, which queues are paused, and MQTT sessions"))),
  h("p.muted", null, "For a copy with the messages, use ", h("code", null, "cairnmq backup"), "."));

/** @param {string} vhost */
export async function loadDefinitions(vhost) {
  const exports = exportCard(vhost);
  return () => [
    exports,
    card("Import", button("Import a file", askImport, { class: "primary" }),
      h("p", null, "A file from CairnMQ or RabbitMQ. It is checked first, and applied in one step. Nothing is deleted, and a queue or an exchange that exists stays as it is."),
      last && h("p.verdict", null, last.outcome),
      last && last.warnings.length > 0 && h("div", null, h("h3", null, last.heading), h("ul", null, last.warnings.map((warning) => h("li.name", null, warning))))),
  ];
}
