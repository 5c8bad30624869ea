// Every change goes through here. A dialog stands outside the page, so no refresh touches it.
import { reasonOf } from "../lib/api.js";
import { byId, h, render } from "../lib/dom.js";
import { change } from "../lib/live.js";
import { button, problem } from "./blocks.js";
import { Values } from "./fields.js";

/** @import {Child} from "../lib/dom.js" */

const noticeLife = 8000;
let noticeTimer = 0;

/** @param {string} text @param {boolean} [failed] */
function notify(text, failed) {
  const clear = () => render(byId("notices"));
  render(byId("notices"), h("div.notice", { class: failed && "bad" }, h("span", null, text), button("Dismiss", clear)));
  clearTimeout(noticeTimer);
  if (!failed) noticeTimer = setTimeout(clear, noticeLife);
}

/** Makes a change that needs no question. @param {() => Promise<string>} action Returns what to tell the user. */
export const act = (action) => change(action).then(notify, (error) => notify(reasonOf(error), true));

/**
 * Stays open, with the reason, until the action succeeds or the user gives up.
 * @param {object} form
 * @param {string} form.title
 * @param {Child} form.content
 * @param {string} form.verb
 * @param {(values: Values) => Promise<string>} form.submit Returns what to tell the user.
 * @param {boolean} [form.destructive]
 */
export function ask({ title, content, verb, submit, destructive }) {
  if (document.querySelector("dialog[open]")) return; // a double click
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-label", title);
  const close = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  addEventListener("popstate", close, { once: true });

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const values = new Values(/** @type {HTMLFormElement} */ (event.target));
    draw(true, "");
    try {
      notify(await change(() => submit(values)));
      close();
    } catch (error) {
      if (dialog.open) draw(false, reasonOf(error));
      else notify(reasonOf(error), true);
    }
  }

  /** @param {boolean} busy @param {string} reason */
  const draw = (busy, reason) => render(dialog, h("form", { onsubmit },
    h("h2", null, title),
    h("div.content", null, content),
    reason && problem(reason),
    h("div.actions", null,
      button(destructive ? "Keep" : "Cancel", close),
      h("button", { type: "submit", class: destructive ? "danger" : "primary", disabled: busy }, verb))));

  draw(false, "");
  dialog.showModal();
}

/** @param {string} title @param {string} consequence @param {string} verb @param {() => Promise<string>} submit */
export const confirmLoss = (title, consequence, verb, submit) => ask({ title, content: h("p", null, consequence), verb, submit, destructive: true });
