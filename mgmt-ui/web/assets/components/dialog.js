// Every change goes through here. A dialog stands outside the page, so no refresh touches it.
import { Refusal } from "../lib/api.js";
import { guardClick } from "../lib/clicks.js";
import { h, render } from "../lib/dom.js";
import { afterOthers, change } from "../lib/live.js";
import { button, problem } from "./blocks.js";
import { Values } from "./fields.js";
import { busyText, clearFailure, notify, notifyBusy, notifyFailure, outcomeOf } from "./notice.js";
import { Preview } from "./preview.js";

/** @import {Child} from "../lib/dom.js" */

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {Child | ((values: Values) => Child)} [content] A function is called again after each input.
 * @property {(values: Values) => Promise<Child>} [preview] Says what submitting would do. It is kept fresh, and the verb waits for it.
 * @property {boolean} [advisory] The preview only gives advice, so the verb does not wait for it.
 * @property {string} verb
 * @property {(values: Values) => Promise<string>} submit Returns what to tell the user.
 * @property {boolean} [destructive]
 */

/** An answer that comes sooner than this needs no busy sign. */
const busyDelay = 300;

/** Makes a change that needs no question. @param {() => Promise<string>} action Returns what to tell the user. */
export function act(action) {
  guardClick();
  const busy = setTimeout(notifyBusy, busyDelay);
  return change(action).finally(() => clearTimeout(busy)).then(notify, notifyFailure);
}

/** @type {Dialog | undefined} */
let current;

class Dialog {
  #element = document.body.appendChild(document.createElement("dialog"));
  #form;
  #preview;
  #busy = false;
  #suspended = false;
  #reason = "";
  #typed = "";

  /** @param {Form} form */
  constructor(form) {
    const { preview, title } = form;
    this.#form = form;
    this.#preview = preview && new Preview(() => preview(this.#values()).catch((error) => Promise.reject(this.#reworded(error))), this.#drawPreview);
    this.#element.setAttribute("aria-label", title);
    // A request that has been sent cannot be taken back, so Escape must not seem to do that.
    this.#element.addEventListener("cancel", (event) => this.#busy && event.preventDefault());
    this.#element.onclose = () => this.#suspended || this.#element.open || this.close();
    addEventListener("popstate", this.close);
    this.#draw();
    this.#draw(); // content that depends on fields has only now got their first values
    this.resume();
  }

  close = () => {
    if (current === this) current = undefined;
    this.#preview?.stop();
    this.#element.close();
    this.#element.remove();
    removeEventListener("popstate", this.close);
  };

  suspend() {
    this.#suspended = true;
    this.#preview?.stop();
    this.#element.close();
  }

  resume() {
    this.#suspended = false;
    this.#element.showModal();
    // A form that scrolls would get the focus itself.
    /** @type {HTMLElement | null} */ (this.#element.querySelector("input:not([readonly]), select, textarea"))?.focus();
    this.#preview?.start();
  }

  #values() {
    return new Values(this.#element.querySelector("form") ?? document.createElement("form"));
  }

  /** @param {unknown} error */
  #reworded(error) {
    return error instanceof Refusal ? new Error(this.#values().reword(error.message)) : error;
  }

  /** Leaving a field raises a change too. If that outdated the preview, it would disable the button that is being clicked. */
  #oninput = () => {
    this.#draw();
    const typed = JSON.stringify([...this.#values().data].map(([name, value]) => [name, value instanceof File ? [value.name, value.size] : value]));
    if (typed !== this.#typed) this.#preview?.outdate();
    this.#typed = typed;
  };

  /** @param {SubmitEvent} event */
  #onsubmit = async (event) => {
    event.preventDefault();
    if (this.#busy) return;
    guardClick();
    const values = this.#values();
    this.#show(true, "");
    try {
      await afterOthers([this.#preview?.stop()]);
      notify(await change(() => this.#form.submit(values)));
      this.close();
    } catch (error) {
      if (current !== this) return notifyFailure(error);
      this.#show(false, error instanceof Refusal ? values.reword(outcomeOf(error)) : outcomeOf(error));
      if (!this.#suspended) this.#preview?.start();
    }
  };

  /** @param {boolean} busy @param {string} reason */
  #show(busy, reason) {
    [this.#busy, this.#reason] = [busy, reason];
    this.#draw();
  }

  /** A preview that grows takes room from the fields, and must not hide the one that is being typed in. */
  #drawPreview = () => {
    const content = this.#element.querySelector(".content");
    const height = content?.clientHeight ?? 0;
    this.#draw();
    if (content && content.clientHeight < height) content.querySelector(":focus")?.scrollIntoView({ block: "nearest" });
  };

  #draw = () => {
    const { title, content, verb, destructive, advisory } = this.#form;
    render(this.#element, h("form", { onsubmit: this.#onsubmit, oninput: this.#oninput, onchange: this.#oninput },
      h("h2", null, title),
      h("div.content", null, typeof content === "function" ? content(this.#values()) : content),
      this.#preview?.view(this.#reason), // outside the content, so that no long form scrolls it out of sight
      this.#reason && problem(this.#reason),
      h("div.actions", null,
        this.#busy && h("span.busy.muted", { role: "status" }, busyText),
        button(destructive ? "Keep" : "Cancel", this.close, { disabled: this.#busy }),
        h("button", { type: "submit", class: destructive ? "danger" : "primary", disabled: this.#busy || (!advisory && this.#preview?.outdated) }, verb))));
  };
}

/** Stays open, with the reason, until the action succeeds or the user gives up. @param {Form} form */
export function ask(form) {
  if (current) return;
  guardClick();
  clearFailure();
  current = new Dialog(form);
}

/** @param {string} title @param {Child | (() => Promise<Child>)} consequence A function is kept fresh. @param {string} verb @param {() => Promise<string>} submit */
export function confirmLoss(title, consequence, verb, submit) {
  const told = typeof consequence === "function" ? { preview: consequence } : { content: h("p", null, consequence) };
  ask({ title, verb, submit, destructive: true, ...told });
}

/** Puts an open dialog aside, with all that is typed in it, while the user logs in again. @returns {boolean} Whether there is one. */
export function suspendDialog() {
  current?.suspend();
  return Boolean(current);
}

export const resumeDialog = () => current?.resume();

export const closeDialog = () => current?.close();
