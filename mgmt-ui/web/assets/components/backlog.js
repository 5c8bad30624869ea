// The messages of one queue, with a search, a selection, and the buttons that act on either.
// A queue's page and the page of its dead letters are both built on it.
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "./blocks.js";
import { actions, askBulk, extentOf } from "./bulk.js";
import { FilterForm, filtersInUse, messageFilters } from "./filters.js";
import { MessageList } from "./messages.js";
import { Selection } from "./selection.js";
import { story, whereabouts } from "./story.js";
import { loadTasks } from "./tasks.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Action, Message, State, Task} from "../lib/types.js" */
/** @import {Scope} from "./bulk.js" */

export class Backlog {
  selection = new Selection();
  /** @type {Task[]} */
  tasks = [];
  #list = new MessageList();
  #form = new FilterForm(messageFilters, this.#list.reload);
  /** What the list on the screen was asked for with. The URL may be ahead of it, and an action must take what the user sees. @type {Omit<Scope, "ids">} */
  #shown;

  /** @param {string} vhost @param {string} queue @param {boolean} deadLetters It leaves out the queue's other messages. */
  constructor(vhost, queue, deadLetters) {
    this.#shown = { vhost, queue, deadLetters, state: "ready", filter: {}, total: 0 };
  }

  get items() {
    return this.#list.items;
  }

  /** @returns {Scope} */
  get scope() {
    return { ...this.#shown, ids: this.selection.ids };
  }

  /** @param {State} state @param {number} total How many messages are in that state. */
  async load(state, total) {
    const { vhost, queue, deadLetters } = this.#shown;
    const filter = filtersInUse(messageFilters);
    const tasks = await loadTasks(vhost, queue);
    const hasEnded = (/** @type {Task} */ task) => task.state !== "running";
    if (tasks.some((task) => hasEnded(task) && !this.tasks.some((known) => known.id === task.id && hasEnded(known)))) this.#list.outdate();
    await this.#list.load(path`queues/${vhost}/${queue}/messages`, { ...filter, state: state === "ready" ? "" : state, dead_lettered: deadLetters }, total);
    this.selection.belongTo([state, filter]);
    [this.tasks, this.#shown] = [tasks, { ...this.#shown, state, filter, total }];
  }

  leave = () => this.#list.stop();

  /** @param {Action[]} offered */
  #toolbar(offered) {
    const { scope } = this;
    const { items } = this;
    return offered.length > 0 && items.length + scope.ids.length > 0 && h("div.toolbar", null,
      h("div.actions", null, this.selection.controls(items)),
      h("div.actions", null, offered.map((action) =>
        button(`${actions[action].verb} ${extentOf(scope)}`, () => askBulk(action, scope, this.selection.clear), { class: action === "delete" ? "danger" : undefined }))));
  }

  /**
   * @param {Action[]} offered
   * @param {string} whenEmpty
   * @param {number | undefined} total How many the list has while nothing is searched for.
   * @param {(message: Message) => Child} [rowButtons]
   */
  view(offered, whenEmpty, total, rowButtons) {
    const isSearch = Object.keys(this.#shown.filter).length > 0;
    return [
      this.#form.view(),
      this.#toolbar(offered),
      this.#list.view(isSearch ? "No message matches." : whenEmpty, (message) => ({
        before: offered.length > 0 && this.selection.rowBox(message),
        below: [whereabouts(message), story(message)],
        after: rowButtons?.(message),
      }), isSearch ? undefined : total),
    ];
  }
}
