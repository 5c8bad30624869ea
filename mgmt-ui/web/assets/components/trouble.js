// Finds what is wrong with the queues and streams, in every vhost that the user can see.
import { get, path } from "../lib/api.js";
import { findDeadLetters } from "../lib/dead-letters.js";
import { h } from "../lib/dom.js";
import { count, plural, roughly } from "../lib/format.js";
import { href } from "../lib/route.js";
import { surveyQueues } from "../lib/survey.js";
import { queueLink } from "./blocks.js";
import { idsFull, keysFull, limitStates } from "./jobs.js";

/** @import {Holder} from "../lib/dead-letters.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {Details, Group, Queue} from "../lib/types.js" */
/** @typedef {{tone: "warn" | "bad", kind: string, text: Child}} Finding */

const perKind = 5;
const growthSeconds = 60;
const leastGrowth = 10;
const leastLag = 1000;
const maxBlocked = 500;
/** How long consumers may settle nothing: while other messages wait for them, and while none does. */
const [patienceWithBacklog, patience] = [10_000, 60_000];

/** @template T @param {Finding["tone"]} tone @param {string} kind @param {T[]} cases @param {(one: T) => Child} tell @returns {Finding[]} */
export const findings = (tone, kind, cases, tell) =>
  [...cases.slice(0, perKind).map(tell), ...(cases.length > perKind ? [`And ${count(cases.length - perKind)} more.`] : [])].map((text) => ({ tone, kind, text }));

/** @param {Details} details @returns {{by: number, over: string}} */
export function rise({ samples = [] }) {
  const [newest, oldest] = [samples[0], samples.at(-1)];
  return oldest ? { by: newest.sample - oldest.sample, over: roughly(newest.timestamp - oldest.timestamp) } : { by: 0, over: "" };
}

/** @param {Queue} queue */
const inVHost = ({ vhost }) => vhost !== "/" && ` in ${vhost}`;

/** @param {Queue} queue */
const link = (queue) => [queueLink(queue.name, queue.vhost), inVHost(queue)];

/** Leaves out a queue that has been deleted meanwhile. @template T @param {Iterable<Queue>} queues @param {(queue: Queue) => Promise<T>} ask */
async function askEach(queues, ask) {
  const answers = await Promise.allSettled([...queues].map(ask));
  return answers.flatMap((answer) => (answer.status === "fulfilled" ? [answer.value] : []));
}

/** Only the deepest and the fastest-growing are asked for their history. @param {Queue[]} queues The deepest first. */
async function growing(queues) {
  const fastest = queues.toSorted((a, b) => b.messages_ready_details.rate - a.messages_ready_details.rate);
  const suspects = new Set([...queues.slice(0, perKind), ...fastest.slice(0, perKind)].filter((queue) => queue.messages_ready >= leastGrowth));
  const rises = await askEach(suspects, async (queue) => {
    const past = await get(path`queues/${queue.vhost}/${queue.name}`, { lengths_age: growthSeconds, columns: "messages_ready_details" });
    return { queue, ...rise(past.messages_ready_details) };
  });
  return findings("warn", "Growing", rises.filter(({ by }) => by >= leastGrowth), ({ queue, by, over }) => [
    link(queue), ` grew by ${count(by)} in ${over}, to ${count(queue.messages_ready)}.`, queue.at_limit && ` It is ${limitStates[queue.at_limit]}, so more consumers would not help.`,
  ]);
}

/** A client that polls is not counted as a consumer, and between two of its calls only the rates show that it is there. @param {Queue} queue */
const isUnattended = ({ consumers, long_poll_workers: workers, messages_unacknowledged: unacked, message_stats: stats }) =>
  consumers + workers + unacked + stats.ack_details.rate + stats.get_no_ack_details.rate === 0;

/** The backlog of a queue that is paused, or at a limit, does not wait for want of consumers. @param {Queue} queue */
const isStuck = (queue) => queue.consumers_stalled_ms >= (queue.messages_ready > 0 && !queue.paused && !queue.at_limit ? patienceWithBacklog : patience);

/** @param {Queue} queue */
const tellStuck = (queue) => [
  link(queue), ` has had nothing ${queue.messages_unacknowledged ? "acked" : "taken by its consumers"} for ${roughly(queue.consumers_stalled_ms)}: `,
  `${count(queue.messages_unacknowledged)} unacked, and ${count(queue.messages_ready)} waiting.`,
];

/** @param {Queue[]} streams @param {(totals: NonNullable<Queue["group_totals"]>) => number} badness 0 for a stream that is well. */
const worstStreams = (streams, badness) => streams.map((stream) => ({ stream, rank: stream.group_totals ? badness(stream.group_totals) : 0 }))
  .filter(({ rank }) => rank > 0).sort((a, b) => b.rank - a.rank).map(({ stream }) => stream);

/** Only the streams that will be named are asked for their groups. @param {Queue[]} streams */
async function groupTrouble(streams) {
  const missing = worstStreams(streams, (totals) => totals.missed);
  const lagging = worstStreams(streams, (totals) => (totals.max_lag >= leastLag || totals.unattended > 0 ? totals.max_lag : 0));
  /** @type {Map<Queue, Group[]>} */
  const groups = new Map(await askEach(new Set([...missing.slice(0, perKind), ...lagging.slice(0, perKind)]), async (stream) =>
    /** @type {const} */ ([stream, await get(path`streams/${stream.vhost}/${stream.name}/groups`, { columns: "name,lag,missed,members.channel" })])));
  /** Names the worst group, and counts the others. @param {(group: Group) => number} badness @param {(group: Group) => string} tell */
  const tellGroups = (badness, tell) => (/** @type {Queue} */ stream) => {
    const [worst, ...others] = (groups.get(stream) ?? []).filter(badness).sort((a, b) => badness(b) - badness(a));
    return worst ? ["The group ", h("b.name", null, worst.name), " of ", link(stream), tell(worst), others.length > 0 && ` See also ${plural(others.length, "other group")} there.`] : link(stream);
  };
  return [
    ...findings("bad", "Missed", missing, tellGroups((group) => group.missed, (group) => ` has missed ${plural(group.missed, "message")}, which retention removed first.`)),
    ...findings("warn", "Lagging", lagging, tellGroups((group) => (group.lag >= leastLag || group.members.length === 0 ? group.lag : 0),
      (group) => ` is ${plural(group.lag, "message")} behind${group.members.length ? "" : ", and has no member"}.`)),
  ];
}

/** @param {Queue[]} all @param {Holder[]} holders */
const deadLetterTrouble = (all, holders) => [
  ...findings("bad", "Dead letters", holders.filter(({ passing }) => !passing), ({ queue }) => [
    h("a.name", { href: href("dead-letters", queue.name, { vhost: queue.vhost }) }, queue.name), inVHost(queue), ` holds ${plural(queue.messages_dead_lettered, "message")} that a queue gave up on.`,
  ]),
  ...findings("warn", "Counting", all.filter((queue) => queue.counting_dead_letters), (queue) => [link(queue), " may hold dead letters that have not been counted yet."]),
  ...findings("bad", "Stranded", all.filter((queue) => queue.messages_stranded > 0), (queue) => [link(queue), ` keeps ${plural(queue.messages_stranded, "dead letter")} that no queue takes.`]),
  ...findings("warn", "Dead end", all.filter((queue) => queue.dead_letter_problem), (queue) => [link(queue), ` has nowhere to send its dead letters. ${queue.dead_letter_problem}`]),
];

async function blockedPublishers() {
  const { items } = await get("connections", { sort: "state", page: 1, page_size: maxBlocked, columns: "state" });
  const blocked = items.filter((/** @type {{state: string}} */ c) => c.state === "blocked").length;
  return findings("bad", "Blocked", blocked ? [blocked] : [], (n) =>
    [n === maxBlocked && "At least ", h("a", { href: href("connections", "", { sort: "state" }) }, plural(n, "publisher")), " cannot publish until the broker has room."]);
}

/** @returns {Promise<Finding[]>} */
export async function surveyTrouble() {
  const [all, blocked] = await Promise.all([surveyQueues(), blockedPublishers()]);
  const queues = all.filter((queue) => queue.type !== "stream").sort((a, b) => b.messages_ready - a.messages_ready);
  const holders = await findDeadLetters(queues);
  // A queue that has only dead letters needs no consumer, unless they have come back to it for another try.
  const needNoConsumer = new Set(holders.filter(({ queue, passing }) => (!passing || passing === "forwarded") && queue.messages_dead_lettered === queue.messages_ready).map(({ queue }) => queue));
  const backlogs = queues.filter((queue) => queue.messages_ready > 0 && !needNoConsumer.has(queue));
  const [ofGroups, ofGrowth] = await Promise.all([groupTrouble(all), growing(backlogs)]);
  return [
    ...blocked,
    ...findings("bad", "Ids full", all.filter((queue) => queue.ids_full), (queue) => [link(queue), ` ${idsFull}`]),
    ...findings("bad", "Keys full", queues.filter((queue) => queue.keys_full), (queue) => [link(queue), ` ${keysFull}`]),
    ...findings("bad", "Stuck", queues.filter(isStuck), tellStuck),
    ...deadLetterTrouble(queues, holders),
    ...ofGroups,
    ...findings("warn", "Held", queues.filter((queue) => queue.messages_held > 0), (queue) => [link(queue), ` is full, and holds back ${plural(queue.messages_held, "message")} until it has room.`]),
    ...ofGrowth,
    ...findings("warn", "No consumer", backlogs.filter(isUnattended), (queue) => [link(queue), ` holds ${plural(queue.messages_ready, "message")}, and nobody consumes it.`]),
    ...findings("warn", "Paused", all.filter((queue) => queue.paused), (queue) => [link(queue), " delivers nothing until it is resumed."]),
  ];
}
