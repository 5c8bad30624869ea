// Tells the dead letters that wait for someone to look at them from those that are only passing
// through a queue. Retries and delays are often built from dead-lettering, and those are no failures.
import { Refusal, get, orRefusal, path } from "./api.js";
import { deadLetterTarget } from "./survey.js";

/** @import {Messages, Queue} from "./types.js" */
/** @typedef {{queue: string, reason: string}} Death */

/**
 * @typedef {object} Holder A queue that holds dead letters.
 * @property {Queue} queue
 * @property {string} [source] Where its first one last died.
 * @property {"consumed" | "retried" | "forwarded"} [passing] Why they need nobody, if so.
 */

const maxPeeks = 20;

/** A queue that keeps its messages for longer is taken for a dead-letter queue that is cleared now and then. */
const longestRetryWait = 3_600_000;

/** @param {Queue} queue @returns {Promise<Death[]>} Those of its first dead letter, newest first. None if the user may not read them. */
async function peekAtDeaths({ vhost, name }) {
  if (name === "." || name === "..") return [];
  /** @type {Messages | Refusal} */
  const head = await orRefusal(get(path`queues/${vhost}/${name}/messages`, { dead_lettered: true, limit: 1, truncate: 0 }));
  return (head instanceof Refusal ? undefined : head.items[0]?.properties.headers?.["x-death"]) ?? [];
}

/** @param {Queue} queue */
const isConsumed = (queue) => !queue.paused && queue.consumers + queue.long_poll_workers > 0;

/** @param {Queue} queue */
function sendsOnSoon(queue) {
  const ttl = Math.min(queue.arguments["x-message-ttl"] ?? Infinity, queue.effective_policy_definition["message-ttl"] ?? Infinity);
  return ttl <= longestRetryWait && deadLetterTarget(queue).exchange !== undefined && !queue.dead_letter_problem;
}

/** @param {Queue} queue @param {Death[]} deaths @returns {Holder["passing"]} */
function whyPassing(queue, deaths) {
  if (isConsumed(queue)) return "consumed";
  // It failed here, died elsewhere since, and is back: this is the live queue of a retry loop, whose consumers are away.
  if (deaths[0]?.queue !== queue.name && deaths.some((death) => death.queue === queue.name && death.reason !== "expired")) return "retried";
  return sendsOnSoon(queue) ? "forwarded" : undefined;
}

/** @param {Queue[]} queues @returns {Promise<Holder[]>} The fullest first. */
export function findDeadLetters(queues) {
  const holders = queues.filter((queue) => queue.messages_dead_lettered > 0).sort((a, b) => b.messages_dead_lettered - a.messages_dead_lettered);
  const peeked = new Set(holders.filter((queue) => !isConsumed(queue)).slice(0, maxPeeks));
  return Promise.all(holders.map(async (queue) => {
    const deaths = peeked.has(queue) ? await peekAtDeaths(queue) : [];
    return { queue, source: deaths[0]?.queue, passing: whyPassing(queue, deaths) };
  }));
}
