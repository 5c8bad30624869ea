import { h } from "../lib/dom.js";
import { clock, count, rate, short } from "../lib/format.js";
import { card } from "./blocks.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Details, Flow, InStreams, Lengths} from "../lib/types.js" */
/** @typedef {{label: string, now: string, points: [time: number, value: number][]}} Series Oldest point first. */

/** Asks the API for the last ten minutes. */
export const history = { lengths_age: 600, msg_rates_age: 600 };

const shortestSpan = 60_000;

/** The top of an axis: round, and with a whole half. @param {number} highest */
function axisTop(highest) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  return magnitude * ([2, 4, 6, 8].find((step) => step * magnitude >= highest) ?? 10);
}

/**
 * The marks are drawn in a unit square that stretches; the labels are outside it, and do not.
 * @param {string} description @param {number} top @param {string[]} times @param {...Child} marks
 */
function plot(description, top, times, ...marks) {
  return h("div.plot", null,
    h("div.y-axis", { "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", null, short(value)))),
    h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": description }, h("path.grid", { d: "M0 0H1M0 .5H1M0 1H1" }), marks),
    h("div.x-axis", { "aria-hidden": "true" }, times.map((time) => h("span", null, time))));
}

/** @param {string} title @param {Series[]} series */
function lineChart(title, series) {
  const { points } = series[0];
  const end = points.at(-1)?.[0] ?? Date.now();
  const span = Math.max(end - (points[0]?.[0] ?? end), shortestSpan);
  const top = axisTop(Math.max(0, ...series.flatMap((s) => s.points.map(([, value]) => value))));
  /** @param {number} time */
  const x = (time) => 1 - (end - time) / span;
  const step = points.length > 1 ? x(points[1][0]) - x(points[0][0]) : 0;
  const lines = series.map((s, i) => h(`polyline.series-${i}`, { points: s.points.map(([time, value]) => `${x(time).toFixed(4)},${(1 - value / top).toFixed(4)}`).join(" ") }));
  const probes = points.map(([time], i) => h("rect.probe", { key: time, x: x(time) - step / 2, width: step, height: 1 },
    h("title", null, [clock(time), ...series.map((s) => `${s.label}: ${count(s.points[i]?.[1] ?? 0)}`)].join("\n"))));
  return card(title, null,
    plot(`${title}, over the last minutes`, top, [end - span, end - span / 2, end].map(clock), lines.reverse(), probes),
    h("ul.legend", null, series.map((s, i) => h(`li.series-${i}`, null, `${s.label} `, h("b", null, s.now)))));
}

/** @param {string} label @param {Details} details @returns {Series} */
function rateSeries(label, { rate: now, samples = [] }) {
  /** @type {Series["points"]} */
  const points = samples.slice(1).map((older, i) => {
    const { sample, timestamp } = samples[i];
    return [timestamp, Math.max(0, Math.round(((sample - older.sample) / (timestamp - older.timestamp || 1)) * 10_000) / 10)];
  });
  return { label, now: rate(now), points: points.reverse() };
}

/** @param {string} label @param {number} now @param {Details} details @returns {Series} */
const lengthSeries = (label, now, { samples = [] }) => ({ label, now: count(now), points: samples.toReversed().map((s) => [s.timestamp, s.sample]) });

/** A stream keeps what has been read, so its messages are no backlog. @param {Lengths & Partial<InStreams> & {type?: string}} lengths */
function depthChart(lengths) {
  if (lengths.type === "stream") return lineChart("History", [lengthSeries("Kept", lengths.messages, lengths.messages_details)]);
  const { messages_in_streams: kept = 0, messages_in_streams_details: past } = lengths;
  /** @param {string} label @param {number} now @param {Details} details */
  const outsideStreams = (label, now, details) => lengthSeries(label, now - kept, {
    ...details, samples: details.samples?.map((s, i) => ({ ...s, sample: s.sample - (past?.samples?.[i].sample ?? 0) })),
  });
  return lineChart("Depth", [
    outsideStreams("Ready", lengths.messages_ready, lengths.messages_ready_details),
    lengthSeries("Unacked", lengths.messages_unacknowledged, lengths.messages_unacknowledged_details),
    outsideStreams("All, with retries", lengths.messages, lengths.messages_details),
  ]);
}

/** @param {Flow} flow @param {Parameters<typeof depthChart>[0]} lengths */
export const trafficCharts = (flow, lengths) => h("div.pair", null,
  lineChart("Messages per second", [
    rateSeries("Published", flow.publish_details), rateSeries("Delivered", flow.deliver_get_details),
    rateSeries("Acked", flow.ack_details), rateSeries("Dead-lettered", flow.dead_letter_details),
  ]),
  depthChart(lengths));

/** @param {string} description @param {{value: number, note: string}[]} bars @param {string[]} times */
export function barChart(description, bars, times) {
  const top = axisTop(Math.max(0, ...bars.map((bar) => bar.value)));
  const width = 1 / bars.length;
  return plot(description, top, times, bars.map(({ value, note }, i) => {
    // One message beside a million must still show.
    const height = value && Math.max(value / top, 0.015);
    return [
      h("rect.bar", { x: (i + 0.1) * width, width: 0.8 * width, y: 1 - height, height }),
      h("rect.probe", { x: i * width, width, height: 1 }, h("title", null, note)),
    ];
  }));
}
