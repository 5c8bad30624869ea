package shard

// A move is not a publish. A publish that one of several queues refuses still reaches the others, may
// push out a queue's oldest message, and may be dropped as a repeat. A move must lose nothing. So it holds the
// gate exclusively, first asks every destination for room, and then gives the message to all of them or to none.

import (
	"context"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// MoveTarget is where a move takes messages.
type MoveTarget struct {
	// Queue, unless it is empty, names a queue or a stream. Messages keep their exchange and routing key.
	Queue string
	// Exchange otherwise routes them at once, as if they had been published to it.
	Exchange string
	// Key, unless it is nil, replaces each message's routing key, and those of its CC header.
	Key *string
}

// mover is the part of a job that takes messages to other queues.
type mover struct {
	*job
	// to is nil for a replay.
	to *MoveTarget
	// exchange is the target's, as of this hold.
	exchange *Exchange
	// full has the queues that have had no room for a message.
	full map[*Queue]bool
	// planned is what a dry run would have added to each queue.
	planned map[*Queue]queue.Load
}

// Move takes messages to the end of other queues, in their order, where they count as new. It needs the rights to consume them and
// to publish them, which for a queue is by the default exchange. A target that is missing is an error.
func (b Backlog) Move(ctx context.Context, name string, which Selection, to MoveTarget) (Outcome, error) {
	const longestKey = 255
	if to.Queue != "" {
		to = MoveTarget{Queue: to.Queue}
	}
	if to.Key != nil && len(*to.Key) > longestKey {
		return Outcome{}, fault.Precondition.Errorf("the routing key has %d bytes, and the limit is %d", len(*to.Key), longestKey)
	}
	j, err := b.startJob(name, which, &to.Exchange)
	if err != nil {
		return Outcome{}, err
	}
	m := j.startMover(&to)
	j.act = m.move
	if err := m.checkTarget(); err != nil {
		return Outcome{}, err
	}
	return j.run(ctx, "messages.move", name)
}

func (j *job) startMover(to *MoveTarget) *mover {
	j.mover = &mover{job: j, to: to, full: map[*Queue]bool{}, planned: map[*Queue]queue.Load{}}
	return j.mover
}

// checkTarget refuses a move of which no message could arrive.
func (m *mover) checkTarget() error {
	b := m.batch
	var probe message.Message
	if m.to.Key != nil {
		probe = message.New(m.to.Exchange, *m.to.Key, message.Properties{}, "")
		b.screenRights([]message.Message{probe})
	}
	b.Enter()
	defer b.End()
	if err := m.findTarget(); err != nil || m.to.Key == nil {
		return err
	}
	return m.allowAddress(probe)
}

// findTarget begins each hold, since the topology may have changed.
func (m *mover) findTarget() (err error) {
	v := m.batch.vhost
	switch {
	case m.to == nil:
	case m.to.Queue != "":
		_, err = v.Queue(m.to.Queue)
	default:
		m.exchange, err = v.exchanges.Lookup(m.to.Exchange)
		if err == nil && m.exchange.Internal {
			err = fault.AccessRefused.Errorf("cannot publish to internal %s", fault.Object("exchange", m.exchange.Name, v.name))
		}
	}
	return err
}

// prepare does outside the gate what may be slow: it copies the messages, and matches their keys against the user's rights.
func (m *mover) prepare(picks []pick) {
	var addressed []message.Message
	for i := range picks {
		one := &picks[i]
		afresh := dlx.WithoutReceives(one.Message)
		switch {
		case m.to == nil:
			m.prepareReplay(one, afresh)
		case m.to.Queue != "":
			one.moved, one.toQueue = afresh.Clone(), m.to.Queue
			continue
		case m.to.Key != nil:
			one.moved = afresh.WithAddress(m.to.Exchange, *m.to.Key).WithoutCopies()
		default:
			one.moved = afresh.WithAddress(m.to.Exchange, afresh.Key())
		}
		if m.to != nil || one.toQueue != "" && !one.Message.DeadLettered() {
			addressed = append(addressed, one.moved)
		}
	}
	m.batch.screenRights(addressed)
}

// allowAddress returns the refusal of a publish with the message's exchange and keys. The exchange need not exist.
func (m *mover) allowAddress(moved message.Message) error {
	b := m.batch
	rights := b.rightsOn(b.actor.account.Principal(), moved.Exchange())
	if rights.Err != nil || rights.AllKeys() {
		return rights.Err
	}
	if x, err := b.vhost.exchanges.Lookup(moved.Exchange()); err == nil && !x.IsTopic() {
		return nil
	}
	return b.allowKeys(rights, moved)
}

// mayPublish returns why the user could not have published a message, or "".
func (m *mover) mayPublish(moved message.Message, withAddress bool) SkipCause {
	properties := moved.Properties()
	switch {
	case withAddress && m.allowAddress(moved) != nil:
		return SkipNotAllowed
	case properties.Has(message.UserID) && checkUserID(m.batch.actor.account.Principal(), properties.Get(message.UserID)) != nil:
		return SkipUserID
	default:
		return ""
	}
}

func (m *mover) move(one *pick) Skip {
	b, routed := m.batch, one.toQueue == ""
	if cause := m.mayPublish(one.moved, routed); cause != "" {
		return Skip{Cause: cause}
	}
	if !routed {
		return m.transfer(one, b.vhost.queues[one.toQueue].Endpoint())
	}
	b.route(m.exchange, one.moved, false)
	why := m.transfer(one, b.router.Queues...)
	if why.Cause == "" && !m.DryRun && len(b.router.Tapped) > 0 {
		b.showTaps(queue.Arrival{Message: one.moved})
	}
	return why
}

// transfer gives a message to all destinations and removes it from the source, or does neither.
func (m *mover) transfer(one *pick, destinations ...*Endpoint) Skip {
	b, queues := m.batch, 0
	b.work += len(destinations)
	for _, to := range destinations {
		q, isQueue := to.Queue()
		if !isQueue {
			continue
		}
		queues++
		if !m.hasRoom(q, one.moved, len(destinations)) {
			m.full[q] = true
			return Skip{SkipQueueFull, q.spec.Name}
		}
	}
	if len(destinations) == 0 {
		return Skip{Cause: SkipNoRoute}
	}
	if m.DryRun {
		m.plan(one.moved, destinations)
		return Skip{}
	}
	// The message leaves first, so that its id is free if it comes back to its own queue.
	// But an MQTT session does not say beforehand whether it will take a message.
	if queues > 0 {
		m.scan.engine.Remove(m.scan.Iterator, one.Seen)
		m.give(one.moved, destinations)
		return Skip{}
	}
	if !m.give(one.moved, destinations) {
		return Skip{Cause: SkipNoRoute}
	}
	m.scan.engine.Remove(m.scan.Iterator, one.Seen)
	return Skip{}
}

// goesRound reports whether a move to a queue only takes a ready message to its own queue's end, and so needs no room.
func (m *mover) goesRound(to *Queue) bool {
	return to == m.scan.engine.of && m.State == queue.StateReady
}

func (m *mover) hasRoom(to *Queue, moved message.Message, copies int) bool {
	target, isQueue := to.engine.(*queueEngine)
	switch {
	case m.full[to]:
		return false
	case !isQueue:
		return to.engine.(*streamEngine).Fits(int64(copies) * int64(moved.Size()))
	case m.goesRound(to), target.HasRoomToMove(moved, m.planned[to]):
		return true
	case m.DryRun, target == m.scan.engine: // The source must not change between Check and Remove.
		return false
	}
	b := m.batch
	b.Lock(&to.driver)
	defer to.driver.Unlock()
	target.MakeRoom(b.now, &b.effects)
	return target.HasRoomToMove(moved, queue.Load{})
}

func (m *mover) plan(moved message.Message, destinations []*Endpoint) {
	for _, to := range destinations {
		if q, isQueue := to.Queue(); isQueue {
			load := m.planned[q]
			m.planned[q] = queue.Load{Count: load.Count + 1, Bytes: load.Bytes + int64(len(moved.Body()))}
		}
	}
}

// give reports whether some destination has taken the message. A queue or a stream always does.
func (m *mover) give(moved message.Message, destinations []*Endpoint) (taken bool) {
	b := m.batch
	arrival := queue.Arrival{Message: moved, SharedID: b.vhost.shard.store.SharedID(moved, len(destinations))}
	var forHolders holderCopy
	for _, to := range destinations {
		offered := arrival
		if arrival.SharedID != 0 {
			offered = forHolders.choose(b, to, arrival, len(destinations))
		}
		q, isQueue := to.Queue()
		if !isQueue {
			taken = to.Accept(b, offered).Taken || taken
			continue
		}
		b.touch(&q.driver)
		switch target := q.engine.(type) {
		case *queueEngine:
			target.MoveIn(offered, b.now, &b.effects)
		case *streamEngine:
			target.Append(moved, b.now)
		}
		q.driver.Unlock()
		taken = true
	}
	return taken
}
