// Draws the topology.
import { abbreviate } from "../lib/abbreviate.js";
import { h } from "../lib/dom.js";
import { edgeId } from "../lib/graph.js";
import { layOut } from "../lib/layout.js";

/** @import {Place} from "../lib/layout.js" */
/** @typedef {{id: string, kind: "exchange" | "queue" | "missing", name: string, note: string, link?: string}} MapNode */
/** @typedef {{from: string, to: string, kind: "binding" | "dead" | "alternate", labels: string[]}} MapEdge */

const [nodeWidth, nodeHeight, gap, rowHeight, margin] = [156, 44, 116, 60, 6];
const [nameLength, labelLength] = [20, 18];
/** A map with more columns would be too small to read, so it scrolls. */
const maxShrunkColumns = 5;

/** @param {Place} place */
const left = (place) => margin + place.column * (nodeWidth + gap);

/** @param {Place[]} way @returns {{d: string, x: number, y: number}} The line, and where its label goes. */
function course(way) {
  const [start, next] = way;
  const x = left(start) + nodeWidth;
  if (next.column <= start.column) {
    const [x1, y1, x2, y2] = [x - nodeWidth / 3, start.y + nodeHeight / 2, left(next) + nodeWidth / 3, next.y + nodeHeight / 2];
    const low = Math.max(y1, y2) + rowHeight / 2;
    return { d: `M${x1} ${y1}C${x1} ${low} ${x2} ${low} ${x2} ${y2}`, x: (x1 + x2) / 2, y: (y1 + y2) / 8 + low * 0.75 };
  }
  const hops = way.slice(1).map((to, i) => `H${left(to) - gap}C${left(to) - gap * 0.8} ${way[i].y} ${left(to) - gap} ${to.y} ${left(to) - gap * 0.6} ${to.y}H${left(to)}`);
  // Edges into one node meet before it, so each has its label where they are still apart.
  const shared = next.before.length > 1;
  return { d: `M${x} ${start.y}${hops.join("")}`, x: x + gap * (shared ? 0.45 : 0.53), y: (shared ? start.y * 0.6 + next.y * 0.4 : next.y) - 5 };
}

/** @param {MapEdge} edge @param {MapEdge[]} siblings All that leave the same node. */
function caption({ labels }, siblings) {
  const more = labels.length > 1 ? ` +${labels.length - 1}` : "";
  return abbreviate(labels[0], siblings.map((edge) => edge.labels[0]), labelLength - more.length) + more;
}

/** @param {MapNode} node @param {Place} place @param {boolean} lit @param {string[]} names All on the map. */
function drawNode({ id, kind, name, note, link }, place, lit, names) {
  return h(`a.node.${kind}`, { key: id, href: link, class: lit && "lit", "aria-label": `${kind} ${name}`, transform: `translate(${left(place)} ${place.y - nodeHeight / 2})` },
    h("title", null, name),
    h("rect", { width: nodeWidth, height: nodeHeight, rx: kind === "queue" ? 6 : nodeHeight / 2 }),
    h("text.title", { x: nodeWidth / 2, y: 19 }, abbreviate(name, names, nameLength)),
    h("text.note", { x: nodeWidth / 2, y: 34 }, note));
}

/** @param {MapNode[]} nodes @param {MapEdge[]} edges @param {Set<string> | null} lit The ids on a traced way. */
export function drawMap(nodes, edges, lit) {
  const { places, ways, columns, height } = layOut(nodes.map((node) => node.id), edges, rowHeight, lit ?? new Set());
  const [names, edgesFrom] = [nodes.map((node) => node.name), Map.groupBy(edges, (edge) => edge.from)];
  const size = { width: columns * (nodeWidth + gap) - gap + 2 * margin, height: height + rowHeight / 2 };
  const drawn = edges.map((edge, i) => ({ edge, ...course(ways[i]), class: `${edge.kind} ${lit?.has(edgeId(edge.from, edge.to)) ? "lit" : ""}` }));
  return h("div.scroller", { tabindex: 0, role: "group", "aria-label": "Topology map" }, h("svg.map", {
    ...size, viewBox: `0 0 ${size.width} ${size.height}`, class: `${lit ? "traced" : ""} ${columns <= maxShrunkColumns ? "shrinks" : ""}`,
  },
    h("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" }, h("path", { d: "M0 0 8 4 0 8z" })),
    drawn.map((line) => h("path.edge", { d: line.d, class: line.class, "marker-end": "url(#arrow)" })),
    drawn.map(({ edge, x, y, class: classes }) => h("text.label", { x, y, class: classes },
      h("title", null, edge.labels.slice(0, 20).join("\n")), caption(edge, edgesFrom.get(edge.from) ?? []))),
    nodes.map((node) => drawNode(node, /** @type {Place} */ (places.get(node.id)), lit?.has(node.id) ?? false, names))));
}
