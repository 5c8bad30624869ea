// What a row of the page "Scheduled" says of a message or a series, and what it offers to do.
import { Refusal, exchangeName, get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, moment, plural, relative, whenInWords } from "../lib/format.js";
import { badge, exchangeLink, rowButton } from "./blocks.js";
import { act, ask, confirmLoss } from "./dialog.js";
import { timeField } from "./fields.js";
import { labelOf } from "./messages.js";

/** @import {Method} from "../lib/api.js" */
/** @import {Message, Messages, Recurrence} from "../lib/types.js" */

const pauses = {
  operator: "It runs again when it is resumed.",
  permission: "Its last publisher may no longer publish it. Give back the permission, or publish it again as another user.",
  alarm: "It runs again when the alarm ends.",
};
const afterDowntime = { latest: "", all: " After downtime it makes up each missed run.", skip: " After downtime it skips the missed runs." };

/** @param {string} vhost @param {{exchange: string, routing_key: string, name?: string}} wanted @returns {Promise<Message | undefined>} */
export async function findByName(vhost, { exchange, routing_key: key, name }) {
  /** @type {Messages} */
  const { items } = await get(path`scheduled/${vhost}`, { exchange: exchangeName(exchange), routing_key: key, name, truncate: 0 });
  return items.find((item) => item.routing_key === key); // an empty key filters nothing
}

/** A series gets a new id with each run, so it is looked up by its name first. @param {string} vhost @param {Message} message @param {Method} method @param {string} [verb] @param {unknown} [body] */
async function steer(vhost, message, method, verb, body) {
  const { id } = (message.recurrence && await findByName(vhost, message)) ?? message;
  return send(method, path`scheduled/${vhost}/${id}` + (verb ? `/${verb}` : ""), body).catch((error) => {
    if (error instanceof Refusal && error.status === 404) error.message = `“${labelOf(message)}” no longer waits as it did: it has gone out, or was replaced or cancelled.`;
    throw error;
  });
}

/** A cron expression speaks of its own zone, so its runs are written in that. @param {Recurrence} recurrence */
function nextRuns({ cron, zone, next_runs: runs }) {
  const times = runs.map((run) => Date.parse(run));
  /** @type {Intl.DateTimeFormatOptions} */
  const options = { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  if (times.some((time) => new Date(time).getSeconds() !== 0)) options.second = "2-digit";
  if (times.some((time) => time - Date.now() > 300 * 86_400_000)) options.year = "numeric";
  let format;
  try {
    format = new Intl.DateTimeFormat(undefined, { ...options, timeZone: cron ? zone : undefined });
  } catch {
    format = new Intl.DateTimeFormat(undefined, options); // the broker may know a zone that the browser does not
  }
  return times.length > 0 && h("div.story.runs", null, `Next runs (${format.resolvedOptions().timeZone}):`,
    h("ol", { "aria-label": "Next runs" }, times.map((time) => h("li", { title: `${moment(time)} here` }, format.format(time)))));
}

/** @param {Recurrence} recurrence */
function seriesLines(recurrence) {
  const { text, cron, missed, runs, runs_unroutable: lost, paused } = recurrence;
  return [
    h("p.story", null, h("b", { title: cron }, text), ". ",
      runs > 0 ? `It has run ${plural(runs, "time")}.` : "It has not run yet.", afterDowntime[missed], lost > 0 && badge(`${count(lost)} with no route`, "bad")),
    !paused && nextRuns(recurrence),
  ];
}

/** @param {Message} message */
function description(message) {
  const { recurrence, routing_key: key } = message;
  const due = Date.parse(message.due_at ?? "");
  const place = [" at ", exchangeLink(message.exchange), key && [", with the key ", h("code", null, key)], "."];
  return [
    recurrence && seriesLines(recurrence),
    h("p.story", null, recurrence?.paused
      ? [h("b.paused", null, "Paused"), place, " ", pauses[recurrence.paused]]
      : ["Due ", h("b", { title: moment(due) }, relative(due)), place]),
  ];
}

/** @param {string} vhost @param {Message} message */
const askReschedule = (vhost, message) => ask({
  title: `Another time for “${labelOf(message)}”`,
  verb: "Reschedule",
  content: [
    h("p", null, message.recurrence ? "This moves the next run only. The later ones keep their times." : `It is due ${whenInWords(Date.parse(message.due_at ?? ""))}.`),
    timeField("due", "New time", { required: true, apiName: "due_at" }),
  ],
  async submit(values) {
    const due = values.time("due");
    if (!due || due.getTime() < Date.now()) throw new Error("New time: give one that is still to come.");
    const { due_at: dueAt } = await steer(vhost, message, "POST", "reschedule", { due_at: due.toISOString() });
    return `Rescheduled: it is due ${whenInWords(Date.parse(dueAt))}.`;
  },
});

/** @param {string} vhost @param {Message} message @param {Recurrence} recurrence */
function seriesButtons(vhost, message, { paused }) {
  const label = labelOf(message);
  const resumes = paused === "operator";
  return [
    rowButton(resumes ? "Resume" : "Pause", label, () => act(async () => {
      await steer(vhost, message, "POST", resumes ? "resume" : "pause");
      return resumes ? `Resumed “${label}”.` : `Paused “${label}”: it does not run until it is resumed.`;
    })),
    rowButton("Run now", label, () => ask({
      title: `Run “${label}” now?`, content: h("p", null, "1 message will be routed now. The next run keeps its time."), verb: "Run",
      submit: () => steer(vhost, message, "POST", "run").then(() => `Ran “${label}”.`),
    })),
  ];
}

/** @param {string} vhost @param {Message} message */
export function scheduledTrimmings(vhost, message) {
  const { recurrence } = message;
  const label = labelOf(message);
  const askRelease = () => ask({
    title: `Release “${label}” now?`, content: h("p", null, `1 message will be routed now, and not at ${moment(Date.parse(message.due_at ?? ""))}.`), verb: "Release",
    submit: () => steer(vhost, message, "POST", "release").then(() => "Released."),
  });
  const [loss, verb] = recurrence ? ["It will be deleted, and never run again.", "Cancel all runs"] : ["1 message will be deleted, and never delivered.", "Cancel message"];
  const askCancel = () => confirmLoss(`Cancel “${label}”?`, loss, verb, () => steer(vhost, message, "DELETE").then(() => "Cancelled."));
  return {
    below: description(message),
    after: [
      recurrence ? seriesButtons(vhost, message, recurrence) : rowButton("Release now", label, askRelease),
      rowButton("Reschedule", label, () => askReschedule(vhost, message)),
      rowButton("Cancel", label, askCancel),
    ],
  };
}
