package cluster

import (
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
	"github.com/cairnmq/cairnmq/store/kv"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// machine has a disk in memory, whose power can be cut and whose writes can fail or wait.
type machine struct {
	*Node
	name      string
	addresses map[string]string
	disk      *vfs.MemFS
	onWrite   atomic.Pointer[func(path string) error]
	stop      func() error
	// readsUpTo is the newest format of the release that it plays.
	readsUpTo kv.Format
}

// startThree makes the test parallel.
func startThree(t *testing.T) []*machine {
	return startReleases(t, store.NewestFormat, store.NewestFormat, store.NewestFormat)
}

// startReleases is startThree, given the newest format that each node reads.
func startReleases(t *testing.T, reads ...kv.Format) (machines []*machine) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a loopback address for each node")
	}
	t.Parallel()
	addresses, subnet := map[string]string{}, fmt.Sprintf("127.%d.%d.", 1+mathrand.N(254), mathrand.N(256))
	for i, name := range []string{"a", "b", "c"} {
		addresses[name] = net.JoinHostPort(fmt.Sprint(subnet, i+1), "25672")
		machines = append(machines, &machine{name: name, addresses: addresses, disk: vfs.NewCrashableMem(), readsUpTo: reads[i]})
	}
	for _, m := range machines {
		m.start(t)
	}
	return machines
}

// inEachFormat runs a test for both forms of the log.
func inEachFormat(t *testing.T, test func(*testing.T, kv.Format)) {
	t.Parallel()
	for _, format := range []kv.Format{kv.FirstFormat, store.NewestFormat} {
		t.Run("format "+format.String(), func(t *testing.T) { test(t, format) })
	}
}

func awaitLogFormat(t *testing.T, machines []*machine, format kv.Format) {
	await(t, "the logs have the cluster's format", func() bool {
		return !slices.ContainsFunc(machines, func(m *machine) bool { return read(m.Node, func(c *core) bool { return c.Lags(format) }) })
	})
}

func (m *machine) configOn(disk vfs.FS) Config {
	folder := store.Options{Dir: "data", FS: disk, MemTableSize: 2 << 20}.Folder()
	folder.Layout.Format = m.readsUpTo
	return Config{Name: m.name, Addresses: m.addresses, Secret: []byte("secret"), LogSize: 32 << 10, Log: zerolog.Nop(), Folder: folder}
}

func (m *machine) start(t *testing.T) {
	t.Helper()
	disk := errorfs.Wrap(m.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hook := m.onWrite.Load(); hook != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			return (*hook)(op.Path)
		}
		return nil
	}))
	n, err := Start(m.configOn(disk))
	must(t, err)
	stop := sync.OnceValue(func() error {
		n.end(errStopped) // or the last would wait for another to take the lead
		return n.Stop()
	})
	m.Node, m.stop = n, stop
	t.Cleanup(func() { _ = stop() })
}

// hold makes writes to some files wait until they are mended.
func (m *machine) hold(files string) (waiting <-chan struct{}, mend func()) {
	arrived, mended := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	m.onWrite.Store(new(func(file string) error {
		if held, _ := path.Match(files, file); held {
			arrive()
			<-mended
		}
		return nil
	}))
	return arrived, sync.OnceFunc(func() { close(mended) })
}

func without(machines []*machine, not *Node) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return m.Node == not })
}

// leaderStore is a store on a leader.
type leaderStore struct {
	*store.Store
	*Office
	// commits counts those that it found, and those that it has made.
	commits int
}

// awaitOffice opens a store on whichever node comes to lead.
func awaitOffice(t *testing.T, machines []*machine) *leaderStore {
	t.Helper()
	r := &leaderStore{}
	await(t, "a node leads", func() bool {
		return slices.ContainsFunc(machines, func(m *machine) bool {
			select {
			case r.Office = <-m.Offices():
			default:
			}
			return r.Office != nil
		})
	})
	s, recovered, err := store.Open(store.Options{Replica: r.group.node.Replica, Replicate: r.Replicate})
	must(t, err)
	r.Store, r.commits = s, len(recovered.Definitions)
	t.Cleanup(func() { _ = s.Close() }) // it fails if the office has ended
	return r
}

// commit stores so many KiB, which hardly compress.
func (r *leaderStore) commit(size int) error {
	var filler strings.Builder
	for filler.Len() < size<<10 {
		filler.WriteString(rand.Text())
	}
	r.Gate.RLock()
	r.Define(r.NewID(), message.NewTable(message.Field{Name: "filler", Value: message.String(filler.String())}))
	r.Gate.RUnlock()
	err := r.Sync()
	if err == nil {
		r.commits++
	}
	return err
}

// read looks at the state of Raft's goroutine.
func read[T any](n *Node, look func(*core) T) (seen T) {
	_ = n.ask(func(c *core) error { seen = look(c); return nil })
	return seen
}

func (n *Node) base() uint64 { return read(n, func(c *core) uint64 { return c.BaseIndex }) }

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error with %q", err, cause)
	}
}
