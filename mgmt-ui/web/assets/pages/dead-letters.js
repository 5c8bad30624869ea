import { Backlog } from "../components/backlog.js";
import { button, card, empty, heading, queueLink, rowButton } from "../components/blocks.js";
import { askBulk, carryOut, extentOf } from "../components/bulk.js";
import { act } from "../components/dialog.js";
import { labelOf } from "../components/messages.js";
import { table } from "../components/table.js";
import { tasksCard } from "../components/tasks.js";
import { get, path } from "../lib/api.js";
import { findDeadLetters } from "../lib/dead-letters.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { href, hrefWith, parameter } from "../lib/route.js";
import { loadRights } from "../lib/session.js";
import { sparingly, surveyQueues } from "../lib/survey.js";

/** @import {Column} from "../components/table.js" */
/** @import {Holder} from "../lib/dead-letters.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {Action, Page, Queue} from "../lib/types.js" */

const maxQueues = 200;
const stillCounting = "The broker is still counting those that an earlier release stored.";
const passingReasons = { consumed: "It has consumers", retried: "They are back for another try", forwarded: "It sends them on" };

/** @param {Queue} queue */
const otherMessages = (queue) => queue.messages_ready - queue.messages_dead_lettered;

/** @param {string} title @param {Holder[]} holders @param {Column<Holder>} lastColumn @param {Child} whenEmpty @param {...Child} below */
const holdersCard = (title, holders, lastColumn, whenEmpty, ...below) =>
  card(title, holders.length > maxQueues && `The fullest ${maxQueues} of ${count(holders.length)}`, table(holders.slice(0, maxQueues), ({ queue }) => queue.name, [
    { title: "Queue", cell: ({ queue }) => h("a.name", { href: href("dead-letters", queue.name) }, queue.name) },
    { title: "Dead letters", kind: "number", cell: ({ queue }) => count(queue.messages_dead_lettered) },
    { title: "Other messages", kind: "number", minor: true, cell: ({ queue }) => count(otherMessages(queue)) },
    lastColumn,
  ], whenEmpty), below);

/** @param {Holder[]} passing */
const leftOutNote = (passing) => passing.length > 0 && h("p.muted", null,
  `Left out: ${plural(passing.length, "queue")} where dead letters only pass through, as in a retry loop. Such a queue has consumers, `,
  "or has got back what failed in it, or sends its messages on within an hour. ",
  h("a", { href: hrefWith({ passing: !parameter("passing") }) }, parameter("passing") ? "Hide them" : "Show them"));

/** @param {string} vhost @returns {Page} */
export function deadLetterQueuesPage(vhost) {
  const survey = sparingly(async () => {
    const queues = await surveyQueues(vhost);
    return { holders: await findDeadLetters(queues), counting: queues.some((queue) => queue.counting_dead_letters) };
  });
  return {
    title: "Dead letters",
    async load() {
      const { holders, counting } = await survey();
      const [waiting, passing] = [holders.filter((holder) => !holder.passing), holders.filter((holder) => holder.passing)];
      const none = holders.length > 0 || counting ? "None has been found that waits for you." : "There are none. To keep what fails, give a queue a dead-letter exchange, and bind another queue to that.";
      return () => [
        heading("Dead letters", `Messages that a queue gave up on, in vhost ${vhost}`),
        holdersCard("Queues that hold them", waiting, { title: "The first died in", minor: true, cell: ({ source }) => source && queueLink(source) }, none,
          counting && h("p.muted", null, stillCounting), leftOutNote(passing)),
        passing.length > 0 && parameter("passing") &&
          holdersCard("Queues that they pass through", passing, { title: "Why", stacked: true, cell: (holder) => holder.passing && passingReasons[holder.passing] }, null),
      ];
    },
  };
}

/** @param {Backlog} backlog @param {string[]} ids */
const replaySome = (backlog, ids) => act(async () => {
  const outcome = await carryOut("replay", { ...backlog.scope, ids });
  backlog.selection.tick(ids, false);
  return outcome;
});

/** @param {Backlog} backlog @param {Queue} queue */
function replayButtons(backlog, queue) {
  const { ids } = backlog.selection;
  const all = { ...backlog.scope, ids: [] };
  const others = !queue.counting_dead_letters && otherMessages(queue) > 0 && ` The queue’s ${plural(otherMessages(queue), "other message")} will stay.`;
  return [
    button(`Replay selected${ids.length ? ` (${count(ids.length)})` : ""}`, () => replaySome(backlog, ids), { disabled: ids.length === 0 }),
    button(`Replay ${extentOf(all)}`, () => askBulk("replay", all, backlog.selection.clear, others), { class: "primary", disabled: queue.messages_dead_lettered === 0 }),
  ];
}

/** @param {string} vhost @param {string} name @returns {Page} */
export function deadLettersPage(vhost, name) {
  const backlog = new Backlog(vhost, name, true);
  return {
    title: `Dead letters in ${name}`,
    leave: backlog.leave,
    async load() {
      /** @type {[Queue, import("../lib/session.js").May]} */
      const [queue, may] = await Promise.all([
        get(path`queues/${vhost}/${name}`, { columns: "messages_ready,messages_dead_lettered,counting_dead_letters" }), loadRights(vhost, [name, "amq.default"]),
      ]);
      if (may("read", name)) await backlog.load("ready", queue.messages_ready);
      const mayReplay = may("read", name) && may("write", "amq.default");
      /** @type {Action[]} */
      const offered = may("write") ? ["move", "delete"] : ["delete"];
      const { messages_dead_lettered: total, counting_dead_letters: counting } = queue;
      return () => [
        heading(name, [mayReplay && "A replay sends a dead letter back to where it last died. ", "The queue’s own page: ", queueLink(name)], mayReplay && replayButtons(backlog, queue)),
        tasksCard(backlog.tasks),
        card(plural(total, "dead letter"), null,
          may("read", name)
            ? backlog.view(offered, "No dead letters are left here.", counting ? undefined : total, (m) => mayReplay && rowButton("Replay", labelOf(m), () => replaySome(backlog, [m.id])))
            : empty("To see them you need the right to read this queue."),
          counting ? h("p.muted", null, stillCounting) : otherMessages(queue) > 0 && h("p.muted", null, `Not shown: ${plural(otherMessages(queue), "other message")}, which the broker has not dead-lettered.`)),
      ];
    },
  };
}
