// A live view of what passes an exchange.
import { openStream, parseJSON, path, queryString, reasonOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { redraw } from "../lib/live.js";
import { button, card, empty, problem } from "./blocks.js";
import { Values, textField } from "./fields.js";
import { MessageList } from "./messages.js";
import { payloadLimit } from "./payload.js";

/** @import {Message} from "../lib/types.js" */

const kept = 25;
const drawPause = 250;

// A browser has six connections to a server for all its tabs, and each view holds one.
// So the tabs tell each other of their views, and one gives way when enough newer ones are open.
const maxViews = 3;
const otherTabs = new BroadcastChannel("live views");

/** @param {AbortController} view @param {() => void} giveWay */
function shareConnections(view, giveWay) {
  const id = Math.random();
  const newer = new Set();
  const { signal } = view;
  otherTabs.addEventListener("message", ({ data }) => {
    newer[data.open ? "add" : "delete"](data.id);
    if (newer.size >= maxViews) giveWay();
  }, { signal });
  addEventListener("pagehide", () => view.abort(), { signal });
  signal.addEventListener("abort", () => otherTabs.postMessage({ id, open: false }));
  otherTabs.postMessage({ id, open: true });
}

export class Tail {
  /** @type {AbortController | null} */
  #watching = null;
  #list = new MessageList();
  /** @type {Message[]} Newest first. */
  #latest = [];
  #tapped = false;
  #seen = 0;
  #missed = 0;
  #failure = "";
  #drawTimer = 0;

  /** @param {string} vhost @param {string} exchange */
  constructor(vhost, exchange) {
    this.vhost = vhost;
    this.exchange = exchange;
  }

  stop = () => this.#watching?.abort();

  /** @param {string} pattern */
  async #watch(pattern) {
    this.stop();
    const watching = (this.#watching = new AbortController());
    [this.#latest, this.#seen, this.#missed, this.#failure, this.#tapped] = [[], 0, 0, "", false];
    this.#list.clear();
    redraw();
    shareConnections(watching, () => {
      this.#failure = `This view has stopped, since ${maxViews} newer ones are open in other tabs. More would leave the browser no connection to the broker.`;
      watching.abort();
    });
    try {
      const text = await openStream(path`exchanges/${this.vhost}/${this.exchange}/tail` + queryString({ routing_key: pattern, truncate: payloadLimit }), watching.signal);
      this.#tapped = true;
      this.#show();
      for (let rest = "", piece = await text.read(); !piece.done; piece = await text.read()) {
        const lines = (rest + piece.value).split("\n");
        rest = lines.pop() ?? "";
        this.#take(lines);
      }
      this.#failure = "The broker ended the view.";
    } catch (error) {
      if (!watching.signal.aborted) this.#failure = reasonOf(error);
    }
    watching.abort();
    if (this.#watching === watching) this.#watching = null;
    redraw();
  }

  /** @param {string[]} lines */
  #take(lines) {
    const documents = lines.filter((line) => line.startsWith("data: "));
    this.#missed += lines.reduce((sum, line) => sum + Number(/^: dropped (\d+)/.exec(line)?.[1] ?? 0), 0);
    this.#seen += documents.length;
    const fresh = documents.slice(-kept).reverse().map((line, i) => ({ ...parseJSON(line.slice("data: ".length)), id: String(this.#seen - i) }));
    this.#latest = [...fresh, ...this.#latest].slice(0, kept);
    if (!this.#drawTimer) this.#drawTimer = setTimeout(() => this.#show(), drawPause);
  }

  #show() {
    this.#drawTimer = 0;
    this.#list.show(this.#latest);
    redraw();
  }

  view() {
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      event.preventDefault();
      this.#watch(new Values(/** @type {HTMLFormElement} */ (event.target)).name("pattern"));
    };
    return card("Live", (this.#watching || this.#seen > 0) && h("span.muted", null, `${plural(this.#seen, "message")} seen`, this.#missed > 0 && `, ${this.#missed} missed`),
      h("form.trace", { onsubmit },
        textField("pattern", "Keys that match", { id: "pattern", placeholder: "all, or such as order.*" }),
        h("div.actions", null, h("button", { type: "submit" }, "Watch"), button("Stop", this.stop, { disabled: !this.#watching }))),
      this.#failure && problem(this.#failure),
      this.#watching || this.#seen > 0 ? this.#list.view(this.#tapped ? "Watching. No message has passed yet." : "Starting…") : empty("Watch messages as they pass. That takes none of them, and changes no route."));
  }
}
