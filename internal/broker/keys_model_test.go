package broker

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cairnmq/cairnmq/queue"
)

// keyTrial is a trial of a queue with keys. The model keeps its counts, its expiry and its
// dead letters, which keys do not change. Only the choice of the next message is another.
type keyTrial struct {
	*trial
	concurrency, maxConcurrency int // 0 for no limit
	fair                        bool
	// passedBy has, for each line whose first message could go, the keys that have had a turn since.
	passedBy map[line][]string
}

// line names the messages that have an order among themselves.
type line struct {
	key      string
	priority int
}

func (e *modelled) line() line   { return line{e.key, e.priority} }
func (e *modelled) wasOut() bool { return e.delivery.From != nil }

func TestAQueueWithKeysAgreesWithAPlainModel(t *testing.T) {
	for seed := range seeds(18) {
		budget := []int64{roomyBudget, 100 << 10, tinyBudget}[seed%3]
		t.Run(fmt.Sprintf("seed %d, budget %d", seed, budget), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 3))
			x := &keyTrial{
				trial:       &trial{rig: newRig(t, budget), model: newModel(random), random: random, keyCount: pick(random, 2, 3, 20)},
				concurrency: pick(random, 0, 1, 1, 1, 2), maxConcurrency: pick(random, 0, 0, 3), passedBy: map[line][]string{},
			}
			x.fair = x.concurrency == 0 || random.IntN(3) == 0
			if random.IntN(2) == 0 { // so that backlogs grow long
				x.model.maxLength, x.model.maxBytes, x.model.ttl = pick(random, 40, 1000), 1<<30, 1000*beat
			}
			t.Log(x.arguments())
			x.declare("dead")
			x.declare("q", x.arguments()...)
			for range modelOps {
				x.model.now += tick
				x.clock.Add(int64(tick))
				x.operate()
				x.compare()
			}
			for len(x.model.ready)+len(x.model.unacked)+len(x.model.retrying) > 0 {
				x.ackAll()
				x.compare()
				if !x.take() {
					x.wait(beat)
				}
				x.compare()
			}
		})
	}
}

func (x *keyTrial) arguments() []any {
	limits := simLimits{keyConcurrency: x.concurrency, maxConcurrency: x.maxConcurrency, fair: x.fair}
	return append(x.model.arguments(), limits.settings("x-")...)
}

func (x *keyTrial) operate() {
	switch n := x.random.IntN(100); {
	case n < 22:
		x.publishSome()
	case n < 25:
		x.publishLater()
	case n < 30:
		x.look()
	case n < 65:
		x.take()
	case n < 91:
		x.settleSome()
	case n < 97:
		x.wait(beat)
	case n < 98:
		x.purge()
	default:
		x.stopAndStart(x.random.IntN(2) == 0)
		clear(x.passedBy)
	}
	// A key that has had to wait, or has run empty, may have lost its place in the round.
	if x.fair {
		due := x.due()
		maps.DeleteFunc(x.passedBy, func(l line, _ []string) bool { return due[l] == nil })
	}
}

// look leaves out the order, since parked messages are listed last.
func (x *keyTrial) look() {
	var got, want []string
	for _, seen := range x.browse("q", pick(x.random, 1, 4, 1000)) {
		got = append(got, idOf(seen.Message))
	}
	for _, e := range x.model.ready {
		want = append(want, e.id)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		x.t.Fatalf("at %v: the queue shows %v, want %v", x.model.now, got, want)
	}
}

func (x *keyTrial) ackAll() {
	for _, e := range x.model.unacked {
		x.settle(queue.Acked, e.delivery)
	}
	x.model.unacked = nil
}

// hasRoom reports whether the limits on concurrency let one more message of a key out.
func (x *keyTrial) hasRoom(key string) bool {
	out := 0
	for _, e := range x.model.unacked {
		if e.key == key {
			out++
		}
	}
	return (x.maxConcurrency == 0 || len(x.model.unacked) < x.maxConcurrency) && (x.concurrency == 0 || key == "" || out < x.concurrency)
}

func (x *keyTrial) isHeldByRetry(key string) bool {
	return x.concurrency > 0 && key != "" && slices.ContainsFunc(x.model.retrying, func(e *modelled) bool { return e.key == key })
}

// due returns the first message of each line that nothing holds back.
func (x *keyTrial) due() map[line]*modelled {
	due := map[line]*modelled{}
	for _, e := range x.model.ready {
		if first := due[e.line()]; x.hasRoom(e.key) && !x.isHeldByRetry(e.key) && (first == nil || e.arrival < first.arrival) {
			due[e.line()] = e
		}
	}
	return due
}

// objection says why a message was the wrong one to deliver, or returns "".
func (x *keyTrial) objection(e *modelled, due map[line]*modelled) string {
	switch first := due[e.line()]; {
	case !x.hasRoom(e.key):
		return "it is over a limit"
	case first == nil && !e.wasOut():
		return "its key waits for a retry"
	case first != nil && first != e && x.concurrency > 0 && e.key != "" && (x.concurrency == 1 || !e.wasOut()):
		return first.id + " is ahead of it in its key"
	}
	for l, other := range due {
		switch {
		case l.priority > e.priority:
			return other.id + " has a higher priority"
		case l.priority < e.priority || other == e:
		case !x.fair && x.concurrency > 0 && other.wasOut(): // It may have come back so often that it gives way.
		case !x.fair && !e.wasOut() && other.arrival < e.arrival:
			return other.id + " is older"
		case x.fair && l.key != e.key && !e.wasOut() && slices.Contains(x.passedBy[l], e.key):
			return other.id + " has waited through two turns of its key"
		}
	}
	return ""
}

func (x *keyTrial) take() bool {
	m, due := x.model, x.due()
	got, ok := x.get("q")
	if !ok {
		for _, e := range due {
			x.t.Fatalf("at %v: get is empty, and %s of key %q may go", m.now, e.id, e.key)
		}
		return false
	}
	i := slices.IndexFunc(m.ready, func(e *modelled) bool { return e.id == idOf(got.Message) })
	if i < 0 {
		x.t.Fatalf("at %v: got %s, which is not ready", m.now, describe(got))
	}
	e := m.ready[i]
	if objection := x.objection(e, due); objection != "" {
		x.t.Fatalf("at %v: got %s of key %q, but %s", m.now, e.id, e.key, objection)
	}
	for l := range due {
		if l.priority == e.priority {
			x.passedBy[l] = append(x.passedBy[l], e.key)
		}
	}
	maps.DeleteFunc(x.passedBy, func(l line, _ []string) bool { return l.key == e.key })
	x.hold(i, got)
	return true
}
