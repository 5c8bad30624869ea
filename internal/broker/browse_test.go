package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// browse returns all that is ready in a queue, page by page.
func (r *rig) browse(name string, pageSize int) (all []queue.Seen) {
	r.t.Helper()
	all, err := r.search(name, Query{Limit: pageSize})
	r.must(err)
	return all
}

// search returns the items of all pages of a query.
func (r *rig) search(name string, query Query) (all []queue.Seen, err error) {
	for {
		page, err := r.Backlog.Browse(r.t.Context(), name, query)
		all, query.After = append(all, page.Items...), page.Next
		if err != nil || page.Next == nil {
			return all, err
		}
	}
}

func (r *rig) wantReady(name string, pageSize int, want ...string) {
	r.t.Helper()
	var got []string
	for _, seen := range r.browse(name, pageSize) {
		got = append(got, idOf(seen.Message))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s shows %v, want %v", name, got, want)
	}
}

func (r *rig) wantReplay(name string, which Selection, want Outcome) {
	r.t.Helper()
	if got, err := r.Backlog.Replay(r.t.Context(), name, which); got.Done != want.Done || got.Skipped != want.Skipped || want.Skips != nil && !maps.Equal(got.Skips, want.Skips) || err != nil {
		r.t.Fatalf("replay of %+v: %+v and %v, want %+v", which, got, err, want)
	}
}

func forgedDeath(queueName string) message.Table {
	death := table("queue", queueName, "reason", "rejected", "count", 1)
	return message.NewTable(message.Field{Name: "x-death", Value: message.Array(message.Nested(death))})
}

// expireInto has so many numbered messages die in a new queue "q", and wait in "dead".
func (r *rig) expireInto(count, size int, arguments ...any) {
	r.declare("dead")
	r.declare("q", deadLettersTo("dead", arguments...)...)
	for n := range count {
		r.send(message.New("", "q", persistent.WithText(message.Expiration, "0"), padded(strconv.Itoa(n), size)))
	}
	r.quiesce()
}

func TestALetterWhoseQueueIsFullOrGoneStays(t *testing.T) {
	for _, overflow := range []string{"drop-head", "reject-publish", "reject-publish-dlx"} {
		r := newRig(t, tinyBudget)
		r.expireInto(5, 8, "x-max-length", 2, "x-overflow", overflow)
		r.wantReplay("dead", Selection{}, Outcome{Done: 2, Skipped: 3, Skips: map[Skip]int{{Cause: SkipQueueFull, Queue: "q"}: 3}})
		r.wantReady("q", 9, "0", "1")
		_, err := r.Topology.DeleteQueue("q", false, false)
		r.must(err)
		r.wantReplay("dead", Selection{}, Outcome{Done: 0, Skipped: 3, Skips: map[Skip]int{{Cause: SkipQueueMissing, Queue: "q"}: 3}})
		r.declare("q", "x-queue-type", "stream")
		r.wantReplay("dead", Selection{}, Outcome{Done: 0, Skipped: 3, Skips: map[Skip]int{{Cause: SkipQueueIsStream, Queue: "q"}: 3}})
		r.wantReady("dead", 9, "2", "3", "4")
	}
}

func TestNamedMessagesThatAreNotThereAreSkipped(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.expireInto(3, 8)
	r.get("dead")
	var named []queue.Position
	for _, id := range []string{"0-0", "0-2", "0-2", "0-3", "7-0", "65535-9"} {
		position, err := queue.ParsePosition(id)
		r.must(err)
		named = append(named, position)
	}
	r.wantReplay("dead", Selection{Positions: named}, Outcome{Done: 1, Skipped: 4, Skips: map[Skip]int{{Cause: SkipNotFound}: 4}})
	r.wantReady("q", 9, "2")
	for _, id := range []string{"", "1", "0-1x", "-1-1", "00-1", "65536-0", "0-18446744073709551615"} {
		if _, err := queue.ParsePosition(id); !errors.Is(err, fault.Precondition) {
			t.Errorf("%q: %v", id, err)
		}
	}
}

func TestAReplayIntoItsOwnQueueResetsAttemptsAndEnds(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("q", deadLettersTo("q", "x-delivery-limit", 5)...)
	r.send(message.New("", "q", persistent, "a"), message.New("", "q", persistent, "b"))
	for _, outcome := range []queue.Outcome{queue.Discarded, queue.Discarded, queue.Returned} {
		got, _ := r.get("q")
		r.settle(outcome, got)
		r.quiesce()
	}
	if seen := r.browse("q", 9); seen[0].Attempts != 1 || !seen[0].Redelivered || seen[1].Redelivered {
		t.Fatalf("%+v", seen)
	}
	r.wantReplay("q", Selection{}, Outcome{Done: 2})
	if got := describeAll(r.drain("q")); !slices.Equal(got, []string{"a (rejected in q x1)", "b (rejected in q x1)"}) {
		t.Fatal(got)
	}
}

// afterSteps is a context that does something once a scan has taken so many steps.
type afterSteps struct {
	context.Context
	steps int
	do    func()
}

func (c *afterSteps) Err() error {
	c.steps--
	if c.steps == 0 {
		c.do()
	}
	return c.Context.Err()
}

func TestAReplayStopsWithItsCallerItsRightsOrItsQueue(t *testing.T) {
	const count = 20
	for name, want := range map[string]error{"caller": context.Canceled, "rights": fault.AccessRefused, "queue": fault.NotFound} {
		r := newRig(t, tinyBudget)
		r.expireInto(count, 40_000)
		ctx, cancel := context.WithCancel(t.Context())
		got, err := r.Backlog.Replay(&afterSteps{ctx, 4, map[string]func(){
			"caller": cancel,
			"rights": func() { r.permit("guest", ".*", "", ".*") },
			"queue":  func() { _, _ = r.Topology.DeleteQueue("dead", false, false) },
		}[name]}, "dead", Selection{})
		cancel()
		if !errors.Is(err, want) || got.Done == count || got.Done != len(r.drain("q")) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestReplaysBesideAConsumerAndExpiryTakeEachMessageOnce(t *testing.T) {
	const count = 150
	for _, budget := range []int64{roomyBudget, 200 << 10, tinyBudget} {
		r := newRig(t, budget)
		r.expireInto(0, 0)
		r.declare("expired")
		for n := range count {
			r.setPolicy("p", "^dead$", "message-ttl", 1000*(1+n*37%100), "dead-letter-exchange", "", "dead-letter-routing-key", "expired")
			r.send(message.New("", "q", persistent.WithText(message.Expiration, "0"), padded(strconv.Itoa(n), 9000)))
		}
		var others sync.WaitGroup
		for range 2 {
			others.Go(func() {
				for range 20 {
					r.clock.Add(int64(time.Second))
					if _, err := r.Backlog.Replay(t.Context(), "dead", Selection{Limit: 3}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		var numbers []int
		for got, ok := r.get("dead"); ok; got, ok = r.get("dead") {
			r.settle(queue.Acked, got)
			numbers = append(numbers, number(got))
			_, err := r.Backlog.Browse(t.Context(), "dead", Query{Limit: 10})
			r.must(err)
		}
		others.Wait()
		r.quiesce()
		r.wantEachOnce(count, numbers, "q", "expired")
	}
}

func (r *rig) wantEachOnce(count int, numbers []int, queues ...string) {
	r.t.Helper()
	for _, name := range queues {
		for _, got := range r.drain(name) {
			numbers = append(numbers, number(got))
		}
	}
	slices.Sort(numbers)
	if len(numbers) != count || len(slices.Compact(slices.Clone(numbers))) != count {
		r.t.Fatalf("found %v, want each of %d once", numbers, count)
	}
}

// cutsDuring returns the disk as a power cut would leave it before each sync of a function, and after it.
func (r *rig) cutsDuring(do func()) (disks []*disk) {
	var mu sync.Mutex
	cutPower := func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData {
			mu.Lock()
			defer mu.Unlock()
			disks = append(disks, r.disk.afterPowerCut(50*(len(disks)%3), uint64(len(disks))))
		}
		return nil
	}
	r.disk.onWrite.Store(&cutPower)
	do()
	r.disk.onWrite.Store(nil)
	mu.Lock()
	defer mu.Unlock()
	return append(slices.Clone(disks), r.disk.afterPowerCut(0, 0))
}

func TestAPowerCutDuringAReplayLeavesEachMessageInOnePlace(t *testing.T) {
	const count = 40
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) {
			r := newRig(t, budget)
			r.expireInto(count, 9000)
			disks := r.cutsDuring(func() { r.wantReplay("dead", Selection{}, Outcome{Done: count}) })
			for i, d := range disks {
				after := openRig(t, d, roomyBudget, r.clock.Load())
				if i == len(disks)-1 {
					after.wantReady("dead", 1)
				}
				after.wantEachOnce(count, nil, "q", "dead")
			}
		})
	}
}
