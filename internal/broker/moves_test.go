package broker

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// cutAtEveryWrite runs an action, and checks the broker that would start after
// a power cut before each write that it causes, and after the last.
func cutAtEveryWrite(t *testing.T, prepare func(*rig) (action func()), check func(after *rig, finished bool)) {
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) {
			r := newRig(t, budget)
			action := prepare(r)
			r.quiesce()

			var mu sync.Mutex
			var cuts []cut
			seen := map[[sha256.Size]byte]bool{}
			cutNow := func(errorfs.Op) error {
				mu.Lock()
				defer mu.Unlock()
				for _, unsynced := range []int{100, 50, 0} {
					d := r.disk.afterPowerCut(unsynced, uint64(len(cuts)))
					if content := d.fingerprint(t); !seen[content] {
						seen[content], cuts = true, append(cuts, cut{disk: d, now: r.clock.Load()})
					}
				}
				return nil
			}
			r.disk.onWrite.Store(&cutNow)
			action()
			r.quiesce()
			r.disk.onWrite.Store(nil)

			mu.Lock()
			defer mu.Unlock()
			if len(cuts) == 0 {
				t.Fatal("the action wrote nothing")
			}
			cuts = append(cuts, cut{disk: r.disk.afterPowerCut(0, 0), now: r.clock.Load()})
			for i, c := range cuts {
				t.Run(fmt.Sprint("cut ", i), func(t *testing.T) { check(openRig(t, c.disk, budget, c.now), i == len(cuts)-1) })
			}
		})
	}
}

// fingerprint spares a check of a disk that is the same as an earlier one.
func (d *disk) fingerprint(t *testing.T) [sha256.Size]byte {
	var content bytes.Buffer
	names, err := d.memory.List("data")
	for _, name := range slices.Sorted(slices.Values(names)) {
		file, openErr := d.memory.Open("data/" + name)
		err = errors.Join(err, openErr)
		if err != nil {
			break
		}
		content.WriteString(name)
		_, err = content.ReadFrom(file)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		t.Error(err)
	}
	return sha256.Sum256(content.Bytes())
}

// The moved messages span two blocks of the disk, so a commit can be torn. No more
// than that: Pebble takes quadratic time to diagnose a torn record.
const (
	moved     = 6
	movedSize = 800
)

func (r *rig) sendMoved(exchange, key string, properties func(n int) message.Properties) {
	for n := range moved {
		r.send(message.New(exchange, key, properties(n), padded(strconv.Itoa(n), movedSize)))
	}
}

func plain(int) message.Properties { return persistent }

func inTwoWaves(n int) message.Properties { return withHeaders("x-deliver-in", 1000*(1+n%2)) }

func (r *rig) twoSeconds() {
	r.advance(time.Second)
	r.advance(time.Second)
}

func (r *rig) getMoved(name string) (all []Got) {
	for range moved {
		got, _ := r.get(name)
		all = append(all, got)
	}
	return all
}

// expectEachOnce lets every wait end, and returns what the queues then have between them.
func (r *rig) expectEachOnce(names ...string) (all []Got) {
	r.t.Helper()
	r.advance(time.Hour)
	for _, name := range names {
		all = append(all, r.drainAtRest(name)...)
	}
	if got := slices.Sorted(slices.Values(idsOf(all))); fmt.Sprint(got) != "[0 1 2 3 4 5]" {
		r.t.Fatalf("%v have %v", names, got)
	}
	for _, name := range names {
		r.expectCounts(name, queue.Counts{})
	}
	if left := r.Scheduled.Count(); len(left) > 0 {
		r.t.Fatalf("%v are still scheduled", left)
	}
	return all
}

func (r *rig) expectCounts(name string, want queue.Counts) {
	r.t.Helper()
	if got, _ := r.counts(name); got != want {
		r.t.Fatalf("%s has %+v, want %+v", name, got, want)
	}
}

func TestAPowerCutDuringARelease(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		r.declare("roomy")
		r.declare("full", "x-max-length", 2, "x-overflow", "reject-publish")
		for _, name := range []string{"roomy", "full"} {
			r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: name}))
		}
		r.sendMoved("amq.fanout", "", inTwoWaves)
		return r.twoSeconds
	}, func(r *rig, _ bool) {
		r.expectEachOnce("roomy")
		r.expectEachOnce("full")
	})
}

func TestAPowerCutDuringAnEarlyRelease(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		r.declare("q")
		r.sendMoved("", "q", inTwoWaves)
		page, err := r.Scheduled.List(ScheduledFilter{}, ScheduledPage{}.Last, 1)
		r.must(err)
		return func() { r.must(r.Scheduled.Release(page.Items[0].ID)) }
	}, func(r *rig, finished bool) {
		if finished {
			r.expectCounts("q", queue.Counts{Ready: 1})
		}
		r.expectEachOnce("q")
	})
}

func deliverForRetry(r *rig) []Got {
	r.declare("q", "x-delayed-retry-type", "all", "x-delayed-retry-min", 1000)
	r.sendMoved("", "q", plain)
	return r.getMoved("q")
}

func countRetried(deliveries []Got) (n int64) {
	for _, got := range deliveries {
		attempts, _ := got.Message.Headers().Get("x-delivery-count").Int()
		n += attempts
	}
	return n
}

func TestAPowerCutAsARetryStartsToWait(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		deliveries := deliverForRetry(r)
		return func() { r.settle(queue.Returned, deliveries...) }
	}, func(r *rig, finished bool) {
		counts, _ := r.counts("q")
		if counts.Ready+counts.Delayed != moved || finished && counts.Ready > 0 {
			r.t.Fatalf("the queue has %+v", counts)
		}
		if retried := countRetried(r.expectEachOnce("q")); retried < counts.Delayed || retried > moved {
			r.t.Fatalf("%d waited, and %d attempts were counted", counts.Delayed, retried)
		}
	})
}

func TestAPowerCutAsARetryFallsDue(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		r.settle(queue.Returned, deliverForRetry(r)...)
		return r.twoSeconds
	}, func(r *rig, _ bool) {
		if retried := countRetried(r.expectEachOnce("q")); retried != moved {
			r.t.Fatalf("%d attempts were counted", retried)
		}
	})
}

func TestAPowerCutDuringADeadLetterMove(t *testing.T) {
	// Every second message expires before the one ahead of it.
	expiring := func(n int) message.Properties {
		return persistent.WithText(message.Expiration, strconv.Itoa(2000-n%2*1000))
	}
	for name, prepare := range map[string]func(*rig) func(){
		"expired": func(r *rig) func() {
			r.declare("q", deadLettersTo("dead")...)
			r.sendMoved("", "q", expiring)
			return r.twoSeconds
		},
		"expired while waiting for a retry": func(r *rig) func() {
			r.declare("q", deadLettersTo("dead", "x-delayed-retry-type", "all", "x-delayed-retry-min", 9000)...)
			r.sendMoved("", "q", expiring)
			r.settle(queue.Returned, r.getMoved("q")...)
			return r.twoSeconds
		},
		"rejected": func(r *rig) func() {
			r.declare("q", deadLettersTo("dead")...)
			r.sendMoved("", "q", plain)
			deliveries := r.getMoved("q")
			return func() { r.settle(queue.Discarded, deliveries...) }
		},
		"over the delivery limit": func(r *rig) func() {
			r.declare("q", deadLettersTo("dead", "x-delivery-limit", 0)...)
			r.sendMoved("", "q", plain)
			deliveries := r.getMoved("q")
			return func() { r.settle(queue.Failed, deliveries...) }
		},
		"stranded, then routed": func(r *rig) func() {
			r.declare("q", "x-dead-letter-exchange", "amq.fanout", "x-dead-letter-strategy", "at-least-once")
			r.sendMoved("", "q", expiring)
			return func() {
				r.twoSeconds()
				r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: "dead"}))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			cutAtEveryWrite(t, func(r *rig) func() {
				r.declare("dead")
				return prepare(r)
			}, func(r *rig, finished bool) {
				if finished {
					r.expectCounts("dead", queue.Counts{Ready: moved})
				}
				r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: "dead"}))
				r.expectEachOnce("q", "dead")
			})
		})
	}
}

func TestAPowerCutAsHeldMessagesEnter(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		r.declare("q", "x-max-length", 2, "x-overflow", "reject-publish")
		r.sendMoved("", "q", inTwoWaves)
		r.twoSeconds()
		r.expectCounts("q", queue.Counts{Ready: 2, Held: moved - 2})
		return func() {
			for range 3 {
				r.get("q") // which makes room, and removes nothing
				r.quiesce()
			}
		}
	}, func(r *rig, _ bool) {
		if got := idsOf(r.expectEachOnce("q")); fmt.Sprint(got) != "[0 2 4 1 3 5]" {
			r.t.Fatalf("the order is %v", got)
		}
	})
}

// An AMQP transaction is one such batch.
func TestAPowerCutLeavesABatchWholeOrNotAtAll(t *testing.T) {
	const (
		before = "in [0 1 2 3 4 5] left [] right [] dead [] later []"
		after  = "in [4 5] left [both] right [both] dead [2 3] later [delayed]"
	)
	cutAtEveryWrite(t, func(r *rig) func() {
		r.declare("in", deadLettersTo("dead")...)
		for _, name := range []string{"left", "right", "dead", "later"} {
			r.declare(name)
		}
		for _, name := range []string{"left", "right"} {
			r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: name}))
		}
		r.sendMoved("", "in", plain)
		deliveries := r.getMoved("in")
		return func() {
			batch := r.NewBatch()
			for _, m := range []message.Message{
				message.New("amq.fanout", "", persistent, padded("both", 5*movedSize)),
				message.New("", "later", withHeaders("x-deliver-in", 1000), "delayed"),
			} {
				_, err := batch.Publish(m, false)
				r.must(err)
			}
			// A commit that is asked for halfway has to wait for the rest.
			r.broker.Notify(batch.Ticket(), store.WaiterFunc(func() {}))
			for i, outcome := range []queue.Outcome{queue.Acked, queue.Acked, queue.Discarded, queue.Discarded, queue.Failed} {
				batch.Settle(deliveries[i].From, outcome, deliveries[i].Ref)
			}
			r.must(batch.Commit())
		}
	}, func(r *rig, finished bool) {
		r.advance(time.Hour)
		var state []string
		for _, name := range []string{"in", "left", "right", "dead", "later"} {
			state = append(state, fmt.Sprint(name, " ", idsOf(r.drainAtRest(name))))
		}
		if got := strings.Join(state, " "); got != after && (finished || got != before) {
			r.t.Fatalf("the queues have: %s", got)
		}
	})
}

// To the first release, the headers of a name were like any other, so a stored message may have them.
func TestAMoveTakesNoNoticeOfAScheduleNameInAStoredMessage(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.declare("out")
	batch := r.NewBatch()
	batch.Enter()
	q, err := r.vhost.plane.Queue("q")
	r.must(err)
	q.Endpoint().Accept(batch, queue.Arrival{Message: message.New("", "out", withHeaders("x-schedule-name", "old"), "kept")})
	r.must(batch.Commit())
	r.wantOutcome(1, nil)(r.Backlog.Move(t.Context(), "q", Selection{}, MoveTarget{}))
	r.wantReady("out", 9, "kept")
}

func TestTheIDOfADeletedQueuesMessageNamesNoneOfItsSuccessor(t *testing.T) {
	r := newRig(t, roomyBudget)
	for _, restarts := range []bool{false, true} {
		r.fillWith("q", 3, 8)
		stale := Selection{Positions: []queue.Position{r.browse("q", 3)[2].Position}}
		_, err := r.Topology.DeleteQueue("q", false, false)
		r.must(err)
		if restarts {
			r.restart(true, 0)
		}
		r.fillWith("q", 3, 8)
		r.wantOutcome(0, map[Skip]int{{Cause: SkipNotFound}: 1})(r.Backlog.Delete(t.Context(), "q", stale))
	}
}
