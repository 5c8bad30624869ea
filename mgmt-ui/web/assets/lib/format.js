const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const units = /** @type {const} */ ([["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000], ["ms", 1]]);

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const short = (n) => compact.format(n);

/** @param {number} perSecond */
export const rate = (perSecond) => `${short(perSecond)}/s`;

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${n === 1 ? noun : `${noun.replace(/(?<![aeiou])y$/, "ie")}s`}`;

/** @template T @param {T[]} items @param {(item: T) => number} numberOf */
export const sum = (items, numberOf) => items.reduce((total, item) => total + numberOf(item), 0);

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${Number((n / 1024 ** power).toFixed(power ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * Writes a duration as parseDuration reads it.
 * @param {number} ms @param {number} [precision] How many units to keep, from the largest that it has.
 */
export function duration(ms, precision = units.length) {
  const parts = units.map(([unit, size], i) => ({ unit, n: Math.floor((i ? ms % units[i - 1][1] : ms) / size) }));
  const first = parts.findIndex(({ n }) => n > 0);
  return parts.slice(first, first + precision).filter(({ n }) => n > 0).map(({ n, unit }) => n + unit).join(" ") || "0s";
}

/** @param {number} ms */
export const roughly = (ms) => duration(Math.round(ms / 1000) * 1000, 2);

/** What a stream keeps does not wait for anybody, so it has no age to show. @param {import("./types.js").Queue} queue */
export const oldestAge = ({ type, messages, oldest_message_age_seconds: seconds }) => (type !== "stream" && messages + seconds > 0 ? roughly(seconds * 1000) : "–");

/** @type {Record<string, number>} */
const typedUnits = { ...Object.fromEntries(units), w: 7 * 86_400_000, y: 365 * 86_400_000 };

/** RabbitMQ's max-age means months by it, and most people minutes. @param {string} text */
export const hasAmbiguousUnit = (text) => /\d\s*M(?![sS])/.test(text);

/** @param {string} text Such as "30s" or "1h 30m". @returns {number} Milliseconds, or NaN. */
export function parseDuration(text) {
  let total = 0;
  const rest = text.toLowerCase().replace(/(\d+(?:\.\d+)?)\s*(ms|[ywdhms])/g, (_, n, unit) => {
    total += n * typedUnits[unit];
    return "";
  });
  return rest.trim() === "" && !hasAmbiguousUnit(text) ? Math.round(total) : NaN;
}

/** @type {Record<string, string>} */
const unitNames = { d: "day", h: "hour", m: "minute", s: "second", ms: "millisecond" };

/** @param {number} ms */
export const durationInWords = (ms) => duration(ms).replace(/(\d+)([a-z]+)/g, (_, n, unit) => plural(Number(n), unitNames[unit]));

/** @param {string} text Such as "1000" or "1,000". @returns {number} NaN for anything else: "1,5" may mean one and a half. */
export const parseInteger = (text) => (/^-?(\d+|[1-9]\d{0,2}(,\d{3})+)$/.test(text) ? Number(text.replaceAll(",", "")) : NaN);

/** @param {number} time In Unix milliseconds. */
export function relative(time) {
  const seconds = Math.round((time - Date.now()) / 1000);
  const span = duration(Math.abs(seconds) * 1000, 2);
  return seconds === 0 ? "now" : seconds > 0 ? `in ${span}` : `${span} ago`;
}

/** @param {number} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} time */
export const whenInWords = (time) => `${relative(time)}, on ${moment(time)}`;

/**
 * Reads a date and time, which is local unless it names its offset, or a duration from now.
 * @param {string} text Such as "2030-01-31 12:00" or "2h". @param {"ahead" | "ago"} direction @returns {number} Unix milliseconds, or NaN.
 */
export function parseTime(text, direction) {
  const [, day, time = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[T ]+(\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?))?$/.exec(text) ?? [];
  if (!day) return new Date(Date.now() + (direction === "ago" ? -1 : 1) * parseDuration(text)).getTime();
  // A browser takes 30 February for a day in March.
  return new Date(day).toJSON()?.startsWith(day) ? Date.parse(`${day}T${time}`) : NaN;
}

/** @param {number} time */
export const clock = (time) => new Date(time).toLocaleTimeString(undefined, { hourCycle: "h23" });

/** Whether text, shown bare, would pass for another value, or hide some of itself. @param {string} text */
function needsQuotes(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return text === "" || text !== text.trim();
  }
}

/** Shows a value as a table field reads it, so the text "2" differs from the number 2. @param {unknown} value Of a header or an argument. */
export const asText = (value) => (typeof value === "string" && !needsQuotes(value) ? value : JSON.stringify(value));

/** @param {Record<string, unknown>} table */
export const pairs = (table) => Object.entries(table).map(([name, value]) => `${name}: ${asText(value)}`).join(", ");

/** What a binding matches. A key is always text, so it has quotes only to show a space at an end. @param {string} key @param {Record<string, unknown>} table */
export const matchText = (key, table) => [key === key.trim() ? key : JSON.stringify(key), pairs(table)].filter(Boolean).join(" · ");

/** @param {string} text @param {number} length */
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text);

/** @param {string[]} parts */
export const inWords = (parts) => new Intl.ListFormat("en-GB").format(parts);

/** Names the first few. @param {string[]} names */
export function quotedNames(names) {
  const most = 10;
  const quoted = names.slice(0, most).map((name) => `“${name}”`);
  return inWords(names.length > most ? [...quoted, plural(names.length - most, "other")] : quoted);
}
