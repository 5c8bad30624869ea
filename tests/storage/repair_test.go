package storage

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// damageMessage changes a byte of a message in the log that has it, and returns the log's path.
func damageMessage(t *testing.T, dir string, body []byte) string {
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	harness.Must(t, err)
	segments, err := filepath.Glob(filepath.Join(dir, "*.segment"))
	harness.Must(t, err)
	for _, path := range slices.Backward(append(logs, segments...)) {
		content, err := os.ReadFile(path)
		harness.Must(t, err)
		if at := bytes.Index(content, body[:16]); at >= 0 {
			content[at] ^= 1
			harness.Must(t, os.WriteFile(path, content, 0o600))
			return path
		}
	}
	t.Fatal("no log has the message")
	return ""
}

func wantNoStart(t *testing.T, args []string, causes ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	serve, err := harness.Command(ctx, args)
	harness.Must(t, err)
	log, err := serve.CombinedOutput()
	if err == nil || ctx.Err() != nil || slices.ContainsFunc(causes, func(cause string) bool { return !strings.Contains(string(log), cause) }) {
		t.Fatalf("the broker ended with %v, and should have said %q:\n%s", err, causes, log)
	}
}

func TestADamagedLogStopsTheStartAndARepairSavesTheRest(t *testing.T) {
	b := harness.Unstarted(t)
	harness.ConsoleAt(t, "").WantFailure("no broker has kept data in it", "check --data-dir", t.TempDir())
	b.Start(t)
	b.Connect(t).SendForRepair()
	b.Stop(t, syscall.SIGKILL)
	damaged := damageMessage(t, b.DataDir, harness.RepairBody(harness.RepairLost))
	wantNoStart(t, b.ServeArgs(), damaged+" is damaged", "cairnmq repair")
	b.WantRepaired(t, damaged)
}

func TestANodeWithADamagedLogStaysOutAndTheClusterLosesNothing(t *testing.T) {
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	follower, absent := c.Others(leader)[0], c.Others(leader)[1]
	c.Kill(absent)
	leader.Connect(t).SendForRepair()
	c.Kill(leader, follower)
	damaged := damageMessage(t, filepath.Join(follower.DataDir, "raft"), harness.RepairBody(harness.RepairLost))
	wantNoStart(t, c.Args(follower), damaged+" is damaged", "it will join again")
	follower.WantRepaired(t, damaged, "only if the other nodes are lost")

	harness.Must(t, os.RemoveAll(follower.DataDir))
	c.Start(follower, absent, leader)
	harness.Equal(t, "messages", c.AwaitWhole().Connect(t).Inspect("q").Messages, harness.RepairCount)
}
