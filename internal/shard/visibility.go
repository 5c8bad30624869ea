package shard

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

var (
	// ErrUnknownHandle refuses a text that this queue cannot have given out as a handle.
	ErrUnknownHandle = errors.New("it is not a receipt handle of this queue")
	// ErrTooManyInFlight matches the refusal of a Receive by a queue that has as many messages in flight as it may.
	ErrTooManyInFlight = errors.New("has too many messages in flight")
)

// Visibility is how an actor takes messages by SQS's rules. Unlike those of Leases, its timeouts and handles outlast
// a restart, so every call returns only once what it did is on disk. All need the right to read the queue.
type Visibility struct{ actor *Actor }

// Visibility returns the actor's calls of that kind.
func (a *Actor) Visibility() Visibility { return Visibility{a} }

// ReceiveCall is what a Receive asks for.
type ReceiveCall struct {
	// Max is at least 1, and with an AttemptID at most 255.
	Max int
	// Visibility is how long the messages stay hidden, by the clock of messages. Wait is real time.
	Visibility, Wait time.Duration
	// AttemptID, unless it is empty, has a FIFO queue answer a repeat of the call as it did the first.
	AttemptID string
}

// Received is a message in flight.
type Received struct {
	Message message.Message
	Handle  string
	// Serial tells the message from all others that the broker has had. It is the same at each receive, until the message is moved.
	Serial uint64
	// Receives counts from 1, and goes on from the queues that the message has died in.
	Receives                   int64
	EnteredAt, FirstReceivedAt time.Time
}

// A handle is the queue's id, the receipt's serial, and the count of receives.
const handleSize = 8 + 8 + 4

func (q *Queue) encodeHandle(h queue.Handle) string {
	encoded := binary.BigEndian.AppendUint64(make([]byte, 0, handleSize), q.id)
	encoded = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(encoded, h.Serial), h.Receives)
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func (q *Queue) decodeHandle(text string) (queue.Handle, error) {
	decoded, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(decoded) != handleSize || binary.BigEndian.Uint64(decoded) != q.id {
		return queue.Handle{}, ErrUnknownHandle
	}
	return queue.Handle{Serial: binary.BigEndian.Uint64(decoded[8:]), Receives: binary.BigEndian.Uint32(decoded[16:])}, nil
}

// Receive hides up to so many messages, as soon as there is one. It returns none if the wait runs out or the broker is
// stopping. If ctx ends it takes nothing, unless the call can be repeated.
func (v Visibility) Receive(ctx context.Context, name string, ask ReceiveCall) ([]Received, error) {
	s := v.actor.vhost.shard
	if err := s.checkSettlements(fault.Unsupported, "a visibility timeout"); err != nil {
		return nil, err
	}
	call := &queue.Receive{Max: ask.Max, Visibility: ask.Visibility, AttemptID: ask.AttemptID, Holder: &queue.Holder{User: v.actor.User()}}
	p := &poller{caller: ctx, woken: make(chan struct{}, 1)}
	p.consumer = queue.Consumer{Sink: p, Receive: call}
	repeated, err := v.begin(name, p)
	if err == nil && !repeated {
		p.await(ask.Wait)
		err = v.finish(p)
	}
	if err != nil || len(call.Got) == 0 {
		return nil, err
	}
	if err := s.Wait(Ticket{call.StoredIn}); err != nil {
		return nil, err
	}
	received := make([]Received, len(call.Got))
	for i, got := range call.Got {
		received[i] = Received{
			got.Message, p.engine.of.encodeHandle(got.Handle), got.Handle.Serial, got.Receives, time.Unix(0, got.EnteredAt), time.Unix(0, got.FirstReceivedAt),
		}
	}
	if ctx.Err() != nil && ask.AttemptID == "" { // The caller has left meanwhile.
		v.Unreceive(name, received)
		return nil, ctx.Err()
	}
	return received, nil
}

// begin answers a call that is a repeat, and has any other wait as a consumer.
func (v Visibility) begin(name string, p *poller) (repeated bool, err error) {
	var progress queue.Progress
	var refusal error
	try := func(now int64) (done bool) {
		progress = p.engine.Repeat(p.consumer.Receive, now)
		if progress == queue.Finished {
			refusal = p.subscribe()
		}
		return progress != queue.AwaitDisk
	}
	err = v.actor.readMessages(name, streamIsNotLeased, func(e *queueEngine, now int64) error {
		p.engine = e
		try(now)
		return nil
	})
	if err == nil && progress == queue.AwaitDisk {
		batch := v.actor.NewBatch()
		err = batch.withDisk(p.engine, func() bool { return try(batch.now) })
		batch.End()
	}
	return progress == queue.GoOn, cmp.Or(err, refusal)
}

func (p *poller) subscribe() error {
	switch e := p.engine; {
	case e.Deleted():
		return fault.NotFound.Errorf("%v was deleted", e.of)
	case e.InFlight() >= queue.MaxInFlight:
		return fmt.Errorf("%v %w: %d is the most, so delete some", e.of, ErrTooManyInFlight, queue.MaxInFlight)
	case !e.MayLease():
		return fmt.Errorf("%v %w for the memory that they may take: delete some, or raise --memory-limit", e.of, ErrTooManyInFlight)
	default:
		return e.addConsumer(&p.consumer)
	}
}

// finish removes the consumer, unless the queue has. It gives back what the actor may no longer read.
func (v Visibility) finish(p *poller) error {
	e, q := p.engine, p.engine.of
	mayRead := v.actor.account.JudgeRight(access.Read, "queue", q.spec.Name)
	batch := v.actor.NewBatch()
	defer batch.End()
	batch.Lock(&q.driver)
	defer q.driver.Unlock()
	e.RemoveConsumer(&p.consumer, batch.now)
	if e.Deleted() {
		return fault.NotFound.Errorf("%v was deleted", q)
	}
	err := mayRead.Err()
	if err != nil {
		for _, got := range p.consumer.Receive.Got {
			e.Unreceive(got.Handle, batch.now)
		}
	}
	return err
}

// Unreceive gives back messages that could not be passed on. That receive does not count. If this fails, they come back at their deadlines.
func (v Visibility) Unreceive(name string, received []Received) {
	_, _ = v.each(name, len(received), func(i int) string { return received[i].Handle }, func(e *queueEngine, _ int, h queue.Handle, now int64) error {
		e.Unreceive(h, now)
		return nil
	})
}

// Delete removes messages. Each handle has a result: nil, ErrUnknownHandle or queue.ErrLapsed.
func (v Visibility) Delete(name string, handles []string) (results []error, err error) {
	return v.each(name, len(handles), func(i int) string { return handles[i] }, func(e *queueEngine, _ int, h queue.Handle, now int64) error {
		return e.DeleteReceived(h, now)
	})
}

// VisibilityChange hides a message for so long from now.
type VisibilityChange struct {
	Handle  string
	Timeout time.Duration
}

// Change gives messages new deadlines. Each has a result: nil, ErrUnknownHandle, or one of those that package queue has for a handle.
func (v Visibility) Change(name string, changes []VisibilityChange) (results []error, err error) {
	return v.each(name, len(changes), func(i int) string { return changes[i].Handle }, func(e *queueEngine, i int, h queue.Handle, now int64) error {
		return e.ChangeVisibility(h, changes[i].Timeout, now)
	})
}

// each waits for the commit even if nothing has changed, since a message that is found gone may have gone in the open epoch.
func (v Visibility) each(name string, count int, handle func(i int) string, use func(e *queueEngine, i int, h queue.Handle, now int64) error) ([]error, error) {
	s, results := v.actor.vhost.shard, make([]error, count)
	var ticket Ticket
	err := v.actor.readMessages(name, streamIsNotLeased, func(e *queueEngine, now int64) error {
		ticket = s.openTicket()
		for i := range results {
			h, err := e.of.decodeHandle(handle(i))
			if err == nil {
				err = use(e, i, h, now)
			}
			results[i] = err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, s.Wait(ticket)
}

// Purge is Backlog.Purge by SQS's rules. It also removes the messages that are in flight, and forgets the ids of de-duplication.
func (v Visibility) Purge(name string) (queue.Counts, error) {
	return v.actor.purge(name, (*queueEngine).PurgeAll)
}
