// What stands around every page.
import { send } from "../lib/api.js";
import { byId, h, inputOf } from "../lib/dom.js";
import { currentRoute, go, href } from "../lib/route.js";
import { currentVHost, session, userIs } from "../lib/session.js";
import { button, problem } from "./blocks.js";
import { act } from "./dialog.js";
import { choiceField } from "./fields.js";

/** @import {Child} from "../lib/dom.js" */

const sections = [
  ["", "Overview"], ["queues", "Queues"], ["dead-letters", "Dead letters"], ["scheduled", "Scheduled"],
  ["exchanges", "Exchanges"], ["topology", "Topology"], ["connections", "Connections"], ["admin", "Admin"],
];

/** @param {string} section */
export const needsVHost = (section) => !["", "connections"].includes(section) && !(section === "admin" && userIs("administrator"));

const noPermission = () => problem(userIs("administrator")
  ? "You have no permission in any vhost, so you can look, but not publish, read or change anything. Give yourself one under Admin, Permissions."
  : "You have no permission in any vhost, so there are no queues or exchanges for you to see. An administrator can give you one.");

export const brand = () => [h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "CairnMQ"];

const logOut = () => act(async () => {
  await send("POST", "logout");
  session.user = null;
  session.loggedOut = true;
  return "Logged out.";
});

/** @param {Event} event */
function switchVHost(event) {
  const { section, name } = currentRoute();
  go(href(section, section === "admin" ? name : "", { vhost: inputOf(event).value }));
}

/** @param {string} userName @param {string} pageKey @param {Child} content */
export function frame(userName, pageKey, content) {
  const { section } = currentRoute();
  const vhosts = [...new Set([...session.vhosts, currentVHost()])];
  const open = sections.filter(([target]) => session.vhosts.length > 0 || !needsVHost(target));
  return h("div.frame", null,
    h("button.skip", { type: "button", onclick: () => byId("main").focus() }, "Skip to the page"),
    h("header.side", null,
      h("a.brand", { href: href("") }, brand()),
      h("nav", { "aria-label": "Sections" }, open.map(([target, label]) => h("a", { href: href(target), "aria-current": target === section && "page" }, label))),
      vhosts.length > 1 && choiceField("vhost", "Vhost", vhosts, { id: "vhost", value: currentVHost(), onchange: switchVHost }),
      h("div.user", null, h("span.name", null, userName), button("Log out", logOut))),
    h("main", { id: "main", tabindex: -1 }, h("div.page", { key: pageKey }, session.permitted.length === 0 && noPermission(), content)));
}
