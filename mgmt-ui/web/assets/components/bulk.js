// The dialogs that delete, move, retry and replay a queue's messages. Each shows the count of a dry run first.
import { exchangeName, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { sparingly } from "../lib/survey.js";
import { warning } from "./blocks.js";
import { ask } from "./dialog.js";
import { choiceField, fieldRow, textField } from "./fields.js";
import { filtersInWords, messageFilters } from "./filters.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Action, Skip, State} from "../lib/types.js" */
/** @import {Values} from "./fields.js" */

/**
 * @typedef {object} Scope The messages to act on: those with the ids if there are any, and else all that match.
 * @property {string} vhost
 * @property {string} queue
 * @property {State} state
 * @property {string[]} ids
 * @property {Record<string, string>} filter As the URL has it.
 * @property {boolean} deadLetters It leaves out the queue's other messages.
 * @property {number} total How many messages the broker may have to look at.
 */

/** @type {Record<Action, {verb: string, done: string, fate: string}>} The word for what is done is also the API's name for the count. */
export const actions = {
  delete: { verb: "Delete", done: "deleted", fate: "will be deleted for good" },
  move: { verb: "Move", done: "moved", fate: "will be moved, in their order" },
  retry: { verb: "Retry", done: "retried", fate: "will be ready now, and not after the back-off or the delay" },
  replay: { verb: "Replay", done: "replayed", fate: "will go back, each to the queue where it last died, with its attempts reset" },
};

/** Work on more messages than this becomes a task, which outlasts the request and can be cancelled. */
const mostAtOnce = 1000;

/** @param {Skip[]} [causes] */
export const skipsInWords = (causes = []) => causes.map((skip) => `${count(skip.count)}: ${skip.text}.`);

/** @param {Action} action @param {Scope} scope */
function selectionOf(action, { state, ids, filter, deadLetters }) {
  /** @type {unknown[][]} */
  const terms = Object.entries(filter).map(([name, value]) => [name, name.endsWith("_than") ? Number(value) : value]);
  if (deadLetters) terms.push(["dead_lettered", true]);
  const which = ids.length > 0 ? { ids } : terms.length > 0 ? { filter: Object.fromEntries(terms) } : undefined;
  // A replay takes ready messages only, and all of them by default. Outside the page of dead letters it is for those of another broker.
  return action === "replay" ? { ...which, trust_x_death: !deadLetters } : { state, ...(which ?? { all: true }) };
}

/** @param {Action} action @param {Scope} scope @param {object} options */
const post = (action, scope, options) =>
  send("POST", path`queues/${scope.vhost}/${scope.queue}/` + (action === "replay" ? action : `messages/${action}`), { ...selectionOf(action, scope), ...options });

/** It fails if all stayed. @param {Action} action @param {Scope} scope @param {object} [options] @returns {Promise<string>} What to tell the user. */
export async function carryOut(action, scope, options = {}) {
  const { done } = actions[action];
  const answer = await post(action, scope, options);
  if ("background" in options) return "Started. It goes on in the broker, and “Tasks” shows how far it is.";
  const stayed = skipsInWords(answer.skipped_because).map((text) => ` Skipped ${text}`).join("");
  if (answer[done] === 0 && stayed) throw new Error(`Nothing was ${done}.${stayed}`);
  return `${done[0].toUpperCase()}${done.slice(1)} ${plural(answer[done], "message")}.${stayed}`;
}

/** @param {Values} values */
const destinationFields = (values) => fieldRow(
  choiceField("kind", "To", [["queue", "A queue"], ["exchange", "An exchange"]]),
  values.text("kind") === "exchange"
    ? [textField("exchange", "Exchange", { required: true }), textField("key", "Routing key", { placeholder: "each keeps its own" })]
    : textField("queue", "Queue", { required: true }));

/** @param {Values} values */
const destinationOf = (values) => (values.text("kind") === "exchange"
  ? { exchange: exchangeName(values.name("exchange")), routing_key: values.text("key") || undefined }
  : { queue: values.name("queue") });

/** What a button or a title says after its verb. @param {Scope} scope */
export function extentOf({ ids, filter }) {
  if (ids.length > 0) return `selected (${count(ids.length)})`;
  return Object.keys(filter).length > 0 ? "all matches" : "all";
}

/** @type {Record<State, string>} */
const stateWords = { ready: "ready messages", retrying: "delayed messages", unacked: "unacked messages", held: "held messages", stranded: "stranded dead letters" };

/** @param {Scope} scope */
function scopeInWords({ queue, state, ids, filter, deadLetters }) {
  if (ids.length > 0) return `The ${plural(ids.length, "message")} that you have selected in “${queue}”.`;
  const terms = filtersInWords(messageFilters, filter);
  return `All ${deadLetters ? "dead letters" : stateWords[state]} in “${queue}”${terms && ` that match: ${terms}`}.`;
}

/** @param {Action} action @param {Scope} scope @param {() => void} onDone @param {Child} [note] */
export function askBulk(action, scope, onDone, note) {
  const { verb, done, fate } = actions[action];
  const isSelection = scope.ids.length > 0;
  /** @param {Values} values */
  const optionsOf = (values) => ({ to: action === "move" ? destinationOf(values) : undefined, limit: values.integer("limit") });
  /** A dry run may read the whole queue, so its answer is kept for a while. @type {{options: string, run: () => Promise<any>} | undefined} */
  let dryRun;
  /** @type {number | undefined} */
  let shownCount;

  ask({
    title: `${verb} ${extentOf(scope)}?`,
    verb,
    destructive: action === "delete",
    content: (values) => [
      h("p", null, scopeInWords(scope)),
      action === "move" && destinationFields(values),
      action === "replay" && !scope.deadLetters && warning("This trusts each message’s x-death header to say where it died. A publisher can write any queue’s name there."),
      !isSelection && fieldRow(
        textField("limit", "At most", { placeholder: "all", apiName: "limit" }),
        textField("rate", "Messages a second", { placeholder: "as fast as it can", apiName: "rate" })),
    ],
    async preview(values) {
      if (action === "move" && (values.text("queue") + values.text("exchange")).trim() === "") return h("p.muted", null, "Say where to, and the broker counts what would move.");
      const options = optionsOf(values);
      if (dryRun?.options !== JSON.stringify(options)) {
        dryRun = { options: JSON.stringify(options), run: sparingly(() => post(action, scope, { ...options, dry_run: true })) };
        shownCount = undefined;
      }
      const asked = dryRun;
      const answer = await asked.run();
      if (asked === dryRun) shownCount = answer[done];
      return [h("p", null, h("b", null, plural(answer[done], "message")), ` ${fate}.`, note), skipsInWords(answer.skipped_because).map((text) => warning(`It will skip ${text}`))];
    },
    async submit(values) {
      const [options, rate] = [optionsOf(values), values.integer("rate")];
      if (action === "delete" && !isSelection) {
        // Messages may have come since the count, and nobody has agreed to lose those.
        if (!shownCount) throw new Error(`Nothing was deleted, since the broker has ${shownCount === 0 ? "found none" : "not counted them"}.`);
        options.limit = shownCount;
      }
      const isTask = !isSelection && (rate !== undefined || scope.total > mostAtOnce);
      const outcome = await carryOut(action, scope, isTask ? { ...options, rate, background: true } : options);
      onDone();
      return outcome;
    },
  });
}
