// Picks the page for the URL, and keeps it loaded and drawn.
import { empty, heading, problem } from "./components/blocks.js";
import { closeDialog, resumeDialog, suspendDialog } from "./components/dialog.js";
import { frame, needsVHost } from "./components/frame.js";
import { clearFailure, clearNotice, noteRecovery } from "./components/notice.js";
import { Refusal, Unreachable, isLoggedOut, reasonOf, silence, takeMissingShards } from "./lib/api.js";
import { byId, h, render } from "./lib/dom.js";
import { refresh, startLive } from "./lib/live.js";
import { currentRoute, href, replace } from "./lib/route.js";
import { currentVHost, loadSession, session, userIs } from "./lib/session.js";
import { isSilent, watchForSilence } from "./lib/silence.js";
import { adminPage } from "./pages/admin.js";
import { connectionPage } from "./pages/connection.js";
import { connectionsPage } from "./pages/connections.js";
import { deadLetterQueuesPage, deadLettersPage } from "./pages/dead-letters.js";
import { exchangePage } from "./pages/exchange.js";
import { exchangesPage } from "./pages/exchanges.js";
import { loginView } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { scheduledPage } from "./pages/scheduled.js";
import { topologyPage } from "./pages/topology.js";

/** @import {Child} from "./lib/dom.js" */
/** @import {Page} from "./lib/types.js" */

/** @type {Record<string, (vhost: string, name: string) => Page>} */
const pages = {
  "": overviewPage,
  queues: (vhost, name) => (name ? queuePage(vhost, name) : queuesPage(vhost)),
  "dead-letters": (vhost, name) => (name ? deadLettersPage(vhost, name) : deadLetterQueuesPage(vhost)),
  scheduled: scheduledPage,
  exchanges: (vhost, name) => (name ? exchangePage(vhost, name) : exchangesPage(vhost)),
  topology: topologyPage,
  connections: (_, name) => (name ? connectionPage(name) : connectionsPage()),
  admin: adminPage,
};

/** @returns {Page} */
const unknownPage = () => ({ title: "No such page", load: async () => () => [heading("No such page", null), empty("Pick a section from the menu.")] });

/** @returns {Page} The frame says why. */
const pageWithoutVHost = () => ({ title: "No vhost", load: async () => () => null });

/** For this long after a click, the page that is left stays, so that a quick answer causes no flicker. */
const leavingTime = 400;

/** @type {{key: string, page: Page, view: () => Child} | undefined} */
let shown;
let navigatedAt = 0;
let lost = "";
/** @type {string[]} */
let missingShards = [];
/** Who was logged in last, and whether that login has ended. */
let last = { name: "", ended: true };
let loginCause = "";

function pageKey() {
  const { section, name } = currentRoute();
  return JSON.stringify([session.user?.name, section, name, currentVHost(), session.vhosts.length > 0]);
}

/** @param {Page} page @param {unknown} error @returns {() => Child} */
function failedView({ title }, error) {
  const missing = error instanceof Refusal && error.status === 404;
  return () => [heading(title, null), problem(missing ? `${error.message}: vhost “${currentVHost()}” has nothing of this name, or it has been deleted.` : reasonOf(error))];
}

function newPage() {
  const { section, name } = currentRoute();
  if (!Object.hasOwn(pages, section)) return unknownPage();
  return session.vhosts.length === 0 && needsVHost(section) ? pageWithoutVHost() : pages[section](currentVHost(), name);
}

function leavePage() {
  shown?.page.leave?.();
  shown = undefined;
}

async function loadPage() {
  const key = pageKey();
  const page = shown?.key === key ? shown.page : newPage();
  const view = await page.load().catch((error) => (error instanceof Unreachable || isLoggedOut(error) ? Promise.reject(error) : failedView(page, error)));
  if (key !== pageKey()) return;
  // A load that began for the page before may have made this page too. The first stays, with what the user has opened or ticked in it.
  if (shown?.key === key && shown.page !== page) return page.leave?.();
  if (shown?.page !== page) leavePage();
  shown = { key, page, view };
}

/** The URL at the login form may be of another user, or of a vhost that has gone. */
function goWhereAllowed() {
  const { section, name, query } = currentRoute();
  const vhost = session.vhosts.includes(query.vhost) ? query.vhost : "";
  const forAdministrators = section === "admin" && !["", "policies", "shovels"].includes(name);
  if (session.vhosts.length === 0 && needsVHost(section)) replace(href("", "", { vhost }));
  else if (vhost !== (query.vhost ?? "") || (forAdministrators && !userIs("administrator"))) replace(href(section, "", { vhost }));
}

function followLogin() {
  const { user } = session;
  if (!user && !last.ended) {
    const typed = suspendDialog() ? " What you were typing is kept." : "";
    loginCause = session.loggedOut ? "" : `Your login has ended: it has run out, or the broker has restarted, or your user was changed.${typed}`;
    last.ended = true;
    leavePage();
  } else if (user && (last.ended || last.name !== user.name)) {
    if (last.name === user.name) resumeDialog();
    else closeDialog();
    clearNotice();
    if (loginWasShown) goWhereAllowed();
    [last, session.loggedOut] = [{ name: user.name, ended: false }, false];
  }
}

/** @param {Promise<unknown>} ready Resolves once the changes that were under way have ended. */
async function load(ready) {
  const stopWatching = watchForSilence(draw);
  try {
    if (shown?.key === pageKey()) await ready;
    // Asked each time: tags change, and a login ends.
    await loadSession();
    followLogin();
    if (session.user) await loadPage();
    missingShards = takeMissingShards();
    if (lost) noteRecovery();
    lost = "";
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) session.user = null;
    else lost = reasonOf(error);
    followLogin();
  } finally {
    stopWatching();
  }
}

/** @param {string} trouble */
const waitingView = (trouble) => (trouble ? empty("This page will show when the broker answers.") : h("p.empty.busy", null, "Loading…"));

let drawnKey = "";
let loginWasShown = false;

function draw() {
  const { user } = session;
  const trouble = lost || (isSilent() && silence) || "";
  if (shown?.key !== pageKey() && (trouble || performance.now() - navigatedAt >= leavingTime)) leavePage();
  document.title = `${user ? (shown?.page.title ?? "Loading") : "Log in"} · CairnMQ`;
  render(byId("app"),
    trouble && h("p.banner", { role: "alert" }, `${trouble} What you see may be out of date. Trying again…`),
    !trouble && missingShards.length > 0 && h("p.banner", { role: "alert" }, `No answer from shard ${missingShards.join(", ")}. Lists and totals leave out what is there.`),
    user === null && loginView(loginCause),
    user && frame(user.name, shown?.key ?? "", shown ? shown.view() : waitingView(trouble)));
  if (user === null && !loginWasShown) byId("username").focus();
  if (drawnKey && shown && drawnKey !== shown.key && !document.querySelector("dialog[open]")) {
    byId("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  drawnKey = user ? (shown?.key ?? drawnKey) : "";
  loginWasShown = user === null;
}

addEventListener("hashchange", () => {
  if (shown?.key !== pageKey()) {
    clearFailure();
    navigatedAt = performance.now();
    setTimeout(draw, leavingTime + 1);
  }
  refresh();
});
startLive({ load, draw, place: () => JSON.stringify([currentRoute().section, currentRoute().name, currentRoute().query.vhost]) });
