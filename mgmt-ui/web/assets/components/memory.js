// What holds the node's memory, share by share.

import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { badge, card } from "./blocks.js";
import { table } from "./table.js";

/** @import {BrokerNode, MemoryShare} from "../lib/types.js" */

/** @param {BrokerNode} node @returns {MemoryShare[]} The largest first, without the empty ones. */
const sharesInUse = ({ memory_shares: shares = [] }) => shares.filter(({ used }) => used > 0).sort((a, b) => b.used - a.used);

/** Names the share that holds most, and says what to do about it. @param {BrokerNode} node */
export function tellLargestShare(node) {
  const [largest] = sharesInUse(node);
  return largest ? ` The largest part, ${bytes(largest.used)}, is for ${largest.holds}. ${largest.advice}` : "";
}

/** @param {BrokerNode} node */
export const memoryCard = (node) => card("Memory in use", null,
  table(sharesInUse(node), ({ share }) => share, [
    { title: "Held for", cell: ({ holds, used, limit = Infinity }) => [h("span", null, holds[0].toUpperCase() + holds.slice(1)), used >= limit && badge("full", "warn")] },
    { title: "Size", kind: "number", cell: ({ used }) => bytes(used) },
    { title: "Limit", kind: "number", cell: ({ limit }) => (limit ? bytes(limit) : "none") },
  ], null),
  h("p.muted", null, "The rest of the memory is the store’s cache, the program, and garbage that has yet to be collected."));
