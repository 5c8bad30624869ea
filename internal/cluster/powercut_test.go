package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/message"
	"github.com/cairnmq/cairnmq/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitOffice opens a store on whichever node comes to lead.
func awaitOffice(t *testing.T, nodes []*Node) (leader *Node, _ *store.Store, _ *store.Recovered) {
	t.Helper()
	var office *Office
	select {
	case office = <-nodes[0].Offices():
	case office = <-nodes[1].Offices():
	case office = <-nodes[2].Offices():
	case <-time.After(30 * time.Second):
		t.Fatal("no node came to lead")
	}
	s, recovered, err := store.Open(store.Options{Replica: office.node.Replica, Replicate: office.Replicate})
	must(t, err)
	return office.node, s, recovered
}

func (n *Node) base() (index uint64) {
	_ = n.ask(func(c *core) error { index = c.BaseIndex; return nil })
	return index
}

// Killing a process cannot show a missing sync, nor a log that was truncated past what the replica had flushed.
func TestAPowerCutOfEveryNodeLosesNothingCommitted(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a loopback address for each node")
	}
	addresses, disks := map[string]string{}, map[string]*vfs.MemFS{}
	subnet := fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256))
	for i, name := range []string{"a", "b", "c"} {
		addresses[name], disks[name] = net.JoinHostPort(fmt.Sprint(subnet, i+1), "25672"), vfs.NewCrashableMem()
	}
	committed, filler := 0, message.NewTable(message.Field{Name: "filler", Value: message.String(strings.Repeat("x", 4<<10))})
	for round := range 4 {
		var nodes []*Node
		for name, disk := range disks {
			n, err := Start(Config{
				Name: name, Addresses: addresses, Secret: []byte("secret"), LogSize: 32 << 10, Log: zerolog.Nop(),
				Store: store.Options{Dir: "data", FS: disk, MemTableSize: 2 << 20},
			})
			must(t, err)
			nodes = append(nodes, n)
		}
		leader, s, recovered := awaitOffice(t, nodes)
		if len(recovered.Definitions) < committed {
			t.Fatalf("after %d power cuts there are %d of %d commits", round, len(recovered.Definitions), committed)
		}
		committed = len(recovered.Definitions)
		// Every second round goes on until the log has been truncated.
		for base, least := leader.base(), committed+50; committed < least || round%2 == 1 && leader.base() == base; committed++ {
			s.Gate.RLock()
			s.Define(s.NewID(), filler)
			s.Gate.RUnlock()
			if err := s.Sync(); errors.Is(err, ErrDeposed) {
				break // a busy machine can cause an election
			} else {
				must(t, err)
			}
			time.Sleep(time.Millisecond)
		}
		for name, disk := range disks {
			disks[name] = disk.CrashClone(vfs.CrashCloneCfg{})
		}
		_ = s.Close() // what follows the cut does not count
		for _, n := range nodes {
			n.end(errStopped)
		}
		for _, n := range nodes {
			must(t, n.Stop())
		}
	}
	if committed < 50 {
		t.Fatalf("only %d commits were made", committed)
	}
}
