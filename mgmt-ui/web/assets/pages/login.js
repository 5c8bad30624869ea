import { problem } from "../components/blocks.js";
import { Values, textField } from "../components/fields.js";
import { brand } from "../components/frame.js";
import { reasonOf, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { change, redraw } from "../lib/live.js";
import { parameter } from "../lib/route.js";
import { session } from "../lib/session.js";

/** The broker comes back from the provider with one of these words. */
const providerRefusals = new Map([
  ["failed", "The login at your provider did not succeed. The broker’s log says why."],
  ["untagged", "Your token has no tag that opens this UI, such as management."],
]);

const providerView = () => session.hasProvider && [
  h("button.primary", { type: "button", onclick: () => location.assign("api/oauth/login") }, "Log in with single sign-on"),
  providerRefusals.has(parameter("login")) && problem(providerRefusals.get(parameter("login"))),
];

let refusal = "";
let busy = false;

/** @param {SubmitEvent} event */
function onsubmit(event) {
  event.preventDefault();
  const values = new Values(/** @type {HTMLFormElement} */ (event.target));
  [refusal, busy] = ["", true];
  redraw();
  change(async () => {
    refusal = await send("POST", "login", { username: values.text("username"), password: values.text("password") }).then(() => "", reasonOf);
    busy = false;
    redraw();
  });
}

/** @param {string} cause Why the user is here, if not by choice. */
export const loginView = (cause) => h("main.login", null, h("form.card", { onsubmit },
  h("h1.brand", null, brand()),
  cause && h("p", { role: "status" }, cause),
  providerView(),
  textField("username", "Username", { id: "username", autocomplete: "username", required: true }),
  textField("password", "Password", { id: "password", type: "password", autocomplete: "current-password", required: true }),
  refusal && problem(refusal),
  h("button.primary", { type: "submit", disabled: busy, class: busy && "busy" }, "Log in"),
  h("small.muted", null, "A new broker has the user guest, password guest, who can log in only from the broker’s own machine.")));
