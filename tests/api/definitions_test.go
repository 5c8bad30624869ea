package api

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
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
	admin, _ := harness.Operated(t)
	admin.Reading(badDefinitions).WantFailure("spoilt", "definitions import -")
	_, warnings, err := admin.Try("definitions import", harness.FileOf(t, shopDefinitions))
	harness.Must(t, err)
	harness.Equal(t, "warned of ha-mode", strings.Contains(warnings, "ha-mode"), true)
	harness.Equal(t, "queues", admin.Column("name", "queues --all-vhosts"), []string{"paid"})

	export := filepath.Join(t.TempDir(), "export.json")
	admin.With("CAIRNMQ_VHOST=shop").Run("definitions export", export)
	file, err := os.Stat(export)
	harness.Must(t, err)
	harness.Equal(t, "mode", file.Mode().Perm(), 0o600)
	t.Run("at start", func(t *testing.T) {
		harness.Must(t, harness.Private(t, "--definitions", export).Login("orders", "secret", "shop"))
	})

	admin.Reading(admin.Run("definitions export --vhost shop")).Run("definitions import - --vhost /")
	harness.Equal(t, "queues of the other vhost", admin.Column("name", "queues"), []string{"paid"})
}

func TestDefinitionsFileWarnsOrStopsTheStart(t *testing.T) {
	b := harness.Unstarted(t, "--definitions", harness.FileOf(t, badDefinitions))
	harness.WantFailure(t, b.ServeArgs(), "--definitions", "spoilt")
	b.Flags = []string{"--definitions", harness.FileOf(t, shopDefinitions)}
	b.Start(t)
	b.WantLogged(t, "ha-mode")
	b.Restart(t, syscall.SIGKILL)
	harness.Equal(t, "queues", b.Console(t).Column("name", "queues --all-vhosts"), []string{"paid"})
}

func TestAStartKeepsAQueueThatItsDefinitionsHaveChanged(t *testing.T) {
	const jobs = `{"queues": [{"vhost": "/", "name": "jobs", "arguments": {"x-max-length": 5}}]}`
	path := harness.FileOf(t, jobs)
	b := harness.Private(t, "--definitions", path)
	b.Console(t).Run("publish jobs kept")
	harness.Must(t, os.WriteFile(path, []byte(strings.Replace(jobs, "5}}", `9}}, {"vhost": "/", "name": "new"}`, 1)), 0o600))
	b.Restart(t, syscall.SIGKILL)
	b.WantLogged(t, "kept the existing queue 'jobs'")
	harness.Equal(t, "queues", b.Console(t).Column("name", "queues"), []string{"jobs", "new"})
	harness.Equal(t, "messages", b.Console(t).Column("payload", "peek jobs"), []string{"kept"})
}

func TestAFolderOfDefinitionsIsImportedAtStartAndByTheCommand(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"10-shop.json": shopDefinitions, "20-more.json": `{"queues": [{"vhost": "shop", "name": "sent"}, {"vhost": "shop", "name": "amq.left-over"}]}`, "README": "Ours",
	} {
		harness.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	admin := harness.Private(t).Console(t)
	t.Run("at start", func(t *testing.T) {
		b := harness.Private(t, "--definitions", folder)
		b.WantLogged(t, "ignored 'README'")
		harness.Equal(t, "queues", b.Console(t).Column("name", "queues --all-vhosts"), []string{"paid", "sent"})
	})
	_, foretold, err := admin.Try("definitions import --dry-run", folder)
	harness.Must(t, err)
	harness.Equal(t, "vhosts after a dry run", admin.Column("name", "vhosts"), []string{"/"})
	_, warnings, err := admin.Try("definitions import", folder)
	harness.Must(t, err)
	for _, name := range []string{"README", "ha-mode", "amq.left-over"} {
		harness.Equal(t, "warned of "+name, strings.Contains(foretold, name) && strings.Contains(warnings, name), true)
	}
	harness.Equal(t, "queues", admin.Column("name", "queues --all-vhosts"), []string{"paid", "sent"})
	admin.Reading(badDefinitions).WantFailure("spoilt", "definitions import - --dry-run")
}

func TestAProtectedVHostOutlastsACrash(t *testing.T) {
	b := harness.Private(t)
	b.Console(t).Reading(`{"vhosts": [{"name": "live", "metadata": {"protected_from_deletion": true}}]}`).Run("definitions import -")
	b.Restart(t, syscall.SIGKILL)
	b.Console(t).WantShown("live classic 0 yes", "vhosts")
	status, _ := b.Request(t, "DELETE", "/api/vhosts/live", "guest", "guest")
	harness.Equal(t, "deleting it", status, 412)
	b.Console(t).Run("vhosts unprotect live")
	status, _ = b.Request(t, "DELETE", "/api/vhosts/live", "guest", "guest")
	harness.Equal(t, "deleting it without the protection", status, 204)
}

func TestAProtectedVHostOutlastsItsLeader(t *testing.T) {
	c := harness.StartCluster(t)
	first := c.AwaitWhole()
	harness.ConsoleAt(t, first.HTTPURL()).Run("vhosts protect /")
	c.Kill(first)
	survivor := c.Others(first)[0]
	c.AwaitLeader(survivor)
	status, _ := survivor.Request(t, "DELETE", "/api/vhosts/%2F", "guest", "guest")
	harness.Equal(t, "deleting it", status, 412)
}
