// A queue's settings by name, for a declaration and for a policy alike.
import { exchangeName } from "../lib/api.js";
import { asText, duration } from "../lib/format.js";
import { choiceField, fieldGroup, formatTable, tableField, textField } from "./fields.js";

/** @import {Table} from "../lib/types.js" */
/** @import {Values} from "./fields.js" */

/**
 * @typedef {object} Setting
 * @property {string} key As a policy has it. An argument has "x-" before it.
 * @property {string} label
 * @property {"duration" | "integer" | "text" | "exchange" | [value: string, text: string][]} kind
 * @property {string} [example]
 * @property {boolean} [fixed] No policy can set it.
 */

/** @type {Record<string, Setting[]>} */
const groups = {
  "Time and size": [
    { key: "message-ttl", label: "Message TTL", kind: "duration", example: "30m" },
    { key: "expires", label: "Delete when unused for", kind: "duration", example: "7d" },
    { key: "max-length", label: "Most messages", kind: "integer" },
    { key: "max-length-bytes", label: "Most bytes", kind: "integer" },
    { key: "overflow", label: "When full", kind: [["drop-head", "Drop the oldest"], ["reject-publish", "Refuse new ones"], ["reject-publish-dlx", "Refuse and dead-letter"]] },
  ],
  "Dead-lettering": [
    { key: "dead-letter-exchange", label: "Dead-letter exchange", kind: "exchange", example: "amq.default" },
    { key: "dead-letter-routing-key", label: "Dead-letter routing key", kind: "text" },
    { key: "delivery-limit", label: "Delivery limit", kind: "integer", example: "5" },
    { key: "dead-letter-strategy", label: "If it cannot be routed", kind: [["at-most-once", "Drop it"], ["at-least-once", "Keep it"]] },
  ],
  Retry: [
    { key: "delayed-retry-type", label: "Retry after", kind: [["all", "Any requeue"], ["failed", "A reject or a lost consumer"], ["returned", "A nack"], ["disabled", "No wait"]] },
    { key: "delayed-retry-backoff", label: "Back-off", kind: [["linear", "Linear"], ["exponential", "Exponential"]] },
    { key: "delayed-retry-min", label: "First wait", kind: "duration", example: "1s" },
    { key: "delayed-retry-max", label: "Longest wait", kind: "duration", example: "10m" },
    { key: "delayed-retry-jitter", label: "Jitter, in percent", kind: "integer", example: "20" },
  ],
  Streams: [
    { key: "max-age", label: "Keep for", kind: "text", example: "7D" },
    { key: "stream-partitions", label: "Partitions", kind: "integer", example: "8", fixed: true },
  ],
};

const known = new Map(Object.values(groups).flat().map((setting) => [setting.key, setting]));

/** @param {Setting} setting @param {any} value */
function asTyped({ kind }, value) {
  if (value === undefined) return "";
  if (kind === "duration") return duration(value);
  return kind === "exchange" ? exchangeName(value) : String(value);
}

/** @param {string} key @param {any} value @returns {[label: string, value: string]} */
export function describeSetting(key, value) {
  const setting = known.get(key);
  if (!setting) return [key, asText(value)];
  const chosen = Array.isArray(setting.kind) && setting.kind.find(([choice]) => choice === value);
  return [setting.label, chosen ? chosen[1] : asTyped(setting, value)];
}

/** @param {Table} [policy] The definition so far, if the form is for a policy. */
export function settingFields(policy) {
  const present = policy ?? {};
  // An empty field means no setting, so an empty routing key has to stand with the others.
  /** @param {string} key */
  const hasField = (key) => known.has(key) && (present[key] !== "" || known.get(key)?.kind === "exchange");
  return [
    Object.entries(groups).map(([legend, settings]) => fieldGroup(legend, settings.filter(({ fixed }) => !fixed || !policy).map((setting) => {
      const { key, label, kind, example } = setting;
      const value = hasField(key) ? asTyped(setting, present[key]) : "";
      return Array.isArray(kind) ? choiceField(key, label, [["", "Default"], ...kind], { value }) : textField(key, label, { value, placeholder: example && `such as ${example}` });
    }))),
    tableField("others", policy ? "Other keys" : "Other arguments", { value: formatTable(Object.fromEntries(Object.entries(present).filter(([key]) => !hasField(key)))) }),
  ];
}

/** @param {Values} values @param {"x-" | ""} prefix @returns {Table} */
export function readSettings(values, prefix) {
  const settings = values.table("others");
  for (const { key, kind } of known.values()) {
    const value = kind === "duration" || kind === "integer" ? values[kind](key) : values.text(key) || undefined;
    if (value !== undefined) settings[prefix + key] = kind === "exchange" && value === exchangeName("") ? "" : value;
  }
  // Someone who gives a wait means it to apply.
  if (`${prefix}delayed-retry-min` in settings) settings[`${prefix}delayed-retry-type`] ??= "all";
  return settings;
}
