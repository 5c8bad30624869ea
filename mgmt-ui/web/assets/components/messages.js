import { Refusal, get, orRefusal } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, clock, count, plural } from "../lib/format.js";
import { changes, redraw, refresh } from "../lib/live.js";
import { hrefWith, parameter, replace } from "../lib/route.js";
import { Search } from "../lib/search.js";
import { badge, button, empty, facts, problem, progress } from "./blocks.js";
import { payloadLimit, payloadView, preview } from "./payload.js";
import { story } from "./story.js";
import { pageButton, pageRange } from "./table.js";

/** @import {Query} from "../lib/api.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {Message, Messages} from "../lib/types.js" */
/** @typedef {(message: Message) => {before?: Child, below?: Child, after?: Child}} Trimmings What a page adds to each row. */

const pageSize = 25;
/** A search that has looked at more messages is not repeated with each refresh. */
const mostScannedUnasked = 10_000;

/** @param {Message} message */
export const labelOf = (message) => String(message.name ?? message.properties.message_id ?? message.routing_key);

/** A scheduled message's id changes with its time, and its name does not. @param {Message} message */
const keyOf = ({ id, name, exchange, routing_key: key }) => (name ? JSON.stringify([exchange, key, name]) : id);

/** @param {Message} message */
function messageDetails(message) {
  const { headers = {}, ...properties } = message.properties;
  const plainHeaders = Object.fromEntries(Object.entries(headers).filter(([name]) => name !== "x-death" || !message.dead_lettered));
  return h("div.opened", null,
    h("div", null, h("h3", null, "Body"), payloadView(message)),
    h("div", null,
      h("h3", null, "Properties"), facts({ exchange: message.exchange || "(default)", routing_key: message.routing_key, ...properties }),
      Object.keys(plainHeaders).length > 0 && [h("h3", null, "Headers"), facts(plainHeaders)]));
}

/**
 * The API's cursors lead only forwards, so the URL has the way back as its trail: for each
 * earlier page, how many messages it had, a colon, and the cursor that it began after.
 * @param {Messages} page @param {number} [total]
 */
function cursorPager({ items, next }, total) {
  const after = parameter("after");
  const trail = after ? parameter("trail").split(" ").filter((step) => /^\d+:/.test(step)) : [];
  const before = trail.reduce((sum, step) => sum + parseInt(step), 0);
  return (after || next) && [
    items.length > 0 && (!after || before > 0) && pageRange(before, items.length, total),
    pageButton("First", after !== "" && { after: "", trail: "" }),
    pageButton("Previous", after !== "" && { after: trail.at(-1)?.replace(/^\d+:/, "") ?? "", trail: trail.slice(0, -1).join(" ") }),
    pageButton("Next", next !== null && { after: next, trail: [...trail, `${items.length}:${after}`].join(" ") }),
  ];
}

/** A page that has passed over no message is short because of its bytes, and needs no more. @param {Messages} page */
const isLongSearch = ({ items, next, scanned }) => (scanned ?? 0) > mostScannedUnasked || (next !== null && items.length < Math.min(pageSize, scanned ?? 1));

/**
 * A list of messages, a page at a time. It stands still while one is open, so that a consumer cannot take it
 * from under the reader. So does a long search, which is too costly to repeat unasked.
 */
export class MessageList {
  /** @type {Messages | Refusal} */
  page = { items: [], next: null };
  /** @type {Set<string>} */
  #open = new Set();
  #asked = "";
  /** @type {Message[] | undefined} What show was given while a message was open. */
  #waiting;
  /** @type {Search | undefined} */
  #search;
  /** @type {number | undefined} */
  #population;
  /** It goes up whenever the page must be asked for again. */
  #generation = 0;
  /** Set if the page was left during a load, which must then start no search. */
  #stopped = false;

  get items() {
    return this.page instanceof Refusal ? [] : this.page.items;
  }

  /** @param {string} target @param {Query} [filter] @param {number} [population] How many messages a search may have to look at. */
  async load(target, filter, population) {
    const query = { ...filter, after: parameter("after"), limit: pageSize, truncate: payloadLimit };
    const asked = JSON.stringify([query, changes, this.#generation]);
    const standsStill = () => asked === this.#asked && (this.#open.size > 0 || this.#search !== undefined);
    if (standsStill()) return;
    this.#search?.stop();
    this.#stopped = false;
    const page = await orRefusal(get(target, query));
    // A cursor that is none means the first page.
    if (page instanceof Refusal && page.status === 400 && query.after) return replace(hrefWith({ after: "", trail: "" }));
    if (standsStill()) return;
    [this.page, this.#asked, this.#population] = [page, asked, query.after ? undefined : population];
    this.#open = new Set(this.items.map(keyOf).filter((key) => this.#open.has(key)));
    this.#search = this.#stopped || page instanceof Refusal || !isLongSearch(page) ? undefined : new Search(target, query, page);
  }

  /** Has the next load ask the broker, even if the list stands still. */
  outdate() {
    this.#generation++;
  }

  reload = () => {
    this.outdate();
    refresh();
  };

  /** For when its page is left. */
  stop() {
    this.#stopped = true;
    this.#search?.stop();
  }

  /** For messages that come by another way than load. @param {Message[]} items */
  show(items) {
    this.#waiting = this.#open.size > 0 ? items : undefined;
    if (!this.#waiting) this.page = { items, next: null };
  }

  clear() {
    this.#open.clear();
    this.show([]);
  }

  /** @param {Child} whenEmpty @param {Trimmings} [trim] @param {number} [total] Of all pages, where the API's own is absent or counts others too. */
  view(whenEmpty, trim = (message) => ({ below: story(message) }), total = undefined) {
    if (this.page instanceof Refusal) return problem(this.page.message);
    const { items } = this.page;
    const pager = !this.#search?.running && cursorPager(this.page, total ?? this.page.total_count);
    const none = this.page.next ? "None has been found so far." : parameter("after") ? "There are no more." : whenEmpty;
    return [
      this.#search && this.#searchStatus(this.#search),
      items.length ? h("ul.messages", null, items.map((message) => this.#row(message, trim(message)))) : empty(none),
      (pager || this.#open.size > 0) && h("nav.pager", { "aria-label": "Pages of messages" },
        this.#open.size > 0 && h("span.muted", null, "The list stands still while a message is open."), pager),
    ];
  }

  /** @param {Search} search */
  #searchStatus({ running, failure, startedAt, stop, page: { scanned = 0, next, items } }) {
    const looked = scanned > 0 ? `Looked at ${plural(scanned, "message")}` : "Searched";
    const population = (this.#population ?? 0) >= scanned ? this.#population : undefined;
    return [
      h("div.actions.muted", null,
        running && progress("Messages looked at", scanned, scanned ? population : undefined),
        running ? `${looked}${scanned && population ? ` of ${count(population)}` : ""}…` : `${looked} at ${clock(startedAt)}.`,
        !running && next && items.length < pageSize && " Next goes on from there.",
        running ? button("Stop", stop) : button("Search again", this.reload)),
      failure && problem(failure),
    ];
  }

  /** @param {Message} message @param {ReturnType<Trimmings>} trimmings */
  #row(message, { before, below, after }) {
    /** @param {ToggleEvent} event */
    const ontoggle = ({ newState }) => {
      this.#open[newState === "open" ? "add" : "delete"](keyOf(message));
      if (this.#waiting) this.show(this.#waiting);
      redraw();
    };
    return h("li", { key: keyOf(message) }, before,
      h("div.message", null,
        h("details", { ontoggle },
          h("summary", null,
            h("b.name", null, labelOf(message)), h("code.preview", null, preview(message)),
            Boolean(message.attempts) && badge(plural(message.attempts ?? 0, "attempt"), "warn"), h("span.muted.minor", null, bytes(message.payload_bytes))),
          this.#open.has(keyOf(message)) && messageDetails(message)),
        below),
      after && h("div.actions", null, after));
  }
}
