package broker

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
	"github.com/cairnmq/cairnmq/store/kv"
)

// leaderRig is a rig for the leader of a cluster that has format 1, since its node c is not upgraded.
type leaderRig struct {
	*rig
	replica *kv.Replica
	index   uint64
	log     strings.Builder
}

func newLeaderRig(t *testing.T) *leaderRig {
	replica, err := kv.OpenReplica(store.Options{Dir: "data", FS: vfs.NewMem(), MemTableSize: 1 << 20}.Folder())
	r := &leaderRig{rig: &rig{t: t}, replica: replica}
	r.must(err)
	r.clock.Store(startOfTests.UnixNano())
	r.lead()
	t.Cleanup(func() { r.must(errors.Join(r.broker.Close(), replica.Close())) })
	return r
}

func (r *leaderRig) lead() {
	replicate := func(changes []byte) error {
		r.index++
		return r.replica.Apply(kv.Position{Index: r.index, Term: 1}, changes)
	}
	r.openReplica(r.replica, replicate, Options{
		NodesBehind: func(store.Format) []string { return []string{"node c needs the upgrade"} },
		Log:         zerolog.New(zerolog.SyncWriter(&r.log)),
	})
}

// openReplica is open for the leader of a cluster.
func (r *rig) openReplica(replica *kv.Replica, replicate func([]byte) error, options Options) {
	options.Store = store.Options{Replica: replica, Replicate: replicate, PagingBudget: roomyBudget}
	options.Now, options.OfflineMessages = func() time.Time { return time.Unix(0, r.clock.Load()) }, offlineMessages
	var err error
	r.broker, err = Open(options)
	r.must(err)
	r.Session, err = r.broker.Connect("guest", "/")
	r.must(err)
}

// inherit has the next leader find a queue that the first release stored, without a look at its arguments.
func (r *leaderRig) inherit(name string, arguments ...any) {
	s := r.broker.shard.Store()
	r.broker.shard.View(func() {
		s.Define(s.NewID(), QueueDefinition{VHost: "/", Spec: queue.Spec{Name: name, Durable: true, Arguments: table(arguments...)}}.encode(false))
	})
	r.must(r.broker.Close())
	r.lead()
}

func TestSettingsForJobsAreRefusedByNameUntilTheClusterIsUpgraded(t *testing.T) {
	r := newLeaderRig(t)
	applying := func(d Definitions) func() error {
		return func() error { _, err := r.broker.Import(d); return err }
	}
	declaring := func(name string, arguments ...any) func() error {
		return func() error {
			_, err := r.Topology.DeclareQueue(queue.Spec{Name: name, Durable: true, Arguments: table(arguments...)})
			return err
		}
	}
	policy := func(operator bool, key string) Definitions {
		return Definitions{Policies: []Policy{{VHost: "/", Name: "p", Operator: operator, Pattern: ".", ApplyTo: applyToQueues, Definition: table(key, 5)}}}
	}
	uses := map[string]func() error{
		"x-key-concurrency":      declaring("keyed", "x-key-concurrency", 1),
		"x-deduplication-window": declaring("s", "x-queue-type", "stream", "x-deduplication-window", 1000),
		"x-rate-limit":           applying(Definitions{Queues: []QueueDefinition{{VHost: "/", Spec: queue.Spec{Name: "q", Durable: true, Arguments: table("x-rate-limit", 5)}}}}),
		"key-rate-limit":         applying(policy(false, "key-rate-limit")),
		"max-concurrency":        applying(policy(true, "max-concurrency")),
	}
	for name, use := range uses {
		want := "'" + name + "' cannot be used until all of the cluster is upgraded: node c needs the upgrade"
		if err := use(); !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", name, err)
		}
	}
	if d := r.broker.Export(); len(d.Queues)+len(d.Policies) > 0 || r.broker.OffersJobs() {
		t.Fatalf("the broker has format %v, and %v", r.broker.Format(), d)
	}
	r.declare("unrelated", "rate-limit", 5) // only a policy has that name

	r.must(r.broker.RaiseFormat(store.JobsFormat))
	for _, use := range uses {
		r.must(use())
	}
}

func TestAStoredQueueWithAJobArgumentThatIsNowRefusedOpensAndCanBeDeclaredAgain(t *testing.T) {
	r := newLeaderRig(t)
	odd := map[string][]any{
		"out of range": {"x-rate-limit", 0, "x-key-concurrency", -1, "x-deduplication-window", -5},
		"wrong type":   {"x-message-deduplication", "true", "x-key-from", 7},
		"alone":        {"x-rate-burst", 5},
	}
	for name, arguments := range odd {
		r.inherit(name, arguments...)
	}
	for _, format := range []store.Format{kv.FirstFormat, store.JobsFormat} {
		r.must(r.broker.RaiseFormat(format))
		for name, arguments := range odd {
			r.declare(name, arguments...)
			m := message.New("", name, withHeaders("x-deduplication-header", "id", queue.PartitionKeyHeader, "k"), "m")
			r.send(m, m)
			r.wantOut(name, 2)
			if _, err := r.Topology.DeclareQueue(queue.Spec{Name: "new", Arguments: table(arguments...)}); !errors.Is(err, fault.Precondition) {
				t.Errorf("a new queue with %v gives %v", arguments, err)
			}
		}
	}
}

func TestWhatWasHeldBackTakesEffectAtTheSwitch(t *testing.T) {
	r := newLeaderRig(t)
	r.inherit("window", "x-deduplication-window", 60_000)
	r.inherit("s", "x-queue-type", "stream", "x-deduplication-window", 60_000)
	r.declare("window", "x-deduplication-window", 60_000)
	r.declare("plugin", "x-message-deduplication", true)
	names := []string{"window", "s", "plugin"}
	sendTwice := func(id string, want int64) {
		t.Helper()
		for _, name := range names {
			m := message.New("", name, withHeaders("x-deduplication-header", id), id)
			r.send(m, m)
			r.quiesce()
			if counts, _ := r.counts(name); counts.Ready != want {
				t.Errorf("%s has %d messages, want %d", name, counts.Ready, want)
			}
		}
	}
	sendTwice("before", 2)
	r.inherit("keyed", "x-key-concurrency", 1)
	r.sendKeyed(run("a", 1, backlog)...)
	r.settle(queue.Acked, r.wantNext("keyed", "a01"), r.wantNext("keyed", "a02"))
	r.must(r.replica.Scan(nil, nil, func(key, _ []byte) error {
		if !strings.Contains("a"+kindsOfFormat[kv.FirstFormat], string(key[0])) {
			t.Errorf("a store of format 1 has the record %q", key)
		}
		return nil
	}))
	for _, name := range names {
		if !strings.Contains(r.log.String(), `"queue":"`+name+`","arguments":["x-`) {
			t.Errorf("the log does not name %s: %s", name, &r.log)
		}
	}

	r.must(r.broker.RaiseFormat(store.JobsFormat))
	sendTwice("after", 3)
	r.wantOut("keyed", 1)
	r.must(r.broker.Close())
	r.lead()
	sendTwice("after", 3)
}

// wantOut checks how many messages of a queue can be out at once, and then acks them.
func (r *rig) wantOut(name string, want int) {
	r.t.Helper()
	var out []Got
	for got, ok := r.get(name); ok; got, ok = r.get(name) {
		out = append(out, got)
	}
	r.settle(queue.Acked, out...)
	if len(out) != want {
		r.t.Errorf("%d messages of %s were out at once, want %d", len(out), name, want)
	}
}

func TestAPowerCutAtAnyWriteOfTheFirstStartLeavesAFolderOfFormat1Whole(t *testing.T) {
	d := loadFixture(t, "fixtures/format-1-d264770.zip")
	var mu sync.Mutex
	var cuts []*disk
	d.onWrite.Store(new(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if !testing.Short() || strings.Contains(op.Path, "cairnmq-format") {
			cuts = append(cuts, d.afterPowerCut([]int{0, 50, 100}[len(cuts)%3], uint64(len(cuts))))
		}
		return nil
	}))
	r := openRig(t, d, roomyBudget, startOfTests.UnixNano())
	r.must(r.broker.Close())
	d.onWrite.Store(nil)

	var formats []store.Format
	for _, cut := range append(cuts, d.afterPowerCut(0, 0)) {
		report, err := store.Check(t.Context(), store.Options{Dir: "data", FS: cut})
		r.must(err)
		formats = append(formats, report.Format)
		t.Run("", func(t *testing.T) { wantAllWhole(t, cut, kv.FirstFormat) })
	}
	if formats[0] != kv.FirstFormat || slices.Max(formats) != store.NewestFormat {
		t.Errorf("the cuts have the formats %v", formats)
	}
}
