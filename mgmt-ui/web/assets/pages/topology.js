import { button, card, empty, heading, problem, queueLink } from "../components/blocks.js";
import { Values, choiceField, parseTable, tableField, textField } from "../components/fields.js";
import { drawMap } from "../components/map.js";
import { searchBox, searchTerm } from "../components/table.js";
import { Unreachable, exchangeName, isLoggedOut, path, reasonOf, send } from "../lib/api.js";
import { h, inputOf } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Graph } from "../lib/graph.js";
import { go, hrefWith, parameter } from "../lib/route.js";
import { loadRights } from "../lib/session.js";
import { sparingly, surveyTopology } from "../lib/survey.js";

/** @import {Exchange, Explanation, Page} from "../lib/types.js" */

const maxNodes = 120;
const maxSteps = 50;
/** The most names that the broker tells the rights on at once. */
const rightsBatch = 1000;

/** @param {string} vhost @returns {Promise<Explanation | Error | null>} */
async function trace(vhost) {
  if (!parameter("exchange")) return null;
  try {
    const headers = parseTable(parameter("headers"), "Headers");
    return await send("POST", path`exchanges/${vhost}/${parameter("exchange")}/explain`, { routing_key: parameter("key"), headers });
  } catch (error) {
    if (error instanceof Unreachable || isLoggedOut(error)) throw error;
    return new Error(reasonOf(error));
  }
}

/** @param {string} vhost @param {Exchange[]} exchanges @returns {Promise<string[]>} The names of those that the user may trace from, the built-in ones last. */
async function traceable(vhost, exchanges) {
  const names = exchanges.map(({ name }) => exchangeName(name)).sort((a, b) => Number(a.startsWith("amq.")) - Number(b.startsWith("amq.")));
  const readable = [];
  for (let i = 0; i < names.length; i += rightsBatch) {
    const batch = names.slice(i, i + rightsBatch);
    const may = await loadRights(vhost, batch);
    readable.push(...batch.filter((name) => may("read", name)));
  }
  return readable;
}

/** @param {string[]} names */
function traceForm(names) {
  const traced = parameter("exchange");
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const values = new Values(/** @type {HTMLFormElement} */ (event.target));
    go(hrefWith({ exchange: values.text("exchange"), key: values.text("key"), headers: values.text("headers") }));
  };
  /** @param {Event} event */
  const clear = (event) => {
    inputOf(event).form?.reset();
    go(hrefWith({ exchange: "", key: "", headers: "" }));
  };
  return h("form.trace", { onsubmit },
    // A list whose value is taken away has nothing chosen, so the key makes it anew, with its first choice.
    choiceField("exchange", "Exchange", names, { id: "exchange", key: Boolean(traced), value: traced || undefined, required: true }),
    textField("key", "Routing key", { id: "key", value: parameter("key") }),
    tableField("headers", "Headers", { id: "headers", rows: 1, hint: "", placeholder: "name: value", value: parameter("headers") }),
    h("div.actions", null,
      h("button.primary", { type: "submit" }, "Trace"),
      button("Clear", clear, { disabled: !traced })));
}

/** @param {Explanation} explanation */
const verdict = ({ queues, steps }) => h("div.verdict", { role: "status" },
  h("p", null, h("b", null, queues.length ? "It would reach " : "It would reach no queue."),
    queues.slice(0, maxSteps).map((name, i) => [i > 0 && ", ", queueLink(name)]), queues.length > maxSteps && ` and ${count(queues.length - maxSteps)} more`),
  h("ol", null, steps.slice(0, maxSteps).map(({ text }) => h("li", null, text))));

/** @param {string} vhost @returns {Page} */
export function topologyPage(vhost) {
  const survey = sparingly(async () => {
    const objects = await surveyTopology(vhost);
    return { starts: await traceable(vhost, objects[0]), graph: new Graph(objects) };
  });
  return {
    title: "Topology",
    async load() {
      const [{ starts, graph }, traced] = await Promise.all([survey(), trace(vhost)]);
      const { nodes, edges, lit, omitted } = graph.select(searchTerm(), traced instanceof Error ? null : traced, maxNodes);
      const map = nodes.length ? drawMap(nodes, edges, lit) : empty(searchTerm() ? "No name contains that text." : "There is nothing to draw yet. Declare a queue, and bind it to an exchange.");
      return () => [
        heading("Topology", `How messages travel in vhost ${vhost}`),
        (starts.length > 0 || traced) && card("Where would a message go?", null, starts.length > 0 && traceForm(starts),
          traced && (traced instanceof Error ? problem(traced.message) : verdict(traced))),
        card("Map", searchBox("Search the map"),
          omitted > 0 && h("p.muted", null, `${count(omitted)} more exchanges and queues are left out. Search for a name to see its neighbours.`),
          map,
          h("ul.legend", null, h("li.binding", null, "Binding"), h("li.dead", null, "Dead letters"), h("li.alternate", null, "Alternate exchange"))),
      ];
    },
  };
}
