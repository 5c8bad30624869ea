// Shortens names that are shown side by side, so that they can still be told apart.

/** @param {string[]} a @param {string[]} b */
function commonStart(a, b) {
  const fork = a.findIndex((character, i) => character !== b[i]);
  return fork < 0 ? a.length : fork;
}

/** @param {string[]} characters @param {Set<number>} kept */
const spell = (characters, kept) => characters.map((character, i) => (kept.has(i) ? character : i === 0 || kept.has(i - 1) ? "…" : "")).join("");

/** Counts a wide character as two. @param {string} text */
const widthOf = (text) => [...text].length + (text.match(/[…\u2e80-\u{10ffff}]/gu)?.length ?? 0);

/**
 * Keeps the start of a name, and the places where it parts from each of the others,
 * with as much around those as fits: "shop.pro…eu.invoices" beside "shop.pro…us.invoices".
 * @param {string} name @param {string[]} others May include the name. @param {number} width
 */
export function abbreviate(name, others, width) {
  if (widthOf(name) <= width) return name;
  const characters = [...name];
  const forks = [...new Set([0, ...others.filter((other) => other !== name).map((other) => commonStart(characters, [...other]))])];
  // What follows a fork says more than what leads up to it, which the others share.
  const distances = characters.map((_, i) => Math.min(...forks.map((fork) => (i >= fork ? i - fork : 2 * (fork - i)))));
  const kept = new Set();
  for (const i of [...distances.keys()].sort((a, b) => distances[a] - distances[b])) {
    if (widthOf(spell(characters, new Set(kept).add(i))) > width) break;
    kept.add(i);
  }
  return spell(characters, kept);
}
