// Questions about all queues at once. They cost by the size of the broker, so an
// answer is kept for many times as long as it took.
import { get, path } from "./api.js";
import { changes } from "./live.js";

/** @import {Binding, Exchange, Policy, Queue} from "./types.js" */

const keepFactor = 20;
/** An answer may have been slow only because the broker hung. */
const longestKeep = 30_000;

/** @template T @param {() => Promise<T>} ask @returns {() => Promise<T>} */
export function sparingly(ask) {
  /** @type {{answer: T, until: number, changes: number} | undefined} */
  let kept;
  return async () => {
    const [start, changesAtStart] = [performance.now(), changes];
    if (kept?.changes !== changes || start > kept.until) {
      const answer = await ask();
      kept = { answer, until: start + Math.min((performance.now() - start) * keepFactor, longestKeep), changes: changesAtStart };
    }
    return kept.answer;
  };
}

const queueColumns = [
  "name,vhost,type,paused,arguments,effective_policy_definition,group_totals",
  "consumers,long_poll_workers,consumers_stalled_ms,message_stats.ack_details.rate,message_stats.get_no_ack_details.rate",
  "messages_ready,messages_ready_details.rate,messages_unacknowledged,messages_held,messages_stranded",
  "messages_dead_lettered,counting_dead_letters,dead_letter_problem,sqs.dead_letter_queue",
  "at_limit,keys_full,ids_full",
].join();

/** @param {string} [vhost] All by default. @returns {Promise<Queue[]>} */
export const surveyQueues = (vhost) => get(vhost ? path`queues/${vhost}` : "queues", { columns: queueColumns });

/** @param {string} vhost @returns {Promise<Exchange[]>} */
const surveyExchanges = (vhost) => get(path`exchanges/${vhost}`, { columns: "name,type,auto_delete,arguments,policy,messages_scheduled" });

/** Leaves out the default exchange's. @param {string} vhost @returns {Promise<Binding[]>} */
const surveyBindings = (vhost) => get(path`bindings/${vhost}`, {
  name: ".", use_regex: true, columns: "source,destination,destination_type,routing_key,arguments",
});

/** @param {string} vhost @returns {Promise<[Exchange[], Queue[], Binding[], Policy[]]>} */
export const surveyTopology = (vhost) => Promise.all([surveyExchanges(vhost), surveyQueues(vhost), surveyBindings(vhost), get(path`policies/${vhost}`)]);

/** @param {Exchange} exchange @param {Policy[]} policies @returns {string | undefined} */
export const alternateOf = ({ arguments: given, policy }, policies) =>
  given["alternate-exchange"] ?? policies.find(({ name }) => name === policy)?.definition["alternate-exchange"];

/** @param {Queue} queue @returns {{exchange?: string, key?: string}} */
export function deadLetterTarget({ arguments: given, effective_policy_definition: policy, sqs }) {
  if (sqs?.dead_letter_queue) return { exchange: "", key: sqs.dead_letter_queue };
  return {
    exchange: given["x-dead-letter-exchange"] ?? policy["dead-letter-exchange"],
    key: given["x-dead-letter-routing-key"] ?? policy["dead-letter-routing-key"],
  };
}
