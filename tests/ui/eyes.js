// Runs in every page of the browser tests, and finds things by what they say.
// A function throws until the page is as it needs, and the test calls it again.

/// <reference lib="dom" />
/* global document, window, HTMLElement, MutationObserver */

/** @param {Element} element */
const textOf = (element) => (element instanceof HTMLElement ? element.innerText : (element.textContent ?? "")).replace(/\s+/g, " ").trim();

/** A summary goes by its first part. @param {Element} element */
function nameOf(element) {
  const [label] = /** @type {HTMLInputElement} */ (element).labels ?? [];
  return element.getAttribute("aria-label") ?? textOf(label ?? element.querySelector("summary > *") ?? element);
}

/** An open dialog shuts out the rest of the page. @param {string} part The name of a section, or empty. */
function root(part) {
  const found = document.querySelector("dialog[open]") ?? (part ? [...document.querySelectorAll("[aria-label]")].find((e) => nameOf(e) === part) : document.body);
  if (!found) throw new Error(`the page has no part named "${part}"`);
  return found;
}

/** @param {string} part @param {string} selector */
const visible = (part, selector) => [...root(part).querySelectorAll(selector)].filter((element) => element.checkVisibility());

/** @param {string} part @param {string} selector @param {string} name @returns {any} */
function only(part, selector, name) {
  const all = visible(part, selector);
  const named = all.filter((element) => nameOf(element) === name);
  // Links to one place are as good as one.
  const distinct = new Set(named.map((element) => element.getAttribute("href") ?? element));
  if (distinct.size !== 1) throw new Error(`${distinct.size} are named "${name}" among ${JSON.stringify(all.map(nameOf))}`);
  if (named[0].matches(":disabled")) throw new Error(`"${name}" is disabled`);
  return named[0];
}

/** @param {string} part @param {string} label @returns {HTMLInputElement} */
const field = (part, label) => only(part, "input, textarea, select", label);

/** @type {Element | undefined} What the next click is meant for. */
let aimedAt;

// A refresh may move the page between aiming and clicking. Such a click does nothing, and is made again.
window.addEventListener("click", (event) => {
  if (aimedAt && !event.composedPath().includes(aimedAt)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}, { capture: true });

// So is one that the page takes for the second half of a double click, and that therefore does not get here.
window.addEventListener("click", () => {
  aimedAt = undefined;
});

/** Not all that a test waits for changes the document, so it looks again after this long. */
const longestWait = 100;
/** Whether the document has changed since a test last waited for that. */
let changed = false;
let wake = () => {};

new MutationObserver(() => {
  changed = true;
  wake();
}).observe(document, { subtree: true, childList: true, attributes: true, characterData: true });

/** @type {Record<string, (part: string, ...rest: any[]) => unknown>} */
const eyes = {
  aim(part, name) {
    const control = only(part, "a[href], button, summary, [type=checkbox]", name);
    control.scrollIntoView({ block: "center", inline: "center" });
    const [{ x, y, width, height }] = control.getClientRects();
    const point = [x + width / 2, y + height / 2];
    if (!control.contains(document.elementFromPoint(point[0], point[1]))) throw new Error(`"${name}" is covered`);
    aimedAt = control;
    return point;
  },
  async change() {
    if (!changed) {
      await new Promise((resolve) => {
        wake = () => resolve(true);
        setTimeout(resolve, longestWait);
      });
    }
    changed = false;
    return true;
  },
  hit: () => aimedAt === undefined,
  field,
  focus(part, label) {
    field(part, label).focus();
    field(part, label).select();
    return true;
  },
  choose(part, label, text) {
    const select = field(part, label);
    const option = [...select.querySelectorAll("option")].find((one) => one.text === text);
    if (!option) throw new Error(`"${label}" offers no "${text}"`);
    select.value = option.value;
    return select.dispatchEvent(new Event("change", { bubbles: true }));
  },
  value: (part, label) => field(part, label).value,
  focused: () => nameOf(document.activeElement ?? document.body),
  text: (part) => textOf(root(part)),
  names: (part, selector) => visible(part, selector).map(nameOf),
};

Object.assign(window, { eyes });
