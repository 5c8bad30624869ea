// The part of a dialog that the broker supplies: what the action would do, as things are now.
import { reasonOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { period } from "../lib/live.js";
import { problem } from "./blocks.js";

/** @import {Child} from "../lib/dom.js" */

const typingPause = 200;

export class Preview {
  /** True until there is an answer for what the form holds now. */
  outdated = true;
  /** @type {Child | Error} */
  #shown = h("p.busy.muted", null, "Asking the broker…");
  #ask;
  #draw;
  #timer = 0;
  #running = false;
  /** @type {Promise<void> | undefined} Only the answer to this question is shown. */
  #asking;

  /** @param {() => Promise<Child>} ask @param {() => void} draw */
  constructor(ask, draw) {
    this.#ask = ask;
    this.#draw = draw;
  }

  start() {
    this.#running = true;
    this.#load();
  }

  /** Returns the question that is under way, if there is one. */
  stop() {
    const asking = this.#asking;
    clearTimeout(this.#timer);
    [this.#running, this.#asking] = [false, undefined];
    return asking;
  }

  outdate() {
    if (!this.#running) return;
    clearTimeout(this.#timer);
    [this.outdated, this.#asking, this.#timer] = [true, undefined, setTimeout(() => this.#load(), typingPause)];
    this.#draw();
  }

  #load() {
    /** @type {Promise<void>} */
    const asking = Promise.resolve().then(this.#ask).catch((error) => new Error(reasonOf(error))).then((answer) => {
      if (this.#asking !== asking) return;
      [this.#shown, this.outdated, this.#timer] = [answer, false, setTimeout(() => this.#load(), period)];
      this.#draw();
    });
    this.#asking = asking;
  }

  /** @param {string} refusal Why submitting has failed, which is shown below and need not be said twice. */
  view(refusal) {
    const shown = this.#shown instanceof Error ? this.#shown.message !== refusal && problem(this.#shown.message) : this.#shown;
    return h("div.outlook", { "aria-live": "polite", "aria-busy": this.outdated && "true" }, shown);
  }
}
