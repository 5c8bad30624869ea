// What the broker says that a change of policy would do.
import { h } from "../lib/dom.js";
import { inWords, plural, quotedNames } from "../lib/format.js";
import { problem, warning } from "./blocks.js";
import { hasLabel, settingLabel } from "./settings.js";

/** @typedef {{messages_dropped: number, messages_dead_lettered: number}} Losses */
/** @typedef {Losses & {name: string, kind: string, policy_before: string | null, policy_after: string | null, settings_lost: string[], settings_ignored: string[]}} Effect */
/** @typedef {Losses & {queues: number, exchanges: number, estimated: boolean, queues_expiring: number, consumers_unbound: number, displaced: string[], items: Effect[]}} Outcome */

const maxListed = 10;

/** @param {Losses} losses */
const describeLosses = ({ messages_dropped: dropped, messages_dead_lettered: buried }) =>
  inWords([dropped > 0 && `${plural(dropped, "message")} dropped`, buried > 0 && `${plural(buried, "message")} dead-lettered`].filter((part) => part !== false));

/** @param {string} policy @param {Effect} effect */
function describeTakeover(policy, { policy_before: before, policy_after: after }) {
  if (after === policy) return before !== null && before !== policy && `leaves “${before}”`;
  if (after === null) return "is left with no policy";
  return before === after ? `stays under “${after}”, which comes first` : `comes under “${after}”`;
}

/** @param {string} policy @param {Effect} effect */
function effectItem(policy, effect) {
  const [lost, ignored] = [effect.settings_lost.map(settingLabel), effect.settings_ignored.filter(hasLabel).map(settingLabel)];
  const notes = [
    describeLosses(effect), describeTakeover(policy, effect), lost.length > 0 && `loses ${inWords(lost)}`, ignored.length > 0 && `ignores ${inWords(ignored)}`,
  ].filter(Boolean);
  return h("li", { key: `${effect.kind} ${effect.name}` }, effect.kind === "exchange" && "exchange ", h("b.name", null, effect.name), notes.length > 0 && `: ${notes.join("; ")}`);
}

/** @param {string} policy The name of the one that is set or deleted. @param {Outcome} outcome @param {string} whenNothing */
export function outcomeView(policy, outcome, whenNothing) {
  const { queues, exchanges, estimated, queues_expiring: expiring, consumers_unbound: unbound, displaced, items } = outcome;
  if (items.length === 0) return h("p", null, whenNothing);
  const losses = describeLosses(outcome);
  const concerned = [queues > 0 && plural(queues, "queue"), exchanges > 0 && plural(exchanges, "exchange")].filter((part) => part !== false);
  return [
    losses && problem(`At once: ${estimated ? "about " : ""}${losses}.`),
    expiring > 0 && warning(`${plural(expiring, "queue")} that nobody consumes will be deleted, messages and all, if unused for that long.`),
    unbound > 0 && warning(`The limit on concurrency cannot bind ${plural(unbound, "consumer")} without acks. Such a consumer is refused when it next subscribes.`),
    displaced.length > 0 && warning(`It displaces ${quotedNames(displaced)}. Policies are not merged: only one applies.`),
    h("p", null, `This concerns ${inWords(concerned)}:`),
    h("ul", null, items.slice(0, maxListed).map((effect) => effectItem(policy, effect)),
      queues + exchanges > maxListed && h("li.muted", null, `and ${plural(queues + exchanges - maxListed, "other")}`)),
  ];
}
