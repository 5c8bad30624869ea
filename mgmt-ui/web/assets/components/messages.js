import { Refusal, get, orRefusal } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { changes, redraw } from "../lib/live.js";
import { go, hrefWith, parameter } from "../lib/route.js";
import { badge, button, empty, facts, problem } from "./blocks.js";
import { payloadLimit, payloadView, preview } from "./payload.js";
import { story } from "./story.js";

/** @import {Query} from "../lib/api.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {Message, Messages} from "../lib/types.js" */
/** @typedef {(message: Message) => {before?: Child, below?: Child, after?: Child}} Trimmings What a page adds to each row. */

const pageSize = 25;

/** @param {Message} message */
export const labelOf = (message) => String(message.properties.message_id ?? message.routing_key);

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

/** A list of messages, a page at a time. It stands still while one is open, so that a consumer cannot take it from under the reader. */
export class MessageList {
  /** @type {Messages | Refusal} */
  page = { items: [], next: null };
  /** @type {Set<string>} */
  #open = new Set();
  #asked = "";

  get items() {
    return this.page instanceof Refusal ? [] : this.page.items;
  }

  /** @param {string} target @param {Query} [filter] */
  async load(target, filter) {
    const query = { ...filter, after: parameter("after"), limit: pageSize, truncate: payloadLimit };
    const asked = JSON.stringify([query, changes]);
    if (this.#open.size > 0 && asked === this.#asked) return;
    const page = await orRefusal(get(target, query));
    if (this.#open.size > 0 && asked === this.#asked) return;
    [this.page, this.#asked] = [page, asked];
    this.#open = new Set(this.items.map(({ id }) => id).filter((id) => this.#open.has(id)));
  }

  /** For messages that come by another way than load. @param {Message[]} items */
  show(items) {
    if (this.#open.size === 0) this.page = { items, next: null };
  }

  /** @param {Child} whenEmpty @param {Trimmings} [trim] */
  view(whenEmpty, trim = (message) => ({ below: story(message) })) {
    if (this.page instanceof Refusal) return problem(this.page.message);
    const { items, next } = this.page;
    const paged = parameter("after") !== "";
    return [
      items.length ? h("ul.messages", null, items.map((message) => this.#row(message, trim(message)))) : empty(paged ? "There are no more." : whenEmpty),
      (paged || next || this.#open.size > 0) && h("nav.pager", { "aria-label": "Pages of messages" },
        this.#open.size > 0 && h("span.muted", null, "The list stands still while a message is open."),
        (paged || next) && [
          button("First", () => go(hrefWith({ after: "" })), { disabled: !paged }),
          button("Next", () => go(hrefWith({ after: next ?? "" })), { disabled: !next }),
        ]),
    ];
  }

  /** @param {Message} message @param {ReturnType<Trimmings>} trimmings */
  #row(message, { before, below, after }) {
    /** @param {ToggleEvent} event */
    const ontoggle = ({ newState }) => {
      this.#open[newState === "open" ? "add" : "delete"](message.id);
      redraw();
    };
    return h("li", { key: message.id }, before,
      h("div.message", null,
        h("details", { ontoggle },
          h("summary", null,
            h("b.name", null, labelOf(message)), h("code.preview", null, preview(message)),
            Boolean(message.attempts) && badge(plural(message.attempts ?? 0, "attempt"), "warn"), h("span.muted.minor", null, bytes(message.payload_bytes))),
          this.#open.has(message.id) && messageDetails(message)),
        below),
      after && h("div.actions", null, after));
  }
}
