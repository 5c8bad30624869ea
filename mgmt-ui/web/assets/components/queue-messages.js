// The card "Messages" on the page of a queue or a stream.
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { href, hrefWith, parameter } from "../lib/route.js";
import { Backlog } from "./backlog.js";
import { card, tabs } from "./blocks.js";
import { FilterForm, filtersInUse, firstPage, messageFilters } from "./filters.js";
import { MessageList } from "./messages.js";
import { story, whereabouts } from "./story.js";
import { tasksCard } from "./tasks.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {May} from "../lib/session.js" */
/** @import {Action, Queue, State} from "../lib/types.js" */
/** @import {Filter} from "./filters.js" */

/**
 * @typedef {object} Browser
 * @property {(queue: Queue, may: May) => Promise<() => Child>} load
 * @property {() => void} leave
 */

/** @type {{state: State, title: string, field: `messages_${"ready" | "unacknowledged" | "delayed" | "held" | "stranded"}`, offered: Action[], none: string}[]} */
const states = [
  { state: "ready", title: "Ready", field: "messages_ready", offered: ["move", "delete"], none: "No message is ready. Those that come show here, and looking takes none of them." },
  { state: "unacked", title: "Unacked", field: "messages_unacknowledged", offered: [], none: "No consumer holds a message." },
  { state: "retrying", title: "Delayed", field: "messages_delayed", offered: ["retry", "move", "delete"], none: "No message waits for a retry or a delay." },
  { state: "held", title: "Held", field: "messages_held", offered: ["move", "delete"], none: "No message waits for room in this queue." },
  { state: "stranded", title: "Stranded", field: "messages_stranded", offered: ["move", "delete"], none: "No dead letter waits here for a route." },
];

/** @param {State} state */
const tabTarget = (state) => hrefWith({ state: state === "ready" ? "" : state, ...firstPage });

/** A count at the top of the page that leads down to its messages. @param {State} state @param {number} n */
export const stateLink = (state, n) => (n === 0 ? count(n) : h("a", {
  href: tabTarget(state), "aria-label": `Show ${count(n)} ${state}`, onclick: () => document.querySelector(".card[aria-label=Messages]")?.scrollIntoView(),
}, count(n)));

/** @param {string} vhost @param {string} name @returns {Browser} */
export function queueBrowser(vhost, name) {
  const backlog = new Backlog(vhost, name, false);
  return {
    leave: backlog.leave,
    async load(queue, may) {
      const chosen = states.find(({ state }) => state === parameter("state")) ?? states[0];
      const total = queue[chosen.field];
      await backlog.load(chosen.state, total);
      const offered = () => {
        // Letters that came from another broker are not on the page of dead letters, so this is the place to replay them.
        const hasForeignLetter = chosen.state === "ready" && backlog.items.some((message) => !message.dead_lettered && message.properties.headers?.["x-death"]);
        const allowed = chosen.offered.filter((action) => action !== "move" || may("write"));
        return /** @type {Action[]} */ (hasForeignLetter && may("write", "") ? ["replay", ...allowed] : allowed);
      };
      return () => [
        tasksCard(backlog.tasks),
        card("Messages", queue.messages_dead_lettered > 0 && h("a", { href: href("dead-letters", name) }, may("write", "") ? "Replay dead letters" : "See dead letters"),
          tabs("State", states.map((tab) => [`${tab.title} (${count(queue[tab.field])})`, tabTarget(tab.state), tab === chosen])),
          backlog.view(offered(), chosen.none, total),
          chosen.state === "unacked" && total > 0 && h("p.muted", null, "Only its holder can settle an unacked message. Closing a connection puts back all that it holds.")),
      ];
    },
  };
}

/** @type {Filter[]} */
const streamFilters = [
  { name: "offset", label: "From offset", placeholder: "the first", read: (values, name) => values.name(name).replace(/,(?=\d{3}\b)/g, "") },
  { name: "since", label: "From time", placeholder: "15m, or 2030-01-31 12:00", read: (values, name) => values.time(name, "ago")?.toISOString() },
  { name: "partition", label: "Partition", read: (values, name) => values.integer(name) },
  ...messageFilters.map((filter) => ({ ...filter, minor: true })),
];

/** @param {string} vhost @param {string} name @returns {Browser} */
export function streamBrowser(vhost, name) {
  const list = new MessageList();
  const form = new FilterForm(streamFilters, list.reload);
  return {
    leave: () => list.stop(),
    async load(stream) {
      const filter = filtersInUse(streamFilters);
      const isSearch = Object.keys(filter).length > 0;
      await list.load(path`queues/${vhost}/${name}/messages`, filter, stream.messages);
      return () => card("Messages", null, form.view(),
        list.view(isSearch ? "No message matches." : "The stream keeps no message.", (message) => ({ below: [whereabouts(message), story(message)] }), isSearch ? undefined : stream.messages));
    },
  };
}
