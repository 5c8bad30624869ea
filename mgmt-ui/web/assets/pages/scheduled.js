import { button, card, empty, heading, tabs } from "../components/blocks.js";
import { barChart } from "../components/chart.js";
import { confirmLoss } from "../components/dialog.js";
import { FilterForm, filtersInUse, filtersInWords, firstPage, trimmed } from "../components/filters.js";
import { MessageList } from "../components/messages.js";
import { scheduledTrimmings } from "../components/scheduled-message.js";
import { searchBox, searchTerm } from "../components/table.js";
import { Refusal, get, path, queryString, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, moment, plural } from "../lib/format.js";
import { hrefWith, parameter } from "../lib/route.js";
import { loadRights } from "../lib/session.js";
import { sparingly } from "../lib/survey.js";

/** @import {Filter} from "../components/filters.js" */
/** @import {Messages, Page} from "../lib/types.js" */
/** @typedef {{start: string, period: number, counts: number[], later: number}} Forecast */

const spans = [
  { name: "minute", period: 1, periods: 60 }, { name: "hour", period: 60, periods: 60 },
  { name: "day", period: 1800, periods: 48 }, { name: "month", period: 86_400, periods: 30 },
];

const chosenSpan = () => spans.find(({ name }) => name === parameter("span")) ?? spans[1];

/** @param {Forecast} forecast */
function forecastCard({ start, period, counts, later }) {
  const total = counts.reduce((sum, n) => sum + n, 0);
  const length = counts.length * period * 1000;
  const summary = `${plural(total, "message")} due in the next ${duration(length)}, and ${count(later)} later.`;
  const bars = counts.map((value, i) => ({ value, note: `${plural(value, "message")} from ${moment(Date.parse(start) + i * period * 1000)}` }));
  return card("What is due when", tabs("Span", spans.map((span) => [span.name, hrefWith({ span: span.name }), span === chosenSpan()])),
    barChart(summary, bars, ["now", `in ${duration(length / 2)}`, `in ${duration(length)}`]), h("p.muted", null, summary));
}

/** @type {Filter[]} */
const filters = [
  { name: "name", label: "Name", read: trimmed },
  { name: "routing_key", label: "Routing key" },
  { name: "recurring", label: "Kind", choices: [["", "All"], ["true", "Recurring"], ["false", "Once"]] },
];

/** The API has no dry run for a cancellation, so the matches are counted by listing them, in this many requests at most. */
const maxCountRequests = 50;

/** @param {string} target @param {Record<string, string>} query */
async function previewCancelAll(target, query) {
  let [found, series, after] = [0, 0, ""];
  for (let i = 0; i < maxCountRequests && (i === 0 || after); i++) {
    /** @type {Messages} */
    const { items, next } = await get(target, { ...query, after, limit: 1000, truncate: 0 });
    [found, series, after] = [found + items.length, series + items.filter((item) => item.recurrence).length, next ?? ""];
  }
  return [
    h("p", null, "All that wait", query.exchange && ` at ${query.exchange}`, ` and match: ${filtersInWords(filters, query)}.`),
    h("p", null, after && "At least ", h("b", null, plural(found, "message")), " will be deleted, and never delivered.", series > 0 && ` That ends ${plural(series, "recurring message")}.`),
  ];
}

/** @param {string} vhost @param {Record<string, string>} query */
const askCancelAll = (vhost, query) => confirmLoss("Cancel all matches?", sparingly(() => previewCancelAll(path`scheduled/${vhost}`, query)), "Cancel messages", async () => {
  const { cancelled } = await send("DELETE", path`scheduled/${vhost}` + queryString(query));
  return `Cancelled ${plural(cancelled, "message")}.`;
});

/** @param {string} vhost @param {string} exchange */
const pageHeading = (vhost, exchange) => heading("Scheduled", exchange
  ? [`Messages that wait for their time at exchange ${exchange}. `, h("a", { href: hrefWith({ exchange: "", routing_key: "", ...firstPage }) }, "Show all")]
  : `Messages that wait for their time, in vhost ${vhost}`);

/** The total counts messages whose keys a topic permission keeps from the user. @param {number} total @param {number} hidden @param {boolean} isFiltered */
function whenEmpty(total, hidden, isFiltered) {
  const which = hidden > 0 ? "waiting message that you may see" : "waiting message";
  if (isFiltered) return `No ${which} matches. A name or a key must be given in full.`;
  if (searchTerm()) return `No ${which} has exactly that id.`;
  if (total + hidden > 0) return "Your permissions let you see none of the messages that wait.";
  return "Nothing is scheduled. Publish with a delay or a recurrence from the page of an exchange or a queue, or with the header x-deliver-in.";
}

/** @param {string} vhost @param {Record<string, string>} query What the list was asked for with. @param {MessageList} messages @param {FilterForm} form */
function listCard(vhost, { search, ...query }, messages, form) {
  /** @type {Partial<Messages>} */
  const { total_count: total = 0, hidden_count: elsewhere = 0 } = messages.page instanceof Refusal ? {} : messages.page;
  const hidden = query.exchange ? 0 : elsewhere;
  const isFiltered = filters.some(({ name }) => name in query);
  // A cancellation cannot search by id, so with a search it would take more than the list shows.
  const offersCancel = isFiltered && !search && messages.items.length > 0;
  return card("Due next", [offersCancel && button("Cancel all matches", () => askCancelAll(vhost, query), { class: "danger" }), searchBox("Search by message id")],
    form.view(),
    hidden > 0 && h("p.muted", null, `This page leaves out ${plural(hidden, "message")} at exchanges that you may not write to.`),
    // The total is not that of a search, and the pager leaves out one that is too low.
    messages.view(whenEmpty(total, hidden, isFiltered), (message) => scheduledTrimmings(vhost, message), search || isFiltered ? 0 : total));
}

/** @param {string} vhost @returns {Page} */
export function scheduledPage(vhost) {
  const messages = new MessageList();
  const form = new FilterForm(filters, messages.reload);
  /** @type {Map<string, () => Promise<Forecast>>} A forecast reads the messages that it counts. */
  const forecasts = new Map();
  return {
    title: "Scheduled",
    leave: () => messages.stop(),
    async load() {
      const { period, periods } = chosenSpan();
      const exchange = parameter("exchange");
      const may = await loadRights(vhost, [exchange]);
      if (!may("write", exchange || undefined)) {
        return () => [pageHeading(vhost, exchange), empty("You may not see them: that takes the permission to write to the exchange where they wait.")];
      }
      const key = `${period} ${exchange}`;
      const loadForecast = forecasts.get(key) ?? sparingly(() => get(path`scheduled/${vhost}/forecast`, { period, periods, exchange }));
      forecasts.set(key, loadForecast);
      const query = { exchange, search: searchTerm(), ...filtersInUse(filters) };
      const [forecast] = await Promise.all([loadForecast(), messages.load(path`scheduled/${vhost}`, query)]);
      return () => [pageHeading(vhost, exchange), forecastCard(forecast), listCard(vhost, query, messages, form)];
    },
  };
}
