// The form that narrows a list of messages. What it holds goes into the URL under the API's own names.
import { reasonOf } from "../lib/api.js";
import { byId, h, inputOf } from "../lib/dom.js";
import { duration, inWords } from "../lib/format.js";
import { redraw } from "../lib/live.js";
import { go, hrefWith, parameter } from "../lib/route.js";
import { button, problem } from "./blocks.js";
import { Values, choiceField, textField } from "./fields.js";

/**
 * @typedef {object} Filter
 * @property {string} name The parameter of the URL and of the API.
 * @property {string} label
 * @property {string} [placeholder]
 * @property {[value: string, text: string][]} [choices]
 * @property {(values: Values, name: string) => string | number | undefined} [read] By default the text counts as it was typed.
 * @property {(value: string) => string} [show] Writes a value as it would be typed.
 * @property {boolean} [minor] It is shown only after "More filters", or while it is in use.
 */

/** @param {Values} values @param {string} name */
export const trimmed = (values, name) => values.name(name);

/** @param {Values} values @param {string} name */
function readHeader(values, name) {
  const text = values.name(name);
  if (text !== "" && text.indexOf(":") < 1) throw new Error(`Header: “${text}” is not of the form name: value.`);
  return text.replace(/\s*:\s*/, ":");
}

/** @type {Omit<Filter, "name" | "label">} */
const age = { minor: true, placeholder: "such as 1h", read: (values, name) => values.duration(name), show: (ms) => (/^\d+$/.test(ms) ? duration(Number(ms)) : ms) };

/** @type {Filter[]} */
export const messageFilters = [
  { name: "contains", label: "Body contains" },
  { name: "message_id", label: "Message id", read: trimmed },
  { name: "routing_key", label: "Routing key", minor: true },
  { name: "header", label: "Header", minor: true, placeholder: "name: value", read: readHeader },
  { name: "reason", label: "Died because", minor: true, choices: [
    ["", "Any cause, or none"], ["rejected", "Rejected"], ["expired", "Expired"], ["maxlen", "Queue was full"], ["delivery_limit", "Attempts used up"],
  ] },
  { name: "older_than", label: "Older than", ...age },
  { name: "newer_than", label: "Newer than", ...age },
];

/** @param {Filter[]} filters @returns {Record<string, string>} Those that the URL sets. */
export const filtersInUse = (filters) => Object.fromEntries(filters.map(({ name }) => [name, parameter(name)]).filter(([, value]) => value !== ""));

/** @param {Filter} filter @param {string} value */
const asTyped = ({ show }, value) => (value && show ? show(value) : value);

/** @param {Filter[]} filters @param {Record<string, string>} inUse */
export const filtersInWords = (filters, inUse) => inWords(filters.filter(({ name }) => name in inUse).map((filter) => {
  const value = inUse[filter.name];
  return `${filter.label.toLowerCase()} “${filter.choices?.find(([choice]) => choice === value)?.[1] ?? asTyped(filter, value)}”`;
}));

/** A cursor belongs to one search, so another begins at the first page. */
export const firstPage = { after: "", trail: "" };

export class FilterForm {
  #filters;
  #onsearch;
  #expanded = false;
  #fault = "";

  /** @param {Filter[]} filters @param {() => void} onsearch Called even if the URL stays as it is. */
  constructor(filters, onsearch) {
    this.#filters = filters;
    this.#onsearch = onsearch;
  }

  /** @param {(filter: Filter) => string | number | undefined} valueOf */
  #apply(valueOf) {
    try {
      go(hrefWith({ ...Object.fromEntries(this.#filters.map((filter) => [filter.name, valueOf(filter)])), ...firstPage }));
      this.#fault = "";
      this.#onsearch();
    } catch (error) {
      this.#fault = reasonOf(error);
    }
    redraw();
  }

  /** @param {SubmitEvent} event */
  #onsubmit = (event) => {
    event.preventDefault();
    const values = new Values(/** @type {HTMLFormElement} */ (event.target));
    this.#apply(({ name, read }) => (read ? read(values, name) : values.text(name)));
  };

  /** @param {Event} event */
  #clear = (event) => {
    const { form } = inputOf(event);
    form?.reset();
    form?.querySelector("input")?.focus(); // the button is about to go
    this.#apply(() => "");
  };

  #expand = () => {
    this.#expanded = true;
    redraw();
    byId(`filter-${this.#filters.find(({ minor }) => minor)?.name}`).focus();
  };

  view() {
    const inUse = filtersInUse(this.#filters);
    this.#expanded ||= this.#filters.some(({ name, minor }) => minor && name in inUse);
    const shown = this.#filters.filter(({ minor }) => this.#expanded || !minor);
    return [
      h("form.filters", { role: "search", onsubmit: this.#onsubmit },
        shown.map((filter) => {
          const { name, label, choices, placeholder } = filter;
          const props = { id: `filter-${name}`, value: asTyped(filter, inUse[name] ?? ""), placeholder };
          return choices ? choiceField(name, label, choices, props) : textField(name, label, props);
        }),
        h("div.actions", null,
          h("button", { type: "submit" }, "Search"),
          Object.keys(inUse).length > 0 && button("Clear", this.#clear),
          shown.length < this.#filters.length && button("More filters", this.#expand))),
      this.#fault && problem(this.#fault),
    ];
  }
}
