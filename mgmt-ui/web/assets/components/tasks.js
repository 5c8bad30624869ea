// Deletes, moves, retries and replays that go on in the broker.
import { Refusal, get, orRefusal, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, moment, relative } from "../lib/format.js";
import { session, userIs } from "../lib/session.js";
import { badge, card, progress, queueLink, rowButton } from "./blocks.js";
import { actions, skipsInWords } from "./bulk.js";
import { act } from "./dialog.js";
import { table } from "./table.js";

/** @import {Task} from "../lib/types.js" */

const maxEnded = 5;

/** Those that run, and the latest that have ended. @param {string} vhost @param {string} [queue] All by default. @returns {Promise<Task[]>} */
export async function loadTasks(vhost, queue) {
  /** @type {Task[] | Refusal} */
  const all = await orRefusal(get(path`tasks/${vhost}`));
  if (all instanceof Refusal) return [];
  const tasks = all.filter((task) => queue === undefined || task.queue === queue).sort((a, b) => Date.parse(b.started_at) - Date.parse(a.started_at));
  const ended = tasks.filter((task) => task.state !== "running").slice(0, maxEnded);
  return tasks.filter((task) => task.state === "running" || ended.includes(task));
}

/** @param {Task} task */
const mayCancel = (task) => task.state === "running" && (task.user === session.user?.name || userIs("administrator"));

/** @param {Task} task */
const cancel = (task) => act(async () => {
  await send("DELETE", path`tasks/${task.vhost}/${task.id}`);
  return `Cancelled. What it has ${actions[task.action].done} stays so, and the rest is untouched.`;
});

/** @param {Task} task */
const outcomeCell = (task) => [
  task.state === "running" ? progress("Messages looked at", task.scanned, task.total) : badge(task.state, task.state === "failed" ? "bad" : undefined),
  ` ${count(task.done)} ${actions[task.action].done}`,
  task.state === "running" && h("span.muted", null, `, ${count(task.scanned)} of ${count(task.total)} looked at`),
  task.paused && badge("waits for an alarm to end", "warn"),
  skipsInWords(task.skipped_because).map((text) => h("div.muted.name", null, `Skipped ${text}`)),
  task.error && h("div.muted.name", null, task.error),
];

/** @param {Task[]} tasks */
export const tasksCard = (tasks) => tasks.length > 0 && card("Tasks", null, table(tasks, (task) => task.id, [
  { title: "Task", cell: (task) => [`${actions[task.action].verb} in `, queueLink(task.queue)] },
  { title: "Started", minor: true, cell: (task) => [h("span", { title: moment(Date.parse(task.started_at)) }, relative(Date.parse(task.started_at))), " by ", h("span.name", null, task.user)] },
  { title: "Progress", stacked: true, cell: outcomeCell },
  { title: "Actions", kind: "buttons", cell: (task) => mayCancel(task) && rowButton("Cancel", `the ${task.action} in ${task.queue}`, () => cancel(task)) },
], null));
