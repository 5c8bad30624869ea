// Tables. Their search, order and page are in the URL, and the broker does the work.
import { Refusal, get } from "../lib/api.js";
import { h, inputOf } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { go, hrefWith, parameter, replace } from "../lib/route.js";
import { button, empty } from "./blocks.js";

/** @import {Query} from "../lib/api.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {Paged} from "../lib/types.js" */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => Child} cell
 * @property {string} [sort] The API's field to sort by.
 * @property {"number" | "phrase" | "buttons"} [kind] A phrase stays on one line.
 * @property {boolean} [minor] Left out on a narrow screen.
 * @property {boolean} [stacked] On a narrow screen it has a line of its own in the row, after its title.
 */

const pageSize = 50;

/** @param {Column<any>} column */
const classOf = ({ kind, minor, stacked }) => [kind, minor && "minor", stacked && "stacked"].filter(Boolean).join(" ");

/** @param {Column<any>} column */
function columnHeader(column) {
  const { title, sort, kind } = column;
  const sorted = sort === (parameter("sort") || "name");
  const reversed = parameter("reverse") === "true";
  // Of a number, people want the largest first.
  const target = hrefWith({ sort, reverse: sorted ? !reversed : kind === "number", page: "" });
  return h("th", { scope: "col", class: classOf(column), "aria-sort": sorted && (reversed ? "descending" : "ascending") },
    sort ? h("a", { href: target }, title) : h("span", { class: kind === "buttons" && "unseen" }, title));
}

/** @template T @param {T[]} items @param {(item: T) => string} key @param {Column<T>[]} columns @param {Child} whenEmpty */
export function table(items, key, columns, whenEmpty) {
  if (items.length === 0) return empty(whenEmpty);
  return h("div.scroller", null, h("table", null,
    h("thead", null, h("tr", null, columns.map(columnHeader))),
    h("tbody", null, items.map((item) => h("tr", { key: key(item) }, columns.map((c) => h("td", { class: classOf(c), "data-title": c.stacked && c.title }, c.cell(item))))))));
}

export const searchTerm = () => parameter("search").trim();

/** Whatever is no page's number means the first. @param {string} name */
const pageNumber = (name) => (/^[1-9]\d{0,8}$/.test(parameter(name)) ? parameter(name) : 1);

/**
 * @param {string} target
 * @param {string} [pageParameter] For a page with more than one list.
 * @param {Query} [overrides] For a list that is searched or sorted in its own way.
 * @returns {Promise<Paged<any>>}
 */
export async function loadPage(target, pageParameter = "page", overrides = {}) {
  const query = { page_size: pageSize, name: searchTerm(), sort: parameter("sort"), sort_reverse: parameter("reverse"), ...overrides };
  try {
    return await get(target, { ...query, page: pageNumber(pageParameter) });
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "page_out_of_range")) throw error;
    replace(hrefWith({ [pageParameter]: "" }));
    return get(target, { ...query, page: 1 });
  }
}

/** @param {string} label */
export const searchBox = (label) => h("input.search", {
  type: "search", placeholder: label, "aria-label": label, value: parameter("search"), spellcheck: "false",
  oninput: (/** @type {Event} */ event) => replace(hrefWith({ search: inputOf(event).value, page: "", after: "", trail: "" })),
});

/** Goes to another page of a list, and to the top of it. @param {string} label @param {Query | false} changes False if there is no such page. */
export const pageButton = (label, changes) => button(label, (event) => {
  const list = inputOf(event).closest(".card");
  if (list && list.getBoundingClientRect().top < 0) list.scrollIntoView();
  go(hrefWith(changes || {}));
}, { disabled: !changes });

/** @param {number} before How many are on earlier pages. @param {number} shown @param {number} [total] */
export const pageRange = (before, shown, total) =>
  h("span.muted", null, `${count(before + 1)} to ${count(before + shown)}`, total !== undefined && total >= before + shown && ` of ${count(total)}`);

/** @param {Paged<unknown>} paged @param {string} [pageParameter] */
export const pager = ({ items, page, page_size: size, page_count: pages, filtered_count: found }, pageParameter = "page") =>
  pages > 1 && h("nav.pager", { "aria-label": "Pages" },
    pageRange((page - 1) * size, items.length, found),
    pageButton("Previous", page > 1 && { [pageParameter]: page - 1 }), pageButton("Next", page < pages && { [pageParameter]: page + 1 }));

/** @template T @param {Paged<T>} paged @param {(item: T) => string} key @param {Column<T>[]} columns @param {Child} whenEmpty */
export const pagedTable = (paged, key, columns, whenEmpty) =>
  [table(paged.items, key, columns, paged.total_count ? "No name contains that text." : whenEmpty), pager(paged)];
