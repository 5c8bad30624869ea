import { exchangeName, path, send } from "../lib/api.js";
import { moment, relative } from "../lib/format.js";
import { ask } from "./dialog.js";
import { areaField, checkField, choiceField, durationField, fieldRow, tableField, textField } from "./fields.js";

const persistent = 2;
const transient = 1;
const delayHeaders = ["x-deliver-in", "x-deliver-at", "x-delay"];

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
  ],
  async submit(values) {
    const [delay, headers] = [values.duration("delay"), values.table("headers")];
    const delayHeader = delayHeaders.find((name) => name in headers);
    if (delay && delayHeader?.startsWith("x-deliver")) throw new Error(`Delay: Headers has ${delayHeader} too. Give one of them.`);
    const { routed, repeat, due_at: dueAt } = await send("POST", path`exchanges/${vhost}/${exchangeName(exchange)}/publish`, {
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
    if (!routed) throw new Error("No queue is bound for this message, so it was dropped. The topology map can show why.");
    if (repeat) return "A repeat: a queue that has had this id dropped it.";
    if (dueAt) return `Scheduled: it is due ${relative(Date.parse(dueAt))}, on ${moment(Date.parse(dueAt))}.`;
    return delayHeader ? `Published at once: ${delayHeader} did not delay it.` : "Published.";
  },
});
