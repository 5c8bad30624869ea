// The broker scans a bounded stretch for each page of a search, so a page may come back
// short or empty while there is more to find. This follows such pages until one is full.
import { get, reasonOf } from "./api.js";
import { redraw } from "./live.js";

/** @import {Query} from "./api.js" */
/** @import {Messages} from "./types.js" */

export class Search {
  running = true;
  /** Why it has ended early, if a request failed. */
  failure = "";
  startedAt = Date.now();

  /** @param {string} target @param {Query & {limit: number}} query @param {Messages} page The first answer. What is found later is added to it. */
  constructor(target, query, page) {
    this.page = page;
    this.#follow(target, query).catch((error) => {
      this.failure = reasonOf(error);
    }).finally(this.stop);
  }

  /** The page's cursor stays where the search has got to, so the next page goes on from there. */
  stop = () => {
    if (!this.running) return;
    this.running = false;
    redraw();
  };

  /** @param {string} target @param {Query & {limit: number}} query */
  async #follow(target, query) {
    const { page } = this;
    while (page.next && page.items.length < query.limit) {
      /** @type {Messages} */
      const more = await get(target, { ...query, after: page.next, limit: query.limit - page.items.length });
      if (!this.running) return;
      page.items.push(...more.items);
      page.next = more.next;
      page.scanned = (page.scanned ?? 0) + (more.scanned ?? 0);
      redraw();
    }
  }
}
