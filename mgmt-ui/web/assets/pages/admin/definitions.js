import { button, card } from "../../components/blocks.js";
import { ask } from "../../components/dialog.js";
import { checkField, textField } from "../../components/fields.js";
import { exchange } from "../../lib/api.js";
import { h } from "../../lib/dom.js";

/** The warnings of the last import or dry run. @type {{title: string, warnings: string[]}} */
let last = { title: "", warnings: [] };

/** @param {FormDataEntryValue | null} body */
async function tryImport(body) {
  const { text } = await exchange("dry-run/definitions", { method: "POST", body });
  last = { title: "An import would leave out", warnings: JSON.parse(text).warnings };
  return last.warnings.length ? "Nothing was changed. The page lists what an import would leave out." : "Nothing was changed. All of it can be imported.";
}

/** @param {FormDataEntryValue | null} body */
async function importFile(body) {
  const { headers } = await exchange("definitions", { method: "POST", body });
  last = { title: "The last import left out", warnings: headers.get("Cairnmq-Warning")?.split(", ").map(decodeURIComponent) ?? [] };
  return last.warnings.length ? "Imported, apart from what the page lists." : "Imported.";
}

const askImport = () => ask({
  title: "Import definitions",
  verb: "Import",
  content: [
    textField("file", "Definitions file", { type: "file", accept: ".json,application/json", required: true, hint: "Its users, permissions and policies replace those of the same names." }),
    checkField("dry-run", "Dry run"),
  ],
  submit: (values) => (values.checked("dry-run") ? tryImport : importFile)(values.data.get("file")),
});

export async function loadDefinitions() {
  return () => [
    card("Export", h("a.button", { href: "api/definitions", download: "definitions.json" }, "Download definitions"),
      h("p", null, "Every user, vhost, permission, policy, queue, exchange and binding, but no message. The file holds password hashes: keep it as you would a secret.")),
    card("Import", button("Import a file", askImport, { class: "primary" }),
      h("p", null, "A file from CairnMQ or RabbitMQ. It is checked first, and applied in one step. Nothing is deleted, and a queue or an exchange that exists stays as it is."),
      last.warnings.length > 0 && [h("h3", null, last.title), h("ul", null, last.warnings.map((warning) => h("li.name", null, warning)))]),
  ];
}
