// Lays out a directed graph in columns, so that messages flow from left to right.

/** @typedef {{from: string, to: string}} Edge */
/** @typedef {{column: number, y: number, height: number, traced: boolean, before: Place[]}} Place */

/**
 * Gives each node a column after all that lead to it. An edge that closes a cycle has no say.
 * @param {string[]} nodes @param {Edge[]} edges @returns {Map<string, number>}
 */
function assignColumns(nodes, edges) {
  const edgesFrom = Map.groupBy(edges, (edge) => edge.from);
  const targets = new Set(edges.map((edge) => edge.to));
  const seen = new Set();
  /** @type {string[]} */
  const order = [];
  /** @param {string} node */
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    edgesFrom.get(node)?.forEach((edge) => visit(edge.to));
    order.unshift(node);
  };
  [...nodes.filter((node) => !targets.has(node)), ...nodes].forEach(visit);
  const columns = new Map();
  const reached = new Map();
  for (const node of order) {
    const column = reached.get(node) ?? 0;
    columns.set(node, column);
    for (const { to } of edgesFrom.get(node) ?? []) reached.set(to, Math.max(reached.get(to) ?? 0, column + 1));
  }
  return columns;
}

/** Groups places by the height that those before them draw them to, from the top. @param {Place[]} places @param {(place: Place) => Place[]} before */
function groupByPull(places, before) {
  /** @param {Place[]} pullers */
  const mean = (pullers) => pullers.reduce((sum, p) => sum + p.y, 0) / (pullers.length || 1);
  return [...Map.groupBy(places, (place) => mean(before(place)))].sort(([a], [b]) => a - b);
}

/**
 * Puts each place as near to those that lead to it as the ones above it allow.
 * A traced way comes first and heeds only itself, so that it is in view on a tall map.
 * @param {Place[]} column
 */
function stack(column) {
  /** @param {Place} place */
  const isTraced = (place) => place.traced;
  const groups = [
    ...groupByPull(column.filter(isTraced), (place) => place.before.filter(isTraced)),
    ...groupByPull(column.filter((place) => !place.traced), (place) => place.before),
  ];
  let top = 0;
  for (const [centre, group] of groups) {
    top = Math.max(top, centre - group.reduce((sum, p) => sum + p.height, 0) / 2);
    for (const place of group) {
      place.y = top + place.height / 2;
      top += place.height;
    }
  }
}

/**
 * @param {string[]} nodes @param {Edge[]} edges @param {number} rowHeight @param {Set<string>} traced The nodes to put at the top.
 * @returns {{places: Map<string, Place>, ways: Place[][], columns: number, height: number}} Each edge's way has a place in every column that it crosses.
 */
export function layOut(nodes, edges, rowHeight, traced) {
  const columnOf = assignColumns(nodes, edges);
  /** @type {Place[][]} */
  const columns = [];
  /** @param {number} column @param {number} height @param {boolean} isTraced @returns {Place} */
  const add = (column, height, isTraced) => {
    const place = { column, height, y: 0, traced: isTraced, before: [] };
    (columns[column] ??= []).push(place);
    return place;
  };
  const linked = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const linkedFirst = nodes.toSorted((a, b) => Number(linked.has(b)) - Number(linked.has(a)));
  const places = new Map(linkedFirst.map((node) => [node, add(columnOf.get(node) ?? 0, rowHeight, traced.has(node))]));
  const ways = edges.map(({ from, to }) => {
    const [start, end] = /** @type {Place[]} */ ([places.get(from), places.get(to)]);
    const crossed = Array.from({ length: end.column - start.column - 1 }, (_, i) => add(start.column + 1 + i, rowHeight / 3, start.traced && end.traced));
    const way = [start, ...crossed, end];
    if (end.column > start.column) way.slice(1).forEach((place, i) => place.before.push(way[i]));
    return way;
  });
  columns.forEach(stack);
  return { places, ways, columns: columns.length, height: Math.max(0, ...columns.flat().map((p) => p.y + p.height / 2)) };
}
