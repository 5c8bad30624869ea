import { exchangeName, path, send } from "../lib/api.js";
import { whenInWords } from "../lib/format.js";
import { ask } from "./dialog.js";
import { areaField, checkField, choiceField, durationField, fieldGroup, fieldRow, tableField, textField, timeField } from "./fields.js";
import { findByName } from "./scheduled-message.js";

/** @import {Table} from "../lib/types.js" */
/** @import {Values} from "./fields.js" */

const persistent = 2;
const transient = 1;
const delayHeaders = ["x-deliver-in", "x-deliver-at", "x-delay"];

/** @param {Values} values */
function scheduleFields(values) {
  const repeat = values.text("repeat");
  /** While a field is empty, a refusal of its header is about one that was typed under Headers. @param {string} field */
  const apiName = (field) => (values.text(field) || repeat ? `x-schedule-${field}` : undefined);
  return fieldGroup("Name and recurrence",
    textField("name", "Name", { apiName: apiName("name"), required: repeat !== "", hint: "It replaces the message of this name that waits for this key." }),
    choiceField("repeat", "Repeat", [["", "Never"], ["cron", "By a cron expression"], ["every", "At an interval"]]),
    repeat === "cron" && [
      textField("cron", "Cron expression", { apiName: apiName("cron"), required: true, placeholder: "such as 30 2 * * *", hint: "Minute, hour, day, month and weekday; or @daily and the like." }),
      textField("zone", "Time zone", { apiName: apiName("zone"), value: Intl.DateTimeFormat().resolvedOptions().timeZone, placeholder: "UTC" }),
    ],
    repeat === "every" && durationField("every", "Interval", { apiName: apiName("every"), required: true, placeholder: "such as 15m" }),
    repeat !== "" && [
      timeField("until", "Until", { apiName: apiName("until"), placeholder: "for ever" }),
      choiceField("missed", "After downtime", [["", "Run once"], ["all", "Make up each run"], ["skip", "Skip what was missed"]], { apiName: apiName("missed") }),
    ],
    values.text("name").trim() !== "" && checkField("keep", "If one waits, keep that and drop this"));
}

/** @param {Values} values @param {Table} typed What the field Headers holds. @returns {Table} */
function scheduleHeaders(values, typed) {
  const given = Object.entries({
    name: values.name("name"), mode: values.checked("keep") ? "keep" : "", cron: values.name("cron"), zone: values.name("zone"),
    every: values.duration("every"), until: values.time("until")?.getTime(), missed: values.text("missed"),
  }).filter(([, value]) => value !== undefined && value !== "").map(([field, value]) => /** @type {const} */ ([`x-schedule-${field}`, value]));
  const [twice] = given.find(([header]) => header in typed) ?? [];
  if (twice) throw new Error(`Headers has ${twice}, which the fields under “Name and recurrence” set too. Give one of them.`);
  return Object.fromEntries(given);
}

/** @param {string} vhost @param {string} exchange @param {string} [key] */
export const askPublish = (vhost, exchange, key = "") => ask({
  title: `Publish to ${exchangeName(exchange)}`,
  verb: "Publish",
  content: (values) => [
    fieldRow(
      textField("key", "Routing key", { value: key }),
      // While this is empty, a refusal of x-deliver-in is about one that was typed as a header.
      durationField("delay", "Delay", { placeholder: "such as 30m", apiName: values.text("delay") ? "x-deliver-in" : undefined })),
    areaField("body", "Body", { rows: 6, apiName: "payload" }),
    tableField("headers", "Headers"),
    fieldRow(
      textField("message_id", "Message id", { apiName: "message_id" }),
      textField("content_type", "Content type", { placeholder: "such as application/json", apiName: "content_type" }),
      durationField("ttl", "TTL", { placeholder: "such as 1h", apiName: "expiration" }), choiceField("encoding", "The body is", [["string", "Text"], ["base64", "Base64"]])),
    checkField("persistent", "Persistent", true),
    scheduleFields(values),
  ],
  async submit(values) {
    const [delay, headers] = [values.duration("delay"), { ...values.table("headers"), ...scheduleHeaders(values, values.table("headers")) }];
    const delayHeader = delayHeaders.find((name) => name in headers);
    if (delay && delayHeader?.startsWith("x-deliver")) throw new Error(`Delay: Headers has ${delayHeader} too. Give one of them.`);
    const { routed, repeat, kept, due_at: dueAt } = await send("POST", path`exchanges/${vhost}/${exchangeName(exchange)}/publish`, {
      routing_key: values.text("key"),
      payload: values.text("body"),
      payload_encoding: values.text("encoding"),
      properties: {
        headers: delay ? { ...headers, "x-deliver-in": delay } : headers,
        delivery_mode: values.checked("persistent") ? persistent : transient,
        message_id: values.name("message_id") || undefined,
        content_type: values.name("content_type") || undefined,
        expiration: values.duration("ttl"),
      },
    });
    if (kept) return `Dropped: the message of this name that waits was kept.${dueAt ? ` It is due ${whenInWords(Date.parse(dueAt))}.` : ""}`;
    if (!routed) throw new Error("No queue is bound for this message, so it was dropped. The topology map can show why.");
    if (repeat) return "A repeat: a queue that has had this id dropped it.";
    if (values.text("repeat")) {
      // The broker's own words show whether the expression means what was meant. The publish has succeeded even without them.
      const series = await findByName(vhost, { exchange, routing_key: values.text("key"), name: values.name("name") }).catch(() => undefined);
      const next = series?.recurrence?.paused || !dueAt ? "It is paused" : `The next run is ${whenInWords(Date.parse(dueAt))}`;
      return `Scheduled: ${series?.recurrence?.text ?? "it recurs"}. ${next}.`;
    }
    if (dueAt) return `Scheduled: it is due ${whenInWords(Date.parse(dueAt))}.`;
    return delayHeader ? `Published at once: ${delayHeader} did not delay it.` : "Published.";
  },
});
