// A form's fields, and the reading of what was typed in them.
import { parseJSON } from "../lib/api.js";
import { h, inputOf } from "../lib/dom.js";
import { durationInWords, hasAmbiguousUnit, parseDuration, parseInteger, parseTime, whenInWords } from "../lib/format.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Table} from "../lib/types.js" */
/** @typedef {{hint?: Child, apiName?: string} & Record<string, any>} FieldProps A hint below the control, the broker's word for the field, and the control's attributes. */

let lastId = 0;

/** @param {string} tag @param {string} name @param {string} label @param {FieldProps} props @param {...Child} children */
function field(tag, name, label, { hint, apiName, key, ...props }, ...children) {
  const id = props.id ?? `field-${++lastId}`;
  return h("div.field", { key: key ?? name },
    h("label", { for: id }, label),
    h(tag, { id, name, "data-label": label, "data-api-name": apiName, "aria-describedby": hint && `${id}-hint`, ...props }, children),
    hint && h("small", { id: `${id}-hint` }, hint));
}

const verbatim = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/** @param {string} name @param {string} label @param {FieldProps} [props] */
export const textField = (name, label, props) => field("input", name, label, { ...verbatim, ...props });

/** @param {string} text Not empty. @returns {string} Empty if it is a duration. */
function faultOfDuration(text) {
  if (hasAmbiguousUnit(text)) return `“${text}” is ambiguous: write m for minutes, or count months in days, such as 180d.`;
  return Number.isSafeInteger(parseDuration(text)) ? "" : `“${text}” is not a duration, such as 500ms, 30s, 1h 30m or 7d.`;
}

/** @param {string} text */
const meaningOfDuration = (text) => text.trim() && (faultOfDuration(text.trim()) || `That is ${durationInWords(parseDuration(text))}.`);

/** Says below itself how it reads what is typed. @param {string} name @param {string} label @param {(text: string) => string} meaningOf @param {FieldProps} [props] */
const explainedField = (name, label, meaningOf, { hint, ...props } = {}) => textField(name, label, {
  ...props,
  hint: [h("output", { value: meaningOf(props.value ?? "") }), hint && [" ", hint]],
  oninput(/** @type {Event} */ event) {
    const input = inputOf(event);
    Object.assign(input.parentElement?.querySelector("output") ?? {}, { value: meaningOf(input.value) });
  },
});

/** @param {string} name @param {string} label @param {FieldProps} [props] */
export const durationField = (name, label, props) => explainedField(name, label, meaningOfDuration, props);

/** @param {string} text Not empty. @returns {string} Empty if it is a time. */
const faultOfTime = (text) => (Number.isNaN(parseTime(text, "ahead")) ? `“${text}” is neither a time, such as 2030-01-31 12:00, nor a duration, such as 2h.` : "");

/** @param {string} text */
const meaningOfTime = (text) => text.trim() && (faultOfTime(text.trim()) || `That is ${whenInWords(parseTime(text.trim(), "ahead"))}.`);

/** For a time to come. @param {string} name @param {string} label @param {FieldProps} [props] */
export const timeField = (name, label, props) => explainedField(name, label, meaningOfTime, { placeholder: "2h, or 2030-01-31 12:00", ...props });

/** @param {string} name @param {string} label @param {FieldProps} [props] */
export const areaField = (name, label, props) => field("textarea", name, label, { ...verbatim, rows: 3, ...props });

/** @param {string} name @param {string} label @param {FieldProps} [props] */
export const tableField = (name, label, props) =>
  areaField(name, label, { rows: 2, hint: "One on each line, as name: value. Put quotes around a number that is text.", ...props });

/** @param {string} name @param {string} label @param {(string | [value: string, text: string])[]} choices @param {FieldProps} [props] */
export const choiceField = (name, label, choices, props = {}) => field("select", name, label, props, choices.map((choice) => {
  const [value, text] = typeof choice === "string" ? [choice, choice] : choice;
  return h("option", { value, key: value }, text);
}));

/** @param {string} name @param {string} label @param {boolean} [checked] @param {string} [apiName] */
export const checkField = (name, label, checked, apiName) =>
  h("label.check", { key: name }, h("input", { type: "checkbox", name, checked, "data-label": label, "data-api-name": apiName }), label);

/** @param {string} legend @param {...Child} fields */
export const fieldGroup = (legend, ...fields) => h("fieldset", { key: legend }, h("legend", null, legend), h("div.fields", null, fields));

/** @param {...Child} fields */
export const fieldRow = (...fields) => h("div.fields", null, fields);

/** @param {string} text @returns {unknown} */
function parseValue(text) {
  try {
    return parseJSON(text);
  } catch {
    return text;
  }
}

/** @param {string} text Lines of "name: value", or a JSON object. @param {string} label @returns {Table} */
export function parseTable(text, label) {
  const whole = parseValue(text);
  if (whole instanceof Object && !Array.isArray(whole)) return whole;
  return Object.fromEntries(text.split("\n").filter((line) => line.trim()).map((line) => {
    const colon = line.indexOf(":");
    if (colon < 1 || line.trim().startsWith("{")) throw new Error(`${label}: “${line}” is not of the form name: value.`);
    return [line.slice(0, colon).trim(), parseValue(line.slice(colon + 1).trim())];
  }));
}

/** Writes a table as parseTable reads it. @param {Table} table */
export const formatTable = (table) => Object.entries(table).map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join("\n");

/** What a form held when it was submitted. A reader's error names the field; an empty field is undefined. */
export class Values {
  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.form = form;
    this.data = new FormData(form);
  }

  /** @param {string} name */
  text(name) {
    return String(this.data.get(name) ?? "");
  }

  /** For the name of something, where a space at either end is a slip. @param {string} name */
  name(name) {
    const trimmed = this.text(name).trim();
    if (trimmed === "" && this.#control(name)?.hasAttribute("required")) throw new Error(`${this.#label(name)} is empty.`);
    return trimmed;
  }

  /** @param {string} name */
  checked(name) {
    return this.data.has(name);
  }

  /** @param {string} name */
  table(name) {
    return parseTable(this.text(name), this.#label(name));
  }

  /** @param {string} name */
  integer(name) {
    return this.#number(name, parseInteger, (text) => (Number.isSafeInteger(parseInteger(text)) ? "" : `“${text}” is not a whole number.`));
  }

  /** @param {string} name @returns {number | undefined} Milliseconds. */
  duration(name) {
    return this.#number(name, parseDuration, faultOfDuration);
  }

  /** @param {string} name @param {"ahead" | "ago"} [direction] Which way a duration counts from now. */
  time(name, direction = "ahead") {
    const time = this.#number(name, (text) => parseTime(text, direction), faultOfTime);
    return time === undefined ? undefined : new Date(time);
  }

  /** Puts the form's labels in place of the broker's words for its fields. @param {string} reason */
  reword(reason) {
    const labels = new Map([...this.form.querySelectorAll("[data-api-name]")].map((control) => [control.getAttribute("data-api-name"), control.getAttribute("data-label")]));
    // Whatever is in quotes is one word, so that no part of a name is taken for a field.
    return reason.replace(/'([^']*)'|"([^"]*)"|[\w-]+/g, (word, single, double) => {
      const label = labels.get(single ?? double ?? word);
      return label ? `“${label}”` : word;
    });
  }

  /** @param {string} name @param {(text: string) => number} parse @param {(text: string) => string} faultOf */
  #number(name, parse, faultOf) {
    const text = this.text(name).trim();
    if (text === "") return undefined;
    if (faultOf(text)) throw new Error(`${this.#label(name)}: ${faultOf(text)}`);
    return parse(text);
  }

  /** @param {string} name */
  #control(name) {
    return this.form.querySelector(`[name="${name}"]`);
  }

  /** @param {string} name */
  #label(name) {
    return this.#control(name)?.getAttribute("data-label") ?? name;
  }
}
