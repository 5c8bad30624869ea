import { heading, problem, tabs } from "../components/blocks.js";
import { href } from "../lib/route.js";
import { userIs } from "../lib/session.js";
import { loadAudit } from "./admin/audit.js";
import { forgetImport, loadDefinitions } from "./admin/definitions.js";
import { forgetSecret, loadKeys } from "./admin/keys.js";
import { loadPermissions } from "./admin/permissions.js";
import { loadPolicies } from "./admin/policies.js";
import { loadShards } from "./admin/shards.js";
import { loadShovels } from "./admin/shovels.js";
import { loadUsers } from "./admin/users.js";
import { loadVHosts } from "./admin/vhosts.js";

/** @import {Page} from "../lib/types.js" */

/** @type {{title: string, load: (vhost: string) => ReturnType<Page["load"]>, forAll?: boolean}[]} */
const parts = [
  { title: "Users", load: loadUsers }, { title: "Vhosts", load: loadVHosts }, { title: "Permissions", load: loadPermissions }, { title: "Keys", load: loadKeys },
  { title: "Policies", load: loadPolicies, forAll: true }, { title: "Shovels", load: loadShovels, forAll: true },
  { title: "Shards", load: loadShards }, { title: "Definitions", load: loadDefinitions }, { title: "Audit", load: loadAudit },
];

/** @param {string} vhost @param {string} name @returns {Page} */
export const adminPage = (vhost, name) => ({
  title: parts.find(({ title }) => title.toLowerCase() === name)?.title ?? "Admin",
  async load() {
    const allowed = parts.filter(({ forAll }) => forAll || userIs("administrator"));
    const part = name ? allowed.find(({ title }) => title.toLowerCase() === name) : allowed[0];
    const view = await part?.load(vhost);
    return () => [
      heading("Admin", null),
      tabs("Admin", allowed.map((one) => [one.title, href("admin", one.title.toLowerCase()), one === part])),
      view ? view() : problem("There is no such page, or it is for administrators."),
    ];
  },
  leave() {
    forgetImport();
    forgetSecret();
  },
});
