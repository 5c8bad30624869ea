import { card, empty, exchangeLink, heading, rowButton, tabs } from "../components/blocks.js";
import { barChart } from "../components/chart.js";
import { ask, confirmLoss } from "../components/dialog.js";
import { MessageList, labelOf } from "../components/messages.js";
import { searchBox, searchTerm } from "../components/table.js";
import { Refusal, get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, moment, plural, relative } from "../lib/format.js";
import { hrefWith, parameter } from "../lib/route.js";
import { loadRights } from "../lib/session.js";
import { sparingly } from "../lib/survey.js";

/** @import {Message, Messages, Page} from "../lib/types.js" */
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

/** @param {string} vhost @param {Message} message */
function trimmings(vhost, message) {
  const target = path`scheduled/${vhost}/${message.id}`;
  const [label, due] = [labelOf(message), Date.parse(message.due_at ?? "")];
  const askRelease = () => ask({
    title: `Release “${label}” now?`, content: h("p", null, `1 message will be routed now, and not at ${moment(due)}.`), verb: "Release",
    submit: () => send("POST", `${target}/release`).then(() => "Released."),
  });
  const askCancel = () => confirmLoss(`Cancel “${label}”?`, "1 message will be deleted, and never delivered.", "Cancel message", () => send("DELETE", target).then(() => "Cancelled."));
  return {
    below: h("p.story", null, "Due ", h("b", { title: moment(due) }, relative(due)), " at ", exchangeLink(message.exchange), message.routing_key && [", with the key ", h("code", null, message.routing_key)], "."),
    after: [rowButton("Release now", label, askRelease), rowButton("Cancel", label, askCancel)],
  };
}

/** @param {string} vhost @param {string} exchange */
const pageHeading = (vhost, exchange) => heading("Scheduled", exchange
  ? [`Messages that wait for their time at exchange ${exchange}. `, h("a", { href: hrefWith({ exchange: "", after: "" }) }, "Show all")]
  : `Messages that wait for their time, in vhost ${vhost}`);

/** The total counts messages whose keys a topic permission keeps from the user. @param {number} total @param {number} hidden */
function whenEmpty(total, hidden) {
  const which = hidden > 0 ? "waiting message that you may see" : "waiting message";
  if (searchTerm()) return `No ${which} has exactly that id.`;
  if (total + hidden > 0) return "Your permissions let you see none of the messages that wait.";
  return "Nothing is scheduled. Publish with a delay from an exchange’s page, or with the header x-deliver-in.";
}

/** @param {string} vhost @param {string} exchange @param {MessageList} messages */
function listCard(vhost, exchange, messages) {
  /** @type {Partial<Messages>} */
  const { total_count: total = 0, hidden_count: elsewhere = 0 } = messages.page instanceof Refusal ? {} : messages.page;
  const hidden = exchange ? 0 : elsewhere;
  return card("Due next", searchBox("Search by message id"),
    hidden > 0 && h("p.muted", null, `This page leaves out ${plural(hidden, "message")} at exchanges that you may not write to.`),
    // The total is not that of a search, and the pager leaves out one that is too low.
    messages.view(whenEmpty(total, hidden), (message) => trimmings(vhost, message), searchTerm() ? 0 : total));
}

/** @param {string} vhost @returns {Page} */
export function scheduledPage(vhost) {
  const messages = new MessageList();
  /** @type {Map<string, () => Promise<Forecast>>} A forecast reads the messages that it counts. */
  const forecasts = new Map();
  return {
    title: "Scheduled",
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
      const [forecast] = await Promise.all([loadForecast(), messages.load(path`scheduled/${vhost}`, { exchange, search: searchTerm() })]);
      return () => [pageHeading(vhost, exchange), forecastCard(forecast), listCard(vhost, exchange, messages)];
    },
  };
}
