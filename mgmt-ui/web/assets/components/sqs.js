// A queue's SQS attributes and tags.
import { path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { asText, bytes, duration } from "../lib/format.js";
import { badge, button, card, facts, queueLink } from "./blocks.js";
import { ask } from "./dialog.js";
import { durationField, fieldRow, formatTable, tableField } from "./fields.js";
import { table } from "./table.js";

/** @import {Queue, SQS} from "../lib/types.js" */
/** @import {Values} from "./fields.js" */

/** The attributes that are a number of seconds, and their labels. @type {Record<string, string>} */
const times = { VisibilityTimeout: "Visibility timeout", DelaySeconds: "Delay", MessageRetentionPeriod: "Retention", ReceiveMessageWaitTimeSeconds: "Receive waits for" };

const inert = ["Policy", "SqsManagedSseEnabled", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds", "FifoThroughputLimit"];

/** @param {string} seconds */
const asTyped = (seconds) => duration(Number(seconds) * 1000);

/** @param {SQS} sqs @param {string} name @param {string} value */
function describe(sqs, name, value) {
  if (name === "MessageRetentionPeriod" && value === "0") return "Without end";
  if (name in times) return asTyped(value);
  if (name === "MaximumMessageSize") return bytes(Number(value));
  if (name === "RedrivePolicy" && sqs.dead_letter_queue) return ["To ", queueLink(sqs.dead_letter_queue), ` at a receive count of ${JSON.parse(value).maxReceiveCount}`];
  return [h("span.name", null, value), inert.includes(name) && value !== "false" && [" ", badge("no effect")]];
}

/** Has only what the user has changed, so that it undoes nobody else's change. @param {SQS} sqs @param {Values} values */
function changeIn({ attributes = {}, tags = {} }, values) {
  const changed = Object.keys(times).filter((name) => values.text(name) !== asTyped(attributes[name]));
  const typed = Object.entries(values.table("tags")).map(([key, value]) => [key, typeof value === "string" ? value : asText(value)]);
  return {
    attributes: Object.fromEntries(changed.map((name) => [name, String((values.duration(name) ?? NaN) / 1000)])),
    tags: Object.fromEntries(typed.filter(([key, value]) => tags[key] !== value)),
    untag: Object.keys(tags).filter((key) => !typed.some(([kept]) => kept === key)),
  };
}

/** Lines cannot carry every key, and JSON can. @param {Record<string, string>} tags */
const formatTags = (tags) => (Object.keys(tags).some((key) => /[:\r\n]|^[\s{]|\s$/.test(key)) ? JSON.stringify(tags) : formatTable(tags));

/** @param {Queue} queue @param {SQS} sqs */
const askChange = (queue, sqs) => ask({
  title: `Change ${queue.name}`,
  verb: "Save",
  content: [
    fieldRow(Object.entries(times).map(([name, label]) => durationField(name, label, {
      value: asTyped(sqs.attributes?.[name] ?? "0"), apiName: name, required: true,
      hint: name === "MessageRetentionPeriod" && "Older messages are deleted at once. With 0s they are kept without end.",
    }))),
    tableField("tags", "Tags", { value: formatTags(sqs.tags ?? {}), hint: "One on each line, as key: value." }),
  ],
  async submit(values) {
    const change = changeIn(sqs, values);
    if (Object.values(change).every((part) => Object.keys(part).length === 0)) return "Nothing was changed.";
    await send("POST", path`queues/${queue.vhost}/${queue.name}/sqs`, change);
    return "Changed.";
  },
});

/** Only for a queue for which something has been set. @param {Queue} queue @param {boolean} mayChange */
export function sqsCard(queue, mayChange) {
  const { sqs } = queue;
  return sqs && card("SQS attributes", mayChange && button("Change", () => askChange(queue, sqs)),
    table(Object.entries(sqs.attributes ?? {}), ([name]) => name, [
      { title: "Attribute", cell: ([name]) => h("code", null, name) },
      { title: "Value", cell: ([name, value]) => describe(sqs, name, value) },
    ], "It has none."),
    Object.keys(sqs.tags ?? {}).length > 0 && [h("h3", null, "Tags"), facts(sqs.tags ?? {})]);
}
