// Turns a vhost's objects into the nodes and edges of its map.
import { exchangeName } from "./api.js";
import { count, matchText } from "./format.js";
import { href } from "./route.js";
import { alternateOf, deadLetterTarget } from "./survey.js";

/** @import {MapEdge, MapNode} from "../components/map.js" */
/** @import {Binding, Exchange, Explanation, Policy, Queue, Route, Step} from "./types.js" */

/** @param {string} kind @param {string} name */
const nodeId = (kind, name) => `${kind} ${name}`;

/** @param {string} from @param {string} to */
export const edgeId = (from, to) => JSON.stringify([from, to]);

/** @param {Pick<Route, "routing_key" | "arguments">} binding */
const bindingLabel = (binding) => matchText(binding.routing_key, Object.fromEntries(Object.entries(binding.arguments).filter(([name]) => name !== "x-match")));

/** @param {Step} step */
const stepLabel = (step) => (step.kind !== "binding" ? "if unmatched" : step.exchange === "" ? "by name" : bindingLabel(step));

/** @param {Step[]} steps @returns {Map<string, MapEdge>} The edges that a message took, labelled with only the bindings that matched. */
function takenEdges(steps) {
  const edges = new Map();
  for (const step of steps.filter(({ kind }) => kind !== "no_match")) {
    const [from, to] = [nodeId("exchange", step.exchange), nodeId(step.destination_type, step.destination)];
    addEdge(edges, { from, to, kind: step.kind === "binding" ? "binding" : "alternate" }, stepLabel(step));
  }
  return edges;
}

/** Two nodes have one edge, whatever number of labels. @param {Map<string, MapEdge>} edges @param {Omit<MapEdge, "labels">} ends @param {string} label */
function addEdge(edges, ends, label) {
  const id = edgeId(ends.from, ends.to);
  const edge = edges.get(id) ?? { ...ends, labels: [] };
  edge.labels.push(label);
  edges.set(id, edge);
}

/** @param {Queue} queue */
function noteOn({ type, messages_ready: ready, consumers, long_poll_workers: workers }) {
  const takers = consumers || workers;
  return `${count(ready)} ${type === "stream" ? "kept" : "ready"} · ${takers ? `${count(takers)} consuming` : "no consumer"}`;
}

export class Graph {
  /** @type {Map<string, MapNode>} */
  nodes = new Map();
  /** @type {Map<string, MapEdge>} */
  edges = new Map();

  /** @param {[Exchange[], Queue[], Binding[], Policy[]]} objects */
  constructor([exchanges, queues, bindings, policies]) {
    for (const { name, type } of exchanges) this.#add({ kind: "exchange", name, note: type, link: href("exchanges", exchangeName(name)) });
    for (const queue of queues) this.#add({ kind: "queue", name: queue.name, note: noteOn(queue), link: href("queues", queue.name) });
    for (const b of bindings) this.#join(nodeId("exchange", b.source), b.destination_type, b.destination, "binding", bindingLabel(b));
    for (const x of exchanges) {
      const alternate = alternateOf(x, policies);
      if (alternate) this.#join(nodeId("exchange", x.name), "exchange", alternate, "alternate", "if unmatched");
    }
    for (const queue of queues) {
      const { exchange, key } = deadLetterTarget(queue);
      const from = nodeId("queue", queue.name);
      if (exchange === "" && key !== undefined) this.#join(from, "queue", key, "dead", "");
      else if (exchange !== undefined) this.#join(from, "exchange", exchange, "dead", key === undefined ? "" : `as ${key}`);
    }
  }

  /** @param {Omit<MapNode, "id">} node @param {string} [kind] */
  #add(node, kind = node.kind) {
    const id = nodeId(kind, node.name);
    this.nodes.set(id, { ...node, id, name: node.name || "(default)" });
  }

  /** @param {string} from @param {string} toKind @param {string} toName @param {MapEdge["kind"]} kind @param {string} label */
  #join(from, toKind, toName, kind, label) {
    const to = nodeId(toKind, toName);
    if (!this.nodes.has(to)) this.#add({ kind: "missing", name: toName, note: `no such ${toKind}` }, toKind);
    addEdge(this.edges, { from, to, kind }, label);
  }

  /**
   * Picks what to draw: a traced way first, then the names that contain a text, with their neighbours.
   * @param {string} text @param {Explanation | null} explanation @param {number} limit
   * @returns {{nodes: MapNode[], edges: MapEdge[], lit: Set<string> | null, omitted: number}}
   */
  select(text, explanation, limit) {
    const steps = explanation?.steps ?? [];
    const taken = takenEdges(steps);
    const edges = [...new Map([...this.edges, ...taken]).values()];
    const lit = new Set([...steps.map((step) => nodeId("exchange", step.exchange)), ...Array.from(taken.values(), ({ to }) => to), ...taken.keys()]);
    const named = new Set([...this.nodes.values()].filter(({ name }) => name.toLowerCase().includes(text.toLowerCase())).map(({ id }) => id));
    const linked = edges.filter(({ from, to }) => named.has(from) || named.has(to)).flatMap(({ from, to }) => [from, to]);
    const loose = [...named].filter((id) => text || !/^exchange (amq\.|$)/.test(id));
    const wanted = [...new Set([...lit, ...linked, ...loose])].filter((id) => this.nodes.has(id));
    const kept = new Set(wanted.slice(0, limit));
    return {
      nodes: [...this.nodes.values()].filter(({ id }) => kept.has(id)),
      edges: edges.filter(({ from, to }) => kept.has(from) && kept.has(to)),
      lit: explanation && lit,
      omitted: wanted.length - kept.size,
    };
  }
}
