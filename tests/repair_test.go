package tests

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// damageMessage changes a byte of a message in the log that has it, and returns the log's path.
func damageMessage(t *testing.T, dir string, body []byte) string {
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	must(t, err)
	for _, path := range slices.Backward(logs) {
		content, err := os.ReadFile(path)
		must(t, err)
		if at := bytes.Index(content, body[:16]); at >= 0 {
			content[at] ^= 1
			must(t, os.WriteFile(path, content, 0o600))
			return path
		}
	}
	t.Fatal("no log has the message")
	return ""
}

func wantNoStart(t *testing.T, args []string, causes ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	serve, err := command(ctx, args)
	must(t, err)
	log, err := serve.CombinedOutput()
	if err == nil || ctx.Err() != nil || slices.ContainsFunc(causes, func(cause string) bool { return !strings.Contains(string(log), cause) }) {
		t.Fatalf("the broker ended with %v, and should have said %q:\n%s", err, causes, log)
	}
}

const repairCount, repairLost = 20, 18

func repairBody(n int) []byte { return noise(n, 1000) }

func (c *client) sendForRepair() {
	c.must(c.declareQueue("q", traits{}))
	for n := range repairCount {
		c.send("q", string(repairBody(n)))
	}
}

// wantRepaired repairs a stopped broker's folder that has lost one message, and starts it alone on the new one.
func (b *broker) wantRepaired(t *testing.T, damaged string, more ...string) {
	console, dataDir := consoleAt(t, ""), b.dataDir
	b.dataDir = dataDir + "-repaired"
	defer func() { b.dataDir = dataDir }()
	stdout, _, err := console.try("check --data-dir", dataDir)
	equal(t, "the check fails and names the log", err != nil && strings.Contains(stdout, damaged+" is damaged"), true)
	console.wantFailure("is not empty", "repair --data-dir", dataDir, "--to", dataDir)
	said := console.run("repair --data-dir", dataDir, "--to", b.dataDir)
	for _, want := range append(more, damaged+" is damaged", "Lost 1 of 20 messages from queue 'q' in vhost '/'", "Saved 19 messages", "deletions and changes of rights may be undone") {
		equal(t, fmt.Sprintf("%q is in %q", want, said), strings.Contains(said, want), true)
	}
	console.wantShown("Found no damage", "check --data-dir", b.dataDir)

	b.start(t)
	console.wantFailure("in use", "check --data-dir", b.dataDir)
	c := b.connect(t)
	equal(t, "messages", c.inspect("q").Messages, repairCount-1)
	for n := range repairCount {
		if n != repairLost {
			d, _, err := c.Get("q", true)
			must(t, err)
			equal(t, fmt.Sprint("message ", n, " is there, as perhaps delivered before"), bytes.Equal(d.Body, repairBody(n)) && d.Redelivered, true)
		}
	}
	b.stop(t, syscall.SIGTERM)
}

func TestADamagedLogStopsTheStartAndARepairSavesTheRest(t *testing.T) {
	b := unstarted(t)
	consoleAt(t, "").wantFailure("no broker has kept data in it", "check --data-dir", t.TempDir())
	b.start(t)
	b.connect(t).sendForRepair()
	b.stop(t, syscall.SIGKILL)
	damaged := damageMessage(t, b.dataDir, repairBody(repairLost))
	wantNoStart(t, b.serveArgs(), damaged+" is damaged", "cairnmq repair")
	b.wantRepaired(t, damaged)
}

func TestANodeWithADamagedLogStaysOutAndTheClusterLosesNothing(t *testing.T) {
	c := startCluster(t)
	leader := c.awaitWhole()
	follower, absent := c.others(leader)[0], c.others(leader)[1]
	c.kill(absent)
	leader.connect(t).sendForRepair()
	c.kill(leader, follower)
	damaged := damageMessage(t, filepath.Join(follower.dataDir, "raft"), repairBody(repairLost))
	wantNoStart(t, c.args(follower), damaged+" is damaged", "it will join again")
	follower.wantRepaired(t, damaged, "only if the other nodes are lost")

	must(t, os.RemoveAll(follower.dataDir))
	c.start(follower, absent, leader)
	equal(t, "messages", c.awaitWhole().connect(t).inspect("q").Messages, repairCount)
}
