package harness

import (
	"bytes"
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// The tests of repairs publish RepairCount messages, and damage the one numbered RepairLost.
const (
	RepairCount = 20
	RepairLost  = 18
)

func RepairBody(n int) []byte { return Noise(n, 1000) }

func (c *Client) SendForRepair() {
	c.Must(c.DeclareQueue("q", Traits{}))
	for n := range RepairCount {
		c.Send("q", string(RepairBody(n)))
	}
}

// WantRepaired repairs a stopped broker's folder that has lost one message, and starts it alone on the new one.
func (b *Broker) WantRepaired(t *testing.T, damaged string, more ...string) {
	console, dataDir := ConsoleAt(t, ""), b.DataDir
	b.DataDir = dataDir + "-repaired"
	defer func() { b.DataDir = dataDir }()
	stdout, _, err := console.Try("check --data-dir", dataDir)
	Equal(t, "the check fails and names the log", err != nil && strings.Contains(stdout, damaged+" is damaged"), true)
	console.WantFailure("is not empty", "repair --data-dir", dataDir, "--to", dataDir)
	said := console.Run("repair --data-dir", dataDir, "--to", b.DataDir)
	for _, want := range append(more, damaged+" is damaged", "Lost 1 of 20 messages from queue 'q' in vhost '/'", "Saved 19 messages", "deletions and changes of rights may be undone") {
		Equal(t, fmt.Sprintf("%q is in %q", want, said), strings.Contains(said, want), true)
	}
	console.WantShown("Found no damage", "check --data-dir", b.DataDir)

	b.Start(t)
	console.WantFailure("in use", "check --data-dir", b.DataDir)
	c := b.Connect(t)
	Equal(t, "messages", c.Inspect("q").Messages, RepairCount-1)
	for n := range RepairCount {
		if n != RepairLost {
			d, _, err := c.Get("q", true)
			Must(t, err)
			Equal(t, fmt.Sprint("message ", n, " is there, as perhaps delivered before"), bytes.Equal(d.Body, RepairBody(n)) && d.Redelivered, true)
		}
	}
	b.Stop(t, syscall.SIGTERM)
}
