package tests

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const shopDefinitions = `{
	"vhosts": [{"name": "shop"}],
	"users": [{"name": "orders", "password": "secret", "tags": ""}],
	"permissions": [{"user": "orders", "vhost": "shop", "configure": ".*", "write": ".*", "read": ".*"}],
	"policies": [{"vhost": "shop", "name": "mirror", "pattern": "", "definition": {"ha-mode": "all", "max-length": 5}}],
	"queues": [{"vhost": "shop", "name": "paid", "durable": true}]
}`

const badDefinitions = `{"queues": [
	{"vhost": "/", "name": "good", "durable": true},
	{"vhost": "/", "name": "spoilt", "durable": true, "arguments": {"x-max-length": -1}}
]}`

func TestDefinitionsMoveToAnotherBroker(t *testing.T) {
	admin, _ := operated(t)
	admin.reading(badDefinitions).wantFailure("spoilt", "definitions import -")
	_, warnings, err := admin.try("definitions import", fileOf(t, shopDefinitions))
	must(t, err)
	equal(t, "warned of ha-mode", strings.Contains(warnings, "ha-mode"), true)
	equal(t, "queues", admin.column("name", "queues --all-vhosts"), []string{"paid"})

	export := filepath.Join(t.TempDir(), "export.json")
	admin.with("CAIRNMQ_VHOST=shop").run("definitions export", export)
	file, err := os.Stat(export)
	must(t, err)
	equal(t, "mode", file.Mode().Perm(), 0o600)
	t.Run("at start", func(t *testing.T) {
		must(t, private(t, "--definitions", export).login("orders", "secret", "shop"))
	})

	admin.reading(admin.run("definitions export --vhost shop")).run("definitions import - --vhost /")
	equal(t, "queues of the other vhost", admin.column("name", "queues"), []string{"paid"})
}

func TestDefinitionsFileWarnsOrStopsTheStart(t *testing.T) {
	b := unstarted(t, "--definitions", fileOf(t, badDefinitions))
	wantFailure(t, b.serveArgs(), "--definitions", "spoilt")
	b.flags = []string{"--definitions", fileOf(t, shopDefinitions)}
	b.start(t)
	b.wantLogged(t, "ha-mode")
	b.restart(t, syscall.SIGKILL)
	equal(t, "queues", b.console(t).column("name", "queues --all-vhosts"), []string{"paid"})
}

func TestAStartKeepsAQueueThatItsDefinitionsHaveChanged(t *testing.T) {
	const jobs = `{"queues": [{"vhost": "/", "name": "jobs", "arguments": {"x-max-length": 5}}]}`
	path := fileOf(t, jobs)
	b := private(t, "--definitions", path)
	b.console(t).run("publish jobs kept")
	must(t, os.WriteFile(path, []byte(strings.Replace(jobs, "5}}", `9}}, {"vhost": "/", "name": "new"}`, 1)), 0o600))
	b.restart(t, syscall.SIGKILL)
	b.wantLogged(t, "kept the existing queue 'jobs'")
	equal(t, "queues", b.console(t).column("name", "queues"), []string{"jobs", "new"})
	equal(t, "messages", b.console(t).column("payload", "peek jobs"), []string{"kept"})
}

func TestAFolderOfDefinitionsIsImportedAtStartAndByTheCommand(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"10-shop.json": shopDefinitions, "20-more.json": `{"queues": [{"vhost": "shop", "name": "sent"}, {"vhost": "shop", "name": "amq.left-over"}]}`, "README": "Ours",
	} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	admin := private(t).console(t)
	t.Run("at start", func(t *testing.T) {
		b := private(t, "--definitions", folder)
		b.wantLogged(t, "ignored 'README'")
		equal(t, "queues", b.console(t).column("name", "queues --all-vhosts"), []string{"paid", "sent"})
	})
	_, foretold, err := admin.try("definitions import --dry-run", folder)
	must(t, err)
	equal(t, "vhosts after a dry run", admin.column("name", "vhosts"), []string{"/"})
	_, warnings, err := admin.try("definitions import", folder)
	must(t, err)
	for _, name := range []string{"README", "ha-mode", "amq.left-over"} {
		equal(t, "warned of "+name, strings.Contains(foretold, name) && strings.Contains(warnings, name), true)
	}
	equal(t, "queues", admin.column("name", "queues --all-vhosts"), []string{"paid", "sent"})
	admin.reading(badDefinitions).wantFailure("spoilt", "definitions import - --dry-run")
}

func TestAProtectedVHostOutlastsACrash(t *testing.T) {
	b := private(t)
	b.console(t).reading(`{"vhosts": [{"name": "live", "metadata": {"protected_from_deletion": true}}]}`).run("definitions import -")
	b.restart(t, syscall.SIGKILL)
	b.console(t).wantShown("live classic 0 yes", "vhosts")
	status, _ := b.request(t, "DELETE", "/api/vhosts/live", "guest", "guest")
	equal(t, "deleting it", status, 412)
	b.console(t).run("vhosts unprotect live")
	status, _ = b.request(t, "DELETE", "/api/vhosts/live", "guest", "guest")
	equal(t, "deleting it without the protection", status, 204)
}

func TestAProtectedVHostOutlastsItsLeader(t *testing.T) {
	c := startCluster(t)
	first := c.awaitWhole()
	consoleAt(t, first.httpURL()).run("vhosts protect /")
	c.kill(first)
	survivor := c.others(first)[0]
	c.awaitLeader(survivor)
	status, _ := survivor.request(t, "DELETE", "/api/vhosts/%2F", "guest", "guest")
	equal(t, "deleting it", status, 412)
}
