import { button, card, empty, heading, queueLink, rowButton } from "../components/blocks.js";
import { act, ask } from "../components/dialog.js";
import { MessageList, labelOf } from "../components/messages.js";
import { story } from "../components/story.js";
import { table } from "../components/table.js";
import { get, path, send } from "../lib/api.js";
import { findDeadLetters } from "../lib/dead-letters.js";
import { h, inputOf } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { redraw } from "../lib/live.js";
import { href, hrefWith, parameter } from "../lib/route.js";
import { loadRights } from "../lib/session.js";
import { sparingly, surveyQueues } from "../lib/survey.js";

/** @import {Column} from "../components/table.js" */
/** @import {Holder} from "../lib/dead-letters.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {Page, Queue} from "../lib/types.js" */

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

/** It fails if all stayed. @param {string} target @param {string[]} [ids] All by default. */
async function replay(target, ids) {
  /** @type {{replayed: number, skipped_because?: {cause: string, count: number, text: string}[]}} */
  const { replayed, skipped_because: causes = [] } = await send("POST", `${target}/replay`, { ids });
  // The queue's other messages are not on this page, and nobody has asked for them to go.
  const stayed = causes.filter(({ cause }) => cause !== "not_dead_letter").map((skip) => ` Skipped ${count(skip.count)}: ${skip.text}.`).join("");
  if (replayed === 0 && stayed) throw new Error(`Nothing was replayed.${stayed}`);
  return `Replayed ${plural(replayed, "message")}.${stayed}`;
}

/** @param {string} target @returns {Promise<Queue>} */
const loadCounts = (target) => get(target, { columns: "messages_ready,messages_dead_lettered,counting_dead_letters" });

/** @param {string} target */
async function previewReplayAll(target) {
  const queue = await loadCounts(target);
  const [letters, others] = [plural(queue.messages_dead_lettered, "message"), otherMessages(queue)];
  return [
    `${queue.counting_dead_letters ? "At least " : ""}${letters} will go back, each to the queue where it last died, with its attempts reset. One whose queue is full or gone will stay.`,
    !queue.counting_dead_letters && others > 0 && ` The queue’s ${plural(others, "other message")} will stay too.`,
  ];
}

/** @param {string} vhost @param {string} name @returns {Page} */
export function deadLettersPage(vhost, name) {
  const messages = new MessageList();
  /** @type {Set<string>} Of all pages. */
  const ticked = new Set();

  /** @param {Iterable<string>} ids @param {boolean} on */
  function tick(ids, on) {
    for (const id of ids) ticked[on ? "add" : "delete"](id);
    redraw();
  }

  /** @param {string} label @param {string[]} ids */
  const tickBox = (label, ids) => h("input", {
    type: "checkbox", "aria-label": label, disabled: ids.length === 0, checked: ids.length > 0 && ids.every((id) => ticked.has(id)),
    onchange: (/** @type {Event} */ event) => tick(ids, inputOf(event).checked),
  });

  /** @param {string} target @param {string[]} ids */
  async function replaySome(target, ids) {
    const outcome = await replay(target, ids);
    tick(ids, false);
    return outcome;
  }

  /** @param {string} target @param {Queue} queue */
  const replayButtons = (target, queue) => [
    button(`Replay selected${ticked.size ? ` (${count(ticked.size)})` : ""}`, () => act(() => replaySome(target, [...ticked])), { disabled: ticked.size === 0 }),
    button("Replay all", () => ask({
      title: `Replay all of “${name}”?`, preview: () => previewReplayAll(target), verb: "Replay", submit: () => replay(target).finally(() => ticked.clear()),
    }), { class: "primary", disabled: queue.messages_dead_lettered === 0 }),
  ];

  return {
    title: `Dead letters in ${name}`,
    async load() {
      const target = path`queues/${vhost}/${name}`;
      const [queue, may] = await Promise.all([loadCounts(target), loadRights(vhost, [name, "amq.default"])]);
      if (may("read", name)) await messages.load(`${target}/messages`, { dead_lettered: true });
      const mayReplay = may("read", name) && may("write", "amq.default");
      const { messages_dead_lettered: total, counting_dead_letters: counting } = queue;
      return () => [
        heading(name, [mayReplay && "A replay sends a dead letter back to where it last died. ", "The queue’s own page: ", queueLink(name)], mayReplay && replayButtons(target, queue)),
        card(plural(total, "dead letter"),
          mayReplay && [
            button("Select none", () => tick(ticked, false), { disabled: ticked.size === 0 }),
            h("label.check", null, tickBox("Select this page", messages.items.map(({ id }) => id)), "Select this page"),
          ],
          may("read", name) ? messages.view("No dead letters are left here.", (m) => ({
            before: mayReplay && tickBox(`Select ${labelOf(m)}`, [m.id]),
            below: story(m),
            after: mayReplay && rowButton("Replay", labelOf(m), () => act(() => replaySome(target, [m.id]))),
          }), counting ? undefined : total) : empty("To see them you need the right to read this queue."),
          counting ? h("p.muted", null, stillCounting) : otherMessages(queue) > 0 && h("p.muted", null, `Not shown: ${plural(otherMessages(queue), "other message")}, which the broker has not dead-lettered.`)),
      ];
    },
  };
}
