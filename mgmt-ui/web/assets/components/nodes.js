// A cluster's nodes, as its leader sees them.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, card } from "./blocks.js";

/** @import {BrokerNode} from "../lib/types.js" */

/** @param {BrokerNode} node */
const row = (node) => h("tr", { key: node.name },
  h("td", null, node.name),
  h("td", null, node.address),
  h("td", null, node.leader ? badge("leader") : node.role),
  h("td", null, node.running ? "running" : badge("down", "bad")),
  h("td", null, count(node.lag)));

/** @param {BrokerNode[]} nodes */
export const nodesCard = (nodes) => nodes.length > 1 && card("Nodes", null,
  h("div.scroller", null, h("table", null,
    h("thead", null, h("tr", null, ["Name", "Address", "Role", "State", "Commits behind"].map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", null, nodes.map(row)))));
