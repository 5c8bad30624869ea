// The one notice at the foot of the window.
import { Unreachable, isLoggedOut, reasonOf } from "../lib/api.js";
import { byId, h, render } from "../lib/dom.js";
import { button } from "./blocks.js";

const life = 8000;
const failureLife = 20_000;

let timer = 0;
/** @type {unknown} What the notice that is shown complains of, if it does. */
let failure;

export function clearNotice() {
  clearTimeout(timer);
  failure = undefined;
  render(byId("notices"));
}

/** @param {string} text @param {string} [tone] */
function show(text, tone) {
  clearNotice();
  render(byId("notices"), h("div.notice", { class: tone }, h("span", null, text), button("Dismiss", clearNotice)));
}

/** @param {string} text */
export function notify(text) {
  show(text);
  timer = setTimeout(clearNotice, life);
}

export const busyText = "Waiting for the broker…";

export const notifyBusy = () => show(busyText, "busy");

/** Says what became of a change that failed. @param {unknown} error */
export function outcomeOf(error) {
  if (isLoggedOut(error)) return "Your login had ended, so this was not done.";
  return error instanceof Unreachable ? `${error.message} This may have been done all the same: look before you try again.` : reasonOf(error);
}

/** @param {unknown} error */
export function notifyFailure(error) {
  show(outcomeOf(error), "bad");
  failure = error;
  if (!(error instanceof Unreachable)) timer = setTimeout(clearNotice, failureLife);
}

/** A complaint belongs to the page where it was made. */
export const clearFailure = () => failure && clearNotice();

export const noteRecovery = () => failure instanceof Unreachable && notify("The broker answers again. Your last change may have been done: look before you try again.");
