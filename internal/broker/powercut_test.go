package broker

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.uber.org/goleak"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// ledger is what the clients of a broker know.
type ledger struct {
	mu        sync.Mutex
	confirmed int // every id below it
	acked     map[int]bool
	delivered map[int]bool
}

func (l *ledger) record(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// cut is a power cut. What was confirmed or delivered is read before it, and
// what was acked after it, so each is on the safe side.
type cut struct {
	disk             *disk
	now              int64
	confirmed        int
	acked, delivered map[int]bool
}

func number(got Got) int {
	n, _ := strconv.Atoi(idOf(got.Message))
	return n
}

// Messages fan out to "work", where a consumer acks or rejects them, to "wait",
// where they expire, and to "keep". Dead letters go to "rejected" and "expired".
func TestAPowerCutUnderLoadLosesNothingConfirmed(t *testing.T) {
	for seed, budget := range []int64{roomyBudget, 256 << 10, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) {
			r := newRig(t, budget)
			r.must(r.Topology.DeclareExchange(exchange.Spec{Name: "all", Type: "fanout", Durable: true}))
			r.declare("rejected")
			r.declare("expired")
			r.declare("keep")
			r.declare("work", deadLettersTo("rejected")...)
			r.declare("wait", deadLettersTo("expired", "x-message-ttl", 30)...)
			for _, name := range []string{"keep", "work", "wait"} {
				r.must(r.Topology.Bind(Binding{Source: "all", Destination: name}))
			}
			for i, c := range cutsUnderLoad(r, rand.New(rand.NewPCG(uint64(seed), 1))) {
				t.Run(fmt.Sprint("cut ", i), func(t *testing.T) { checkCut(t, c) })
			}
		})
	}
}

func cutsUnderLoad(r *rig, random *rand.Rand) (cuts []cut) {
	const rounds, roundsPerCut = 48, 8
	known := &ledger{acked: map[int]bool{}, delivered: map[int]bool{}}
	worker, err := r.consume("work", queue.Consumer{Prefetch: 20})
	r.must(err)
	var cutting sync.WaitGroup
	next := 0
	for round := range rounds {
		if round%roundsPerCut == roundsPerCut-1 {
			unsynced := []int{0, 0, 50}[round/roundsPerCut%3]
			cutting.Go(func() {
				var c cut
				known.record(func() { c.confirmed, c.delivered = known.confirmed, maps.Clone(known.delivered) })
				c.disk, c.now = r.disk.afterPowerCut(unsynced, uint64(round)), r.clock.Load()
				known.record(func() { c.acked = maps.Clone(known.acked); cuts = append(cuts, c) })
			})
		}
		var burst []message.Message
		for range 1 + random.IntN(20) {
			size := []int{8, 8, 900, 900, 30_000}[random.IntN(5)]
			burst = append(burst, message.New("all", "", persistent, padded(strconv.Itoa(next), size)))
			next++
		}
		r.send(burst...)
		known.record(func() { known.confirmed = next })
		for _, got := range worker.take() {
			outcome := []queue.Outcome{queue.Acked, queue.Discarded}[number(got)%2]
			known.record(func() { known.delivered[number(got)], known.acked[number(got)] = true, outcome == queue.Acked })
			r.settle(outcome, got)
		}
		r.clock.Add(int64(10 * time.Millisecond))
	}
	cutting.Wait()
	return cuts
}

func checkCut(t *testing.T, c cut) {
	r := openRig(t, c.disk, roomyBudget, c.now)
	content := map[string][]int{}
	for _, name := range []string{"keep", "work", "rejected", "wait", "expired"} {
		for _, got := range r.drain(name) {
			content[name] = append(content[name], number(got))
			if name == "work" && c.delivered[number(got)] && !got.Redelivered {
				t.Errorf("message %d was delivered before the cut, and is not flagged", number(got))
			}
		}
		if !slices.IsSorted(content[name]) {
			t.Errorf("%s is out of order: %v", name, content[name])
		}
	}
	copies := func(id int, names ...string) (n int) {
		for _, name := range names {
			for _, held := range content[name] {
				if held == id {
					n++
				}
			}
		}
		return n
	}
	// A fan-out is atomic, so whatever "keep" has, confirmed or not, the others have too.
	for id := range max(c.confirmed, len(content["keep"])) {
		kept, worked, waited := copies(id, "keep"), copies(id, "work", "rejected"), copies(id, "wait", "expired")
		if kept != 1 || waited != 1 || worked > 1 || worked == 0 && !c.acked[id] {
			t.Fatalf("message %d (%d confirmed, acked: %t) has %d, %d and %d copies", id, c.confirmed, c.acked[id], kept, worked, waited)
		}
	}
}

func TestDefinitionsAndPurgesAreOnDiskWhenTheyReturn(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.restart(true, 0)
	r.must(r.Topology.Bind(Binding{Source: "amq.direct", Destination: "q", Key: "k"}))
	r.restart(true, 0)
	if !r.send(message.New("amq.direct", "k", persistent, "a"))[0].Routed {
		t.Fatal("the binding was lost")
	}
	if purged, err := r.Backlog.Purge("q"); purged.Ready != 1 || err != nil {
		t.Fatalf("purged %d: %v", purged, err)
	}
	r.restart(true, 0)
	if left := idsOf(r.drain("q")); left != nil {
		t.Fatalf("%v came back after the purge", left)
	}
}

func TestAPowerCutAsTheManifestChangesLeavesAFolderThatOpens(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	var cuts []*disk
	cutAtMarker := func(op errorfs.Op) error {
		if op.Kind == errorfs.OpRemove && strings.Contains(op.Path, "marker.manifest") {
			for seed := range uint64(16) {
				cuts = append(cuts, r.disk.afterPowerCut(50, seed))
			}
		}
		return nil
	}
	r.disk.onWrite.Store(&cutAtMarker)
	r.restart(false, 0)
	r.must(r.broker.Close())
	if len(cuts) == 0 {
		t.Fatal("the restart made no new manifest")
	}
	for _, d := range cuts {
		if _, exists := openRig(t, d, roomyBudget, r.clock.Load()).counts("q"); !exists {
			t.Fatal("the queue was lost")
		}
	}
}

func TestAFailedSyncStopsTheBrokerAndConfirmsNothing(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.send(message.New("", "q", persistent, "confirmed"))
	failSyncs := func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") {
			return errorfs.ErrInjected
		}
		return nil
	}
	r.disk.onWrite.Store(&failSyncs)
	for range 2 {
		if _, err := r.publish(message.New("", "q", persistent, "lost")); err == nil || !strings.Contains(err.Error(), "injected error") {
			t.Fatalf("a publish whose sync failed returned %v", err)
		}
	}
	<-r.broker.Halted()
	after := openRig(t, r.disk.afterPowerCut(0, 0), roomyBudget, r.clock.Load())
	if got := idsOf(after.drain("q")); !slices.Equal(got, []string{"confirmed"}) {
		t.Fatalf("the queue holds %v", got)
	}
	if err := r.broker.Close(); err == nil {
		t.Fatalf("closing the failed broker returned %v", err)
	}
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	earlier := goleak.IgnoreCurrent()
	r := newRig(t, tinyBudget)
	r.declare("q", "x-message-ttl", 1000)
	r.send(message.New("", "q", persistent, "a"))
	r.must(r.broker.Close())
	goleak.VerifyNone(t, earlier)
}
