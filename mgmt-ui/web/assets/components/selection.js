// The messages that the user has ticked, on all pages of a list.
import { h, inputOf } from "../lib/dom.js";
import { redraw } from "../lib/live.js";
import { button } from "./blocks.js";
import { labelOf } from "./messages.js";

/** @import {Message} from "../lib/types.js" */

export class Selection {
  /** @type {Set<string>} */
  #ticked = new Set();
  #list = "";

  get ids() {
    return [...this.#ticked];
  }

  /** Drops the ticks if the list is another than before, since the user could no longer see what they stand for. @param {unknown} list Whatever tells it from others. */
  belongTo(list) {
    const name = JSON.stringify(list);
    if (name !== this.#list) this.#ticked.clear();
    this.#list = name;
  }

  /** @param {string[]} ids @param {boolean} on */
  tick(ids, on) {
    for (const id of ids) this.#ticked[on ? "add" : "delete"](id);
    redraw();
  }

  clear = () => this.tick(this.ids, false);

  /** @param {string} label @param {string[]} ids */
  #box(label, ids) {
    return h("input", {
      type: "checkbox", "aria-label": label, disabled: ids.length === 0, checked: ids.length > 0 && ids.every((id) => this.#ticked.has(id)),
      onchange: (/** @type {Event} */ event) => this.tick(ids, inputOf(event).checked),
    });
  }

  /** @param {Message} message */
  rowBox(message) {
    return this.#box(`Select ${labelOf(message)}`, [message.id]);
  }

  /** @param {Message[]} page */
  controls(page) {
    return [
      h("label.check", null, this.#box("Select this page", page.map(({ id }) => id)), "Select this page"),
      button("Select none", this.clear, { disabled: this.#ticked.size === 0 }),
    ];
  }
}
