// Says what else changes when an exchange is deleted.
import { h } from "../lib/dom.js";
import { plural, quotedNames } from "../lib/format.js";
import { alternateOf, deadLetterTarget, sparingly, surveyTopology } from "../lib/survey.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Binding, Exchange, Policy, Queue} from "../lib/types.js" */

/**
 * An auto-delete exchange goes with its last binding, and so may take the last binding of another.
 * @param {string} name @param {Exchange[]} exchanges @param {Binding[]} bindings @returns {Set<string>} That exchange, and all that go with it.
 */
function cascade(name, exchanges, bindings) {
  const autoDelete = new Set(exchanges.filter((x) => x.auto_delete).map((x) => x.name));
  const left = new Map([...Map.groupBy(bindings, (b) => b.source)].map(([source, its]) => [source, its.length]));
  const bindingsTo = Map.groupBy(bindings.filter((b) => b.destination_type === "exchange"), (b) => b.destination);
  const gone = new Set([name]);
  for (const destination of gone) {
    for (const { source } of bindingsTo.get(destination) ?? []) {
      left.set(source, (left.get(source) ?? 0) - 1);
      if (left.get(source) === 0 && autoDelete.has(source)) gone.add(source);
    }
  }
  return gone;
}

/** @param {{name: string}[]} objects @param {string} noun @param {string} fate */
const naming = (objects, noun, fate) => objects.length > 0 && `${plural(objects.length, noun)} ${fate}: ${quotedNames(objects.map(({ name }) => name))}.`;

/** @param {Queue} queue */
const strands = (queue) => (queue.arguments["x-dead-letter-strategy"] ?? queue.effective_policy_definition["dead-letter-strategy"]) === "at-least-once";

/** @param {string} name @param {[Exchange[], Queue[], Binding[], Policy[]]} objects @returns {(string | false)[]} */
function consequences(name, [exchanges, queues, bindings, policies]) {
  if (!exchanges.some((x) => x.name === name)) return ["It has been deleted already."];
  const gone = cascade(name, exchanges, bindings);
  /** @param {string | undefined} exchange */
  const goes = (exchange) => exchange !== undefined && gone.has(exchange);
  const cut = bindings.filter((b) => goes(b.source) || (b.destination_type === "exchange" && goes(b.destination)));
  const senders = queues.filter((queue) => goes(deadLetterTarget(queue).exchange));
  const scheduled = exchanges.reduce((sum, x) => sum + (goes(x.name) ? x.messages_scheduled : 0), 0);
  return [
    `${plural(cut.length, "binding")} will be deleted, and no queued message.`,
    naming(exchanges.filter((x) => x.name !== name && goes(x.name)), "auto-delete exchange", "will be left with no binding, and be deleted too"),
    naming(senders.filter((queue) => !strands(queue)), "queue", "will have no dead-letter exchange, and drop what dies"),
    naming(senders.filter(strands), "queue", "will have no dead-letter exchange, and keep what dies as stranded"),
    naming(exchanges.filter((x) => !goes(x.name) && goes(alternateOf(x, policies))), "exchange", "will have no alternate exchange, and drop what no binding matches"),
    scheduled > 0 && `${plural(scheduled, "scheduled message")} will be dropped when due, unless the exchange is declared and bound again by then.`,
  ];
}

/** @param {string} vhost @param {string} name @returns {() => Promise<Child>} For a dialog's preview. */
export const exchangeRemoval = (vhost, name) => sparingly(async () => {
  const told = consequences(name, await surveyTopology(vhost));
  return h("ul", null, told.map((text) => text && h("li", null, text)));
});
