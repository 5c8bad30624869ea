import { badge, button, card, heading, queueLink, warning } from "../components/blocks.js";
import { ask } from "../components/dialog.js";
import { checkField, choiceField, fieldRow, textField } from "../components/fields.js";
import { jobBadges } from "../components/jobs.js";
import { deadLetterWarning, isListed, readSettings, settingFields } from "../components/settings.js";
import { loadPage, pagedTable, searchBox } from "../components/table.js";
import { loadTasks, tasksCard } from "../components/tasks.js";
import { Refusal, get, path, request } from "../lib/api.js";
import { count, oldestAge, plural, rate } from "../lib/format.js";
import { go, href } from "../lib/route.js";
import { loadRights } from "../lib/session.js";

/** @import {Values} from "../components/fields.js" */
/** @import {Scope} from "../components/settings.js" */
/** @import {Column} from "../components/table.js" */
/** @import {Page, Queue, VHost} from "../lib/types.js" */

/** @param {Queue} q */
const nameCell = (q) => [
  queueLink(q.name), q.type !== "classic" && badge(q.type === "stream" ? `stream, ${count(q.messages)} kept` : q.type), q.paused && badge("paused", "warn"),
  q.messages_held > 0 && badge(`${count(q.messages_held)} held`, "warn"), q.messages_stranded > 0 && badge(`${count(q.messages_stranded)} stranded`, "bad"),
  jobBadges(q),
];

/** What a stream keeps does not wait for anybody. @param {"messages_ready" | "messages_unacknowledged" | "messages_delayed"} field @returns {Column<Queue>["cell"]} */
const lengthCell = (field) => (q) => (q.type === "stream" ? "–" : count(q[field]));

/** @param {Queue} q */
function consumersCell({ consumers, long_poll_workers: workers, messages_ready: ready, type }) {
  if (consumers === 0 && workers > 0) return `${count(workers)} polling`;
  return consumers === 0 && ready > 0 && type !== "stream" ? badge("none", "warn") : count(consumers);
}

/** @type {Column<Queue>[]} */
const columns = [
  { title: "Name", sort: "name", cell: nameCell },
  { title: "Ready", sort: "messages_ready", kind: "number", cell: lengthCell("messages_ready") },
  { title: "Unacked", sort: "messages_unacknowledged", kind: "number", minor: true, cell: lengthCell("messages_unacknowledged") },
  { title: "Delayed", sort: "messages_delayed", kind: "number", minor: true, cell: lengthCell("messages_delayed") },
  { title: "Oldest", sort: "oldest_message_age_seconds", kind: "number", cell: oldestAge },
  { title: "Scheduled", sort: "messages_scheduled", kind: "number", minor: true, cell: (q) => count(q.messages_scheduled) },
  { title: "Consumers", sort: "consumers", kind: "number", cell: consumersCell },
  { title: "In", sort: "message_stats.publish_details.rate", kind: "number", minor: true, cell: (q) => rate(q.message_stats.publish_details.rate) },
  { title: "Out", sort: "message_stats.deliver_get_details.rate", kind: "number", minor: true, cell: (q) => rate(q.message_stats.deliver_get_details.rate) },
];

const types = ["classic", "quorum", "stream"];

/** @param {Values} values @returns {Scope} */
const scopeOf = (values) => ({ source: "argument", subjects: [values.text("type") === "stream" ? "stream" : "queue"] });

/** @param {string} vhost @param {Values} values */
async function declare(vhost, values) {
  const [name, type] = [values.name("name"), values.text("type")];
  const { status } = await request("PUT", path`queues/${vhost}/${name}`, {
    durable: type !== "classic" || values.checked("durable"),
    auto_delete: values.checked("auto_delete"),
    arguments: { "x-queue-type": type, ...readSettings(values, scopeOf(values)) },
  }).catch((error) => {
    if (error instanceof Refusal) error.message = error.message.replace(/^inequivalent arg/, "The queue exists already, with another");
    throw error;
  });
  go(href("queues", name));
  return status === 201 ? `Declared “${name}”.` : `“${name}” exists already. Nothing was changed.`;
}

/** @param {string} vhost @param {string} defaultType */
const askDeclare = (vhost, defaultType) => ask({
  title: "New queue",
  verb: "Declare",
  content: (values) => [
    fieldRow(textField("name", "Name", { required: true }), choiceField("type", "Type", types, { value: defaultType, apiName: "x-queue-type" })),
    values.text("type") === "classic" && fieldRow(checkField("durable", "Durable", true), checkField("auto_delete", "Delete after its last consumer")),
    settingFields(scopeOf(values)),
  ],
  advisory: true,
  async preview(values) {
    const name = values.text("name").trim();
    const [exists, astray] = await Promise.all([name !== "" && isListed(path`queues/${vhost}`, name), deadLetterWarning(vhost, values)]);
    return [exists && warning(`“${name}” exists already. Only a policy can change its settings.`), astray];
  },
  submit: (values) => declare(vhost, values),
});

/** @param {string} vhost */
async function loadDefaultType(vhost) {
  /** @type {VHost[]} */
  const similar = await get("vhosts", { name: vhost, columns: "name,default_queue_type" });
  return types.find((type) => type === similar.find(({ name }) => name === vhost)?.default_queue_type) ?? "classic";
}

/** @param {string} vhost @returns {Page} */
export function queuesPage(vhost) {
  /** Asked for once, since the broker sums every queue to list its vhosts. */
  let defaultType = "";
  return {
    title: "Queues",
    async load() {
      const [queues, may] = await Promise.all([loadPage(path`queues/${vhost}`), loadRights(vhost)]);
      const tasks = may("read") ? await loadTasks(vhost) : [];
      if (may("configure")) defaultType ||= await loadDefaultType(vhost);
      return () => [
        heading("Queues", `In vhost ${vhost}`, may("configure") && button("New queue", () => askDeclare(vhost, defaultType), { class: "primary" })),
        tasksCard(tasks.filter((task) => task.state === "running")),
        card(plural(queues.total_count, "queue"), searchBox("Search queues"),
          pagedTable(queues, (q) => q.name, columns, ["There are no queues yet.", may("configure") && " Declare one with “New queue”, or start a client that does."])),
      ];
    },
  };
}
