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

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// fillWith declares a queue, and sends it so many numbered messages that all have the id "same".
func (r *rig) fillWith(name string, count, size int, arguments ...any) {
	r.declare(name, arguments...)
	var all []message.Message
	for n := range count {
		all = append(all, message.New("", name, withHeaders("odd", n%2 == 1).WithText(message.MessageID, "same"), padded(strconv.Itoa(n), size)))
	}
	r.send(all...)
	r.quiesce()
}

// wantOutcome returns a check of what a call has done and skipped.
func (r *rig) wantOutcome(done int, skips map[Skip]int) func(Outcome, error) {
	return func(got Outcome, err error) {
		r.t.Helper()
		if err != nil || got.Done != done || !maps.Equal(got.Skips, skips) {
			r.t.Fatalf("%+v and %v, want %d done and the skips %v", got, err, done, skips)
		}
	}
}

func (r *rig) bindAll(source, key string, queues ...string) {
	for _, name := range queues {
		r.must(r.Topology.Bind(Binding{Source: source, Destination: name, Key: key}))
	}
}

var oddOnes = queue.Filter{Headers: []queue.HeaderMatch{{Name: "odd", Value: "true"}}}

func TestAMoveReachesAllItsDestinationsOrNone(t *testing.T) {
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		r := newRig(t, budget)
		r.fillWith("q", 10, 9000)
		r.declare("once", "x-deduplication-window", 60_000)
		r.declare("short", "x-max-length", 3)
		r.declare("log", "x-queue-type", "stream", "x-deduplication-window", 60_000)
		r.wantOutcome(0, map[Skip]int{{Cause: SkipNoRoute}: 10})(r.Backlog.Move(t.Context(), "q", Selection{}, MoveTarget{Exchange: "amq.direct"}))
		r.bindAll("amq.direct", "new", "once", "short", "log")
		for _, dryRun := range []bool{true, false} {
			r.wantOutcome(3, map[Skip]int{{Cause: SkipQueueFull, Queue: "short"}: 2})(
				r.Backlog.Move(t.Context(), "q", Selection{Filter: oddOnes, DryRun: dryRun}, MoveTarget{Exchange: "amq.direct", Key: new("new")}))
		}
		for _, to := range []MoveTarget{{Queue: "missing"}, {Exchange: "missing"}} {
			if _, err := r.Backlog.Move(t.Context(), "q", Selection{}, to); !errors.Is(err, fault.NotFound) {
				t.Fatalf("%+v: %v", to, err)
			}
		}
		r.restart(true, 0)
		r.wantReady("q", 3, "0", "2", "4", "6", "7", "8", "9")
		r.wantReady("once", 9, "1", "3", "5")
		r.wantReady("short", 9, "1", "3", "5")
		logged, _ := r.counts("log")
		if m := r.browse("once", 1)[0].Message; m.Exchange() != "amq.direct" || m.Key() != "new" || logged.Ready != 3 {
			t.Fatalf("the address is %s and %s, and the stream has %+v", m.Exchange(), m.Key(), logged)
		}
		if slices.ContainsFunc(r.drain("q"), func(got Got) bool { return got.Redelivered }) {
			t.Fatal("a message that stayed is flagged")
		}
	}
}

func TestNoMessageOvertakesOneThatFoundItsTargetFull(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.fillWith("q", 6, 70_000)
	r.declare("short", "x-max-length", 2)
	makeRoom := func(soFar Outcome) {
		if soFar.Skipped == 1 {
			r.drain("short")
		}
	}
	r.wantOutcome(2, map[Skip]int{{Cause: SkipQueueFull, Queue: "short"}: 4})(
		r.Backlog.Move(t.Context(), "q", Selection{Progress: makeRoom}, MoveTarget{Queue: "short"}))
	r.wantReady("short", 9)
	_, err := r.consume("short", queue.Consumer{})
	r.must(err)
	r.wantOutcome(4, nil)(r.Backlog.Move(t.Context(), "q", Selection{}, MoveTarget{Queue: "short"}))
}

func TestAMoveToItsOwnFullQueueEndsAndKeepsItsIDs(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("q", "x-max-length", 3, "x-overflow", "reject-publish", "x-message-deduplication", true)
	withID := func(id string) message.Message {
		return message.New("", "q", withHeaders("x-deduplication-header", id), id)
	}
	r.send(withID("a"), withID("b"), withID("c"))
	r.wantOutcome(1, nil)(r.Backlog.Move(t.Context(), "q", Selection{Limit: 1}, MoveTarget{Queue: "q"}))
	r.wantOutcome(3, nil)(r.Backlog.Move(t.Context(), "q", Selection{}, MoveTarget{}))
	r.wantReady("q", 9, "b", "c", "a")
	if !r.send(withID("a"))[0].Repeat {
		t.Fatal("the message no longer holds its id")
	}
}

func TestALetterIsMovedByAnExchangeToWhereItExpired(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.expireInto(2, 8)
	r.wantOutcome(2, nil)(r.Backlog.Move(t.Context(), "dead", Selection{}, MoveTarget{Key: new("q")}))
	r.wantReady("q", 9, "0", "1")
}

func TestAMoveNeedsTheRightsOfAPublish(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.declare("out")
	r.bindAll("amq.fanout", "", "q")
	r.bindAll("amq.topic", "#", "out")
	copied := persistent.WithHeaders(message.NewTable(message.Field{Name: "CC", Value: message.Array(message.String("secret"))}))
	r.send(message.New("amq.fanout", "public", persistent, "plain"), message.New("amq.fanout", "secret", persistent, "secret"),
		message.New("amq.fanout", "public", copied, "copied"), message.New("amq.fanout", "public", persistent.WithText(message.UserID, "guest"), "signed"))
	ann := r.login("ann").Backlog
	r.permit("ann", "", "amq.topic", "^q$")
	r.apply(Definitions{TopicPermissions: []TopicPermission{{"/", "ann", "amq.topic", "^(?!secret)", ""}}})
	for _, to := range []MoveTarget{{Queue: "out"}, {Exchange: "amq.fanout"}, {Exchange: "amq.topic", Key: new("secret")}} {
		if _, err := ann.Move(t.Context(), "q", Selection{}, to); !errors.Is(err, fault.AccessRefused) {
			t.Errorf("%+v: %v", to, err)
		}
	}
	if _, err := ann.Delete(t.Context(), "out", Selection{}); !errors.Is(err, fault.AccessRefused) {
		t.Error(err)
	}
	r.wantOutcome(1, map[Skip]int{{Cause: SkipNotAllowed}: 2, {Cause: SkipUserID}: 1})(ann.Move(t.Context(), "q", Selection{}, MoveTarget{Exchange: "amq.topic"}))
	r.wantReady("out", 9, "plain")
}

func TestALetterFromElsewhereIsReplayedByTheCallersRights(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.declare("dead")
	letter := func(body, exchange string, properties message.Properties) message.Message {
		death := table("queue", "q", "reason", "expired", "exchange", exchange).With(message.Field{Name: "routing-keys", Value: message.Array(message.String("k"))})
		return message.New("", "dead", properties.WithHeaders(message.NewTable(message.Field{Name: "x-death", Value: message.Array(message.Nested(death))})), body)
	}
	r.send(letter("allowed", "orders", persistent), letter("foreign", "payroll", persistent), letter("too long", padded("orders", 256), persistent),
		letter("signed", "orders", persistent.WithText(message.UserID, "guest")))
	r.wantOutcome(0, map[Skip]int{{Cause: SkipNotDeadLetter}: 4})(r.Backlog.Replay(t.Context(), "dead", Selection{}))
	ann := r.login("ann").Backlog
	r.permit("ann", "", "amq.default|orders", "dead")
	r.wantOutcome(1, map[Skip]int{{Cause: SkipNotAllowed}: 1, {Cause: SkipUserID}: 1, {Cause: SkipNotDeadLetter}: 1})(ann.Replay(t.Context(), "dead", Selection{TrustXDeath: true}))
	r.wantOutcome(2, nil)(r.Backlog.Replay(t.Context(), "dead", Selection{TrustXDeath: true, Filter: queue.Filter{Reason: dlx.Expired}}))
	if m := r.browse("q", 9)[0].Message; m.Body() != "allowed" || m.Exchange() != "orders" || m.Key() != "k" || m.DeadLettered() {
		t.Fatalf("%s came by %s and %s; its history is believed: %t", m.Body(), m.Exchange(), m.Key(), m.DeadLettered())
	}
}

func TestAMoveKeepsToItsRateAndWaitsForAnAlarm(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.fillWith("q", 9, 8)
	r.declare("out")
	var shortage alarm.Alarm
	shortage.Set(alarm.Disk, true)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var doneAtWaits []int
	// A job reports before each wait, so this moves the clock only when it has to.
	progress := func(soFar Outcome) {
		switch {
		case soFar.Paused:
			r.wantReady("out", 9)
			shortage.Set(alarm.Disk, false)
		case soFar.Done == 6:
			cancel()
		case soFar.Done > 0:
			doneAtWaits = append(doneAtWaits, soFar.Done)
			r.clock.Add(int64(20 * time.Millisecond))
		}
	}
	got, err := r.Backlog.Move(ctx, "q", Selection{Rate: 100, Alarm: &shortage, Progress: progress}, MoveTarget{Queue: "out"})
	if !errors.Is(err, context.Canceled) || got.Done != 6 || got.Total != 9 || !slices.Equal(doneAtWaits, []int{2, 4}) || shortage.Raised() != nil {
		t.Fatalf("%+v and %v, with waits after %v", got, err, doneAtWaits)
	}
	r.restart(true, 0)
	r.wantReady("q", 9, "6", "7", "8")
}

func TestASearchGoesOnFromAnEmptyPage(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs many messages")
	}
	const count = 100_002
	r := newRig(t, roomyBudget)
	r.fillWith("q", count, 0)
	query := Query{Filter: queue.Filter{Contains: "100001"}, Limit: 5}
	first, err := r.Backlog.Browse(t.Context(), "q", query)
	r.must(err)
	query.After = first.Next
	second, err := r.Backlog.Browse(t.Context(), "q", query)
	if err != nil || len(first.Items) > 0 || len(second.Items) != 1 || second.Next != nil || first.Scanned+second.Scanned != count {
		t.Fatalf("%+v, and then %+v and %v", first, second, err)
	}
}

func TestStrandedLettersAreFoundAgainAfterAPass(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("out")
	r.fillWith("q", 8, 70_000, "x-dead-letter-exchange", "amq.direct", "x-dead-letter-strategy", "at-least-once", "x-overflow", "reject-publish", "x-message-ttl", 0)
	passes := 0
	causePass := func(soFar Outcome) {
		if soFar.Done == 2 && passes == 0 {
			passes++
			r.bindAll("amq.direct", "another key", "out")
			r.advance(time.Second)
		}
	}
	got, err := r.Backlog.Move(t.Context(), "q", Selection{State: queue.StateStranded, Filter: oddOnes, Progress: causePass}, MoveTarget{Queue: "out"})
	if err != nil || got.Done != 4 || got.Scanned != 8 || passes != 1 {
		t.Fatalf("%+v and %v", got, err)
	}
	r.wantReady("out", 9, "1", "3", "5", "7")
}

func TestJobsBesideEachOtherAndTheClockTakeEachRetryOnce(t *testing.T) {
	const count = 200
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) {
			r := newRig(t, budget)
			r.declare("out")
			r.fillWith("q", count, 8, "x-delayed-retry-type", "all", "x-delayed-retry-min", 1000)
			for range count {
				got, _ := r.get("q")
				r.settle(queue.Failed, got)
				r.clock.Add(int64(time.Millisecond))
			}
			which := Selection{State: queue.StateRetrying, Limit: 7, Progress: func(Outcome) { r.clock.Add(int64(time.Millisecond)) }}
			r.advance(time.Second - count*time.Millisecond)
			var jobs sync.WaitGroup
			for _, job := range []func() (Outcome, error){
				func() (Outcome, error) { return r.Backlog.Retry(t.Context(), "q", which) },
				func() (Outcome, error) { return r.Backlog.Move(t.Context(), "q", which, MoveTarget{Queue: "out"}) },
			} {
				jobs.Go(func() {
					for range 10 {
						if _, err := job(); err != nil {
							t.Error(err)
						}
					}
				})
			}
			jobs.Wait()
			r.advance(time.Second)
			if moved, _ := r.counts("out"); moved.Ready == 0 {
				t.Fatal("nothing was moved")
			}
			r.wantEachOnce(count, nil, "q", "out")
		})
	}
}
