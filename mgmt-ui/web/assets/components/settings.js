// A queue's settings by name, for a declaration and for a policy alike.
import { exchangeName, get, path } from "../lib/api.js";
import { asText, duration } from "../lib/format.js";
import { warning } from "./blocks.js";
import { choiceField, durationField, fieldGroup, formatTable, tableField, textField } from "./fields.js";

/** @import {Table} from "../lib/types.js" */
/** @import {Values} from "./fields.js" */

/** @typedef {"queue" | "stream" | "exchange"} Subject */

/**
 * @typedef {object} Setting
 * @property {string} key As a policy has it. An argument has "x-" before it.
 * @property {string} label
 * @property {"duration" | "age" | "integer" | "text" | "exchange" | "flag" | [value: string, text: string][]} kind An age is a duration that the API has as text, such as 7D.
 * @property {string} [example]
 * @property {string} [hint] What it does, where the label cannot say.
 * @property {Subject[]} [of] What it applies to, unless that is classic and quorum queues alone.
 * @property {boolean} [fixed] No policy can set it.
 * @property {boolean} [limit] An operator policy can set it.
 * @property {boolean} [rare] It has a field only where it is set already.
 */

/**
 * @typedef {object} Scope What a form is for.
 * @property {"argument" | "policy" | "operator policy"} source
 * @property {Subject[]} subjects
 * @property {Table} [present] The policy's definition so far.
 */

/** @type {Record<string, Setting[]>} */
const groups = {
  "Time and size": [
    { key: "message-ttl", label: "Message TTL", kind: "duration", example: "30m", limit: true },
    { key: "expires", label: "Delete when unused for", kind: "duration", example: "7d", limit: true },
    { key: "max-length", label: "Most messages", kind: "integer", limit: true },
    { key: "max-length-bytes", label: "Most bytes", kind: "integer", of: ["queue", "stream"], limit: true },
    { key: "overflow", label: "When full", limit: true, kind: [["drop-head", "Drop the oldest"], ["reject-publish", "Refuse new ones"], ["reject-publish-dlx", "Refuse and dead-letter"]] },
    { key: "consumer-timeout", label: "Time to ack", kind: "duration", example: "30m", of: ["queue", "stream"] },
  ],
  "Dead-lettering": [
    { key: "dead-letter-exchange", label: "Dead-letter exchange", kind: "exchange", example: "amq.default" },
    { key: "dead-letter-routing-key", label: "Dead-letter routing key", kind: "text" },
    { key: "delivery-limit", label: "Delivery limit", kind: "integer", example: "5", limit: true },
    { key: "dead-letter-strategy", label: "If it cannot be routed", kind: [["at-most-once", "Drop it"], ["at-least-once", "Keep it"]] },
  ],
  Retry: [
    { key: "delayed-retry-type", label: "Retry after", kind: [["all", "Any requeue"], ["failed", "A reject or a lost consumer"], ["returned", "A nack"], ["disabled", "No wait"]] },
    { key: "delayed-retry-backoff", label: "Back-off", kind: [["linear", "Linear"], ["exponential", "Exponential"]] },
    { key: "delayed-retry-min", label: "First wait", kind: "duration", example: "1s" },
    { key: "delayed-retry-max", label: "Longest wait", kind: "duration", example: "10m" },
    { key: "delayed-retry-jitter", label: "Jitter, in percent", kind: "integer", example: "20" },
  ],
  Keys: [
    { key: "key-concurrency", label: "Concurrency per key", kind: "integer", example: "1", limit: true, hint: "Most messages of one key that are out at once. With 1, each key stays in order, through retries too." },
    { key: "key-rate-limit", label: "Rate limit per key", kind: "integer", example: "5", limit: true, hint: "Most deliveries of one key in a rate period." },
    { key: "key-fair", label: "Keys take turns", kind: "flag", hint: "One key’s backlog then delays no other key." },
    { key: "key-from", label: "Key comes from", kind: "text", example: "header:customer", hint: "header:NAME or routing-key. By default header:x-partition-key." },
  ],
  Limits: [
    { key: "max-concurrency", label: "Concurrency", kind: "integer", example: "20", limit: true, hint: "Most messages that are out at once, over all consumers. They must use acks." },
    { key: "rate-limit", label: "Rate limit", kind: "integer", example: "10", limit: true, hint: "Most deliveries in a rate period, evenly spaced. The rest wait." },
    { key: "rate-period", label: "Rate period", kind: "duration", example: "1m", limit: true, hint: "For both rate limits. By default 1s." },
    { key: "rate-burst", label: "Burst", kind: "integer", example: "5", limit: true, hint: "How many may go at once after a quiet time. By default 1." },
  ],
  "De-duplication": [
    { key: "deduplication-window", label: "Drop repeats for", kind: "duration", example: "5m", of: ["queue", "stream"], hint: "A repeat has an earlier message’s x-deduplication-header, or else its message id." },
    { key: "message-deduplication", label: "Drop repeats while queued", kind: "flag", hint: "Until the first one leaves the queue. Goes by x-deduplication-header alone." },
  ],
  Streams: [
    { key: "max-age", label: "Keep for", kind: "age", example: "7d", of: ["stream"] },
    { key: "stream-partitions", label: "Partitions", kind: "integer", example: "8", of: ["stream"], fixed: true },
    { key: "stream-partition-by", label: "Partition by", kind: [["header", "The header x-partition-key"], ["routing-key", "Routing key"]], of: ["stream"], fixed: true },
    { key: "stream-handover-timeout", label: "Time to hand a partition over", kind: "duration", of: ["stream"], rare: true },
    { key: "stream-max-segment-size-bytes", label: "Most bytes in a segment", kind: "integer", of: ["stream"], rare: true },
  ],
  Exchanges: [{ key: "alternate-exchange", label: "Alternate exchange", kind: "text", of: ["exchange"] }],
};

const known = new Map(Object.values(groups).flat().map((setting) => [setting.key, setting]));

/** @param {Setting} setting @returns {[value: string, text: string][]} None for one that is typed. */
function choicesOf({ kind }) {
  if (kind === "flag") return [["true", "Yes"], ["false", "No"]];
  return Array.isArray(kind) ? kind : [];
}

const day = 86_400_000;
/** The units of the API's ages, in milliseconds. @type {Record<string, number>} */
const ageUnits = { Y: 365 * day, M: 30 * day, D: day, h: 3_600_000, m: 60_000, s: 1000 };

/** @param {Setting} setting @param {number} ms */
function asAge({ label }, ms) {
  const unit = ["D", "h", "m", "s"].find((one) => ms % ageUnits[one] === 0);
  if (!unit || ms === 0) throw new Error(`${label}: give a whole number of seconds, and at least 1s.`);
  return `${ms / ageUnits[unit]}${unit}`;
}

/** @param {Setting} setting @param {any} value */
function asTyped({ kind }, value) {
  if (value === undefined) return "";
  if (kind === "duration") return duration(value);
  if (kind === "age") return duration(parseInt(value) * ageUnits[value.at(-1)]);
  return kind === "exchange" ? exchangeName(value) : String(value);
}

/** @param {string} key */
export const hasLabel = (key) => known.has(key);

/** @param {string} key */
export const settingLabel = (key) => known.get(key)?.label ?? key;

/** @param {string} key @param {any} value @returns {[label: string, value: string]} */
export function describeSetting(key, value) {
  const setting = known.get(key);
  if (!setting) return [key, asText(value)];
  if (key === "delivery-limit" && value < 0) return [setting.label, "None"];
  const chosen = choicesOf(setting).find(([choice]) => choice === String(value));
  return [setting.label, chosen ? chosen[1] : asTyped(setting, value) || asText(value)];
}

/** @param {Scope} scope @param {string} key */
const apiNameOf = ({ source }, key) => (source === "argument" ? `x-${key}` : key);

/** Whatever is set has a field, so that saving drops nothing unseen. @param {Scope} scope @param {Setting} setting */
function hasField({ source, subjects, present = {} }, { key, kind, of = ["queue"], fixed, limit, rare }) {
  // An empty field means no setting, so an empty routing key has to stand with the other keys.
  if (key in present) return present[key] !== "" || kind === "exchange";
  return !rare && of.some((subject) => subjects.includes(subject)) && { argument: true, policy: !fixed, "operator policy": Boolean(limit) }[source];
}

/** @param {Scope} scope @param {Setting} setting */
function settingField(scope, setting) {
  const { key, label, kind, example, hint } = setting;
  const props = { value: asTyped(setting, scope.present?.[key]), apiName: apiNameOf(scope, key), hint };
  const choices = choicesOf(setting);
  if (choices.length > 0) return choiceField(key, label, [["", "Default"], ...choices], props);
  return (kind === "duration" || kind === "age" ? durationField : textField)(key, label, { ...props, placeholder: example && `such as ${example}` });
}

/** @param {Scope} scope */
export function settingFields(scope) {
  const shown = [...known.values()].filter((setting) => hasField(scope, setting));
  const others = Object.entries(scope.present ?? {}).filter(([key]) => !shown.some((setting) => setting.key === key));
  return [
    Object.entries(groups).map(([legend, settings]) => {
      const fields = settings.filter((setting) => shown.includes(setting)).map((setting) => settingField(scope, setting));
      return fields.length > 0 && fieldGroup(legend, fields);
    }),
    tableField("others", scope.source === "argument" ? "Other arguments" : "Other keys", { value: formatTable(Object.fromEntries(others)) }),
  ];
}

/** @param {Values} values @param {Setting} setting @param {any} present @returns {unknown} Undefined if the field is empty or absent. */
function readSetting(values, setting, present) {
  const { key, kind } = setting;
  if (values.text(key).trim() === "") return undefined;
  if (values.text(key) === asTyped(setting, present)) return present;
  if (kind === "flag") return values.text(key) === "true";
  if (kind === "age") return asAge(setting, values.duration(key) ?? 0);
  if (kind === "duration" || kind === "integer") return values[kind](key);
  return kind === "exchange" && values.name(key) === exchangeName("") ? "" : values.name(key);
}

/** @param {Values} values @param {Scope} scope @returns {Table} */
export function readSettings(values, scope) {
  const settings = values.table("others");
  for (const setting of known.values()) {
    const value = readSetting(values, setting, scope.present?.[setting.key]);
    if (value !== undefined) settings[apiNameOf(scope, setting.key)] = value;
  }
  // Someone who gives a wait means it to apply.
  if (apiNameOf(scope, "delayed-retry-min") in settings) settings[apiNameOf(scope, "delayed-retry-type")] ??= "all";
  return settings;
}

/** Searches, since asking for what is absent logs an error. @param {string} list @param {string} name */
export const isListed = async (list, name) => (await get(list, { name, columns: "name" })).some((/** @type {{name: string}} */ item) => item.name === name);

/** Warns if the form sends dead letters to an exchange, or by the default one to a queue, that does not exist. @param {string} vhost @param {Values} values */
export async function deadLetterWarning(vhost, values) {
  const exchange = values.name("dead-letter-exchange");
  const [noun, name] = exchange === exchangeName("") ? ["queue", values.name("dead-letter-routing-key")] : ["exchange", exchange];
  if (name === "" || await isListed(path`${`${noun}s`}/${vhost}`, name)) return null;
  const fate = values.text("dead-letter-strategy") === "at-least-once" ? "stranded" : "dropped";
  return warning(`The dead-letter ${noun} “${name}” does not exist. Until it does, dead letters are ${fate}.`);
}
