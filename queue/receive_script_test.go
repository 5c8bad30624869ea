package queue_test

import (
	"fmt"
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
		q.spec.Rules.DeadLetterQueue = "dead"
		q.spec.Rules.MaxReceives, _ = parseValue(c.words[0]).Int()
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
