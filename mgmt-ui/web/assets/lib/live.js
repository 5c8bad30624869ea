// Keeps what is on the screen fresh, unless the tab is hidden.
//
// Loads and changes wait for each other, so that no load asks for what a change has just deleted. But
// each waits only a moment, and opening another page waits for nothing: one request
// that gets no answer must not freeze the rest.

export const period = 2000;
const patience = 2000;

/** @type {{load: (ready: Promise<unknown>) => Promise<void>, draw: () => void, place: () => string}} */
let app = { load: async () => {}, draw() {}, place: () => "" };
let timer = 0;
/** @type {{place: string, done: Promise<unknown>, again: boolean} | undefined} The latest load, until it ends. */
let loading;
/** @type {Set<Promise<unknown>>} */
const changing = new Set();
/** How many changes the user has made. What was cached under a lower number is stale. */
export let changes = 0;

/** @param {typeof app} parts Its load never rejects, and asks nothing until `ready` resolves. Its place names the page that the URL asks for. */
export function startLive(parts) {
  app = parts;
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
}

export const redraw = () => app.draw();

/** Resolves when all have ended, however they did, or when they have taken too long. @param {Iterable<Promise<unknown> | undefined>} others */
export const afterOthers = (others) => Promise.race([Promise.allSettled(others), new Promise((resolve) => setTimeout(resolve, patience))]);

export function refresh() {
  clearTimeout(timer);
  const place = app.place();
  if (loading?.place === place) {
    loading.again = true;
    return;
  }
  const mine = { place, again: false, done: app.load(afterOthers(changing)).catch(reportError) };
  loading = mine;
  mine.done.then(() => {
    if (loading !== mine) return;
    loading = undefined;
    if (mine.again) refresh();
    else timer = setTimeout(() => document.hidden || refresh(), period);
    redraw();
  });
}

/** Runs a change to the broker, and then shows its result. @template T @param {() => Promise<T>} action @returns {Promise<T>} */
export function change(action) {
  const result = afterOthers([loading?.done]).then(action);
  const after = () => {
    changing.delete(result);
    changes++;
    refresh();
  };
  changing.add(result);
  result.then(after, after);
  return result;
}
