package shard

import (
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// Sender is how an actor gives messages to one queue, by SQS's rules. Nothing is routed, so no header can copy, delay or schedule them.
type Sender struct{ actor *Actor }

// Sender returns the actor's calls of that kind.
func (a *Actor) Sender() Sender { return Sender{a} }

// Outgoing is a message to send. It is best built as it is queued: persistent, with the exchange "" and the queue's name as its key.
type Outgoing = queue.Outgoing

// Sent is what became of an Outgoing. For a repeat, it names the first message.
type Sent struct {
	// MessageID is the message_id property. A FIFO queue gives one to a message that has none.
	MessageID string
	// Sequence rises within a FIFO queue, and is 0 for any other.
	Sequence uint64
	Repeat   bool
	// Err says why this message alone was refused. It matches ErrNoRoom if there was no memory for its id.
	Err error
}

// Send adds a few messages to a queue in one hold, and returns once they are on disk. It needs the right
// to write to the queue, or to the default exchange. The statistics count them as published there, and confirmed.
func (s Sender) Send(name string, messages []Outgoing) ([]Sent, error) {
	mayWrite := s.actor.account.Judge(func(p *access.Principal) error {
		if p.Allows(access.Write, "") {
			return nil
		}
		return p.Allow(access.Write, "queue", name)
	})
	b := s.actor.NewBatch()
	defer b.End()
	if err := b.Pace(); err != nil {
		return nil, err
	}
	b.Enter()
	if err := mayWrite.Err(); err != nil {
		return nil, err
	}
	q, err := s.actor.Queue(name)
	if err != nil {
		return nil, err
	}
	e, isQueue := q.engine.(*queueEngine)
	if !isQueue {
		return nil, fault.Unsupported.Errorf("%v is a stream, and only classic and quorum queues can be sent to by name", q)
	}
	x, err := b.vhost.exchanges.Lookup("")
	if err != nil {
		return nil, err
	}
	results, confirmed := make([]Sent, len(messages)), int64(0)
	for i, o := range messages {
		results[i] = b.send(x, e, o)
		if results[i].Err == nil {
			confirmed++
		}
	}
	// Even a repeat waits for the commit, which may be the one that has the first message.
	if err := b.Commit(); err != nil {
		return nil, err
	}
	s.actor.CountConfirms(confirmed)
	return results, nil
}

func (b *Batch) send(x *Exchange, e *queueEngine, o Outgoing) Sent {
	if err := b.checkDelay(o); err != nil {
		return Sent{Err: err}
	}
	q := e.of
	o.Message = asSentTo(q.spec.Name, o.Message)
	b.Lock(&q.driver)
	defer q.driver.Unlock()
	accepted := e.Send(o, b.now, &b.effects)
	sent, copies := Sent{MessageID: accepted.MessageID, Sequence: accepted.Sequence}, 0
	switch accepted.Admission {
	case queue.Admitted:
		copies = 1
	case queue.Repeat:
		sent.Repeat = true
	case queue.NoRoom:
		b.takeUnstored(e)
		sent = Sent{Err: fault.Precondition.Errorf("%v is full: consume it, or raise its length limit", q)}
	case queue.NoRoomForID:
		e.idsWarning.log(b, q, idsFull)
		sent = Sent{Err: NoRoom("%v has no memory left to remember the id of another message: send more slowly, or raise --memory-limit", q)}
	}
	b.countPublish(x, true, copies, false)
	return sent
}

func (b *Batch) checkDelay(o Outgoing) error {
	switch {
	case !o.HasDelay || o.Delay == 0:
		return nil
	case o.Delay < 0 || o.Delay > queue.MaxDelay:
		return fault.Precondition.Errorf("the delay is %v, and must be from 0 to ten years", o.Delay)
	default:
		return b.vhost.shard.checkSettlements(fault.Unsupported, "a message's own delay")
	}
}

// asSentTo returns a message in the form that Outgoing describes. It copies none that has that form.
func asSentTo(name string, m message.Message) message.Message {
	if !m.Persistent() {
		m = m.WithProperties(m.Properties().WithPersistence())
	}
	if m.Exchange() != "" || m.Key() != name {
		m = m.WithAddress("", name)
	}
	return m
}
