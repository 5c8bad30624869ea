package queue_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// These are the scripts' commands for receipts. Handles are kept across restarts.
//
//	receive DURATION [max=N] [attempt=ID]    shows each message with its count of receives
//	remove MESSAGE... [handle=N]             by its latest handle, or that of its Nth receive
//	hide MESSAGE... DURATION [handle=N]
//	unreceive MESSAGE
//	max-receives N                           gives the queue a dead-letter queue
//	step DURATION                            stops, moves the clock, and starts again

func (s *script) executeForReceipts(c command) {
	q := s.queue
	each := func(names []string, use func(queue.Handle) error) {
		s.change(q, func() {
			for _, name := range expandRanges(names) {
				handle := q.handles[name]
				if c.has("handle") {
					handle.Receives = uint32(c.number("handle"))
				}
				if err := use(handle); err != nil {
					s.printf("%s: %v", name, err)
				}
			}
		})
	}
	switch c.name {
	case "receive":
		s.receive(c)
	case "remove":
		each(c.words, func(h queue.Handle) error { return q.DeleteReceived(h, s.now) })
	case "hide":
		each(c.words[:len(c.words)-1], func(h queue.Handle) error { return q.ChangeVisibility(h, s.duration(c), s.now) })
	case "unreceive":
		s.change(q, func() { q.Unreceive(q.handles[c.words[0]], s.now) })
	case "max-receives":
		rules := q.spec.Rules()
		rules.DeadLetterQueue = "dead"
		rules.MaxReceives, _ = parseValue(c.words[0]).Int()
		q.spec = q.spec.WithRules(rules)
		q.settings = q.spec.Settings(message.Table{})
		s.change(q, func() { q.Configure(q.spec, message.Table{}, s.now) })
	case "step":
		s.now += int64(s.duration(c))
		s.must(s.store.Close())
		s.open()
		s.forgetClients()
		s.printf("at the start: %+v", q.Counts())
	}
}

func (s *script) receive(c command) {
	q := s.queue
	call := &queue.Receive{Max: max(c.number("max"), 1), Visibility: s.duration(c), AttemptID: c.options["attempt"], Holder: new(queue.Holder)}
	progress := queue.AwaitDisk
	for ; progress == queue.AwaitDisk; s.rest() {
		s.change(q, func() { progress = q.Repeat(call, s.now) })
	}
	if progress == queue.Finished {
		consumer := &queue.Consumer{Sink: sink(func(queue.Delivery) bool { return true }), Receive: call}
		s.change(q, func() { s.must(q.AddConsumer(consumer)) })
		s.rest()
		s.change(q, func() { q.RemoveConsumer(consumer, s.now) })
	}
	if q.handles == nil {
		q.handles = map[string]queue.Handle{}
	}
	var got []string
	for _, one := range call.Got {
		q.handles[one.Message.Body()] = one.Handle
		got = append(got, fmt.Sprintf("%s#%d", one.Message.Body(), one.Receives))
	}
	s.printf("%s: received %v", time.Duration(s.now-startOfTests), got)
}

// withReceives adds to the description of a dead letter the count that it takes along.
func withReceives(description string, m message.Message) string {
	if count, carried := m.Headers().Get(dlx.ReceivesHeader).Int(); carried {
		return fmt.Sprintf("%s after %d receives", description, count)
	}
	return description
}

func TestAMessageThatLapsesBeforeItsCommitWaitsForThat(t *testing.T) {
	r := newRig(t, scriptMemory)
	q := r.declare(number("x-deduplication-window", 1000))
	call, delivered := &queue.Receive{Max: 1, Holder: new(queue.Holder)}, 0
	r.change(q, func() {
		r.must(q.AddConsumer(&queue.Consumer{Sink: sink(func(queue.Delivery) bool { return true }), Receive: call}))
		r.must(q.AddConsumer(&queue.Consumer{Sink: sink(func(queue.Delivery) bool { delivered++; return true })}))
		q.Enqueue(queue.Arrival{Message: message.New("", "q", persistent, "a")}, r.now, &q.effects)
		q.Advance(r.now, &q.effects)
		q.Advance(r.now, &q.effects)
		if len(call.Got) != 1 || delivered != 0 {
			t.Errorf("in the hold of the publish, the receive got %d and the consumer %d", len(call.Got), delivered)
		}
	})
	r.rest()
	if delivered != 1 {
		t.Errorf("after the commit the consumer has %d", delivered)
	}
}

func TestAChangeOfVisibilitySavesNothingFromAPurge(t *testing.T) {
	const count = 2000
	r := newRig(t, scriptMemory)
	q := r.declare(message.Field{Name: "x-key-fair", Value: message.Bool(true)})
	call := &queue.Receive{Max: count, Visibility: time.Second, Holder: new(queue.Holder)}
	r.change(q, func() {
		for i := range count {
			body := fmt.Sprintf("key%d:1", i)
			q.Enqueue(queue.Arrival{Message: message.New("", "q", withKey(persistent, body), body)}, r.now, &q.effects)
		}
		r.must(q.AddConsumer(&queue.Consumer{Sink: sink(func(queue.Delivery) bool { return true }), Receive: call}))
	})
	r.wait(time.Second)
	r.change(q, func() {
		q.PurgeAll(r.now)
		if !q.Purging() {
			t.Fatalf("%d lapsed messages were purged in one slice", len(call.Got))
		}
		for _, got := range call.Got {
			if err := q.ChangeVisibility(got.Handle, time.Minute, r.now); !errors.Is(err, queue.ErrGone) {
				t.Fatalf("changing %s: %v", got.Message.Body(), err)
			}
		}
	})
}
