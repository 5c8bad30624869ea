import { badge, card } from "../../components/blocks.js";
import { loadPage, pager, searchBox, table } from "../../components/table.js";
import { h } from "../../lib/dom.js";
import { moment } from "../../lib/format.js";

/** @typedef {{id: number, time: string, action: string, user: string, token: boolean, address: string, protocol: string, vhost: string, object: string, detail: string}} Entry */

export async function loadAudit() {
  const entries = await loadPage("audit");
  return () => card("Audit trail", searchBox("Search by action, user, object or address"),
    table(entries.items, (/** @type {Entry} */ e) => String(e.id), [
      { title: "When", kind: "phrase", cell: (e) => moment(Date.parse(e.time)) },
      { title: "Who", stacked: true, cell: (e) => [h("span.name", null, e.user), e.token && [" ", badge("token")], h("div.muted.name", null, `${e.protocol} ${e.address}`)] },
      { title: "Action", stacked: true, cell: (e) => (e.action === "refusal" ? badge(e.action, "warn") : e.action) },
      { title: "Vhost", minor: true, cell: (e) => h("span.name", null, e.vhost) },
      { title: "What", stacked: true, cell: (e) => [h("span.name", null, e.object), h("div.muted.name", null, e.detail)] },
    ], entries.total_count ? "No entry contains that text." : "Changes of users, rights and topology will be listed here, with purges, moves and refusals."),
    pager(entries));
}
