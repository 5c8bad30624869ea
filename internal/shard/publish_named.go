package shard

import (
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/store"
)

// lookups is what a Batch has read of the names that it is about to publish. It lasts until the end of the hold.
type lookups struct {
	reader    *schedule.Reader
	occupants map[schedule.Slot]schedule.Occupant
}

func (l *lookups) has(slot schedule.Slot) bool {
	_, found := l.occupants[slot]
	return found
}

func (l *lookups) end() {
	const maxKept = 64
	l.reader.Close()
	l.reader = nil
	if len(l.occupants) > maxKept {
		l.occupants = nil
	}
	clear(l.occupants)
}

// lookUpNames reads from the disk what waits under the names that some messages have.
// If any has one, it ends the batch for that, and opens it again.
func (b *Batch) lookUpNames(messages ...message.Message) {
	v, ended := b.vhost, false
	for _, m := range messages {
		if !m.Properties().Has(message.Headers) {
			continue
		}
		name := schedule.NameIn(m)
		if name == "" || len(name) > fault.MaxNameLength {
			continue
		}
		if !ended {
			b.End()
			b.lookups.reader, ended = v.schedule.Open(), true
			if b.lookups.occupants == nil {
				b.lookups.occupants = map[schedule.Slot]schedule.Occupant{}
			}
		}
		slot := schedule.SlotOf(name, m)
		occupant, err := b.lookups.reader.Look(slot)
		if err != nil {
			v.failSchedule(err)
		}
		b.lookups.occupants[slot] = occupant
	}
	if ended {
		b.Enter()
	}
}

// failSchedule stops the broker, so that nothing is committed or confirmed on the strength of a read that failed.
func (v *VHost) failSchedule(err error) {
	if v.shard.store.Err() != nil { // which may be what the read has met
		return
	}
	v.shard.store.Fail(fmt.Errorf("reading the scheduled messages of vhost '%s': %w", v.name, err))
}

// namedPublish is the request of a message that has a name.
type namedPublish struct {
	schedule.Request
	slot schedule.Slot
	// spendsDelay is true if its time is from the x-delay header.
	spendsDelay bool
}

// checkNamed reads the headers of a message that asks for a name or a recurrence, by the header given among others.
func (b *Batch) checkNamed(x *Exchange, m message.Message, header string, due int64) (named *namedPublish, err error) {
	if b.vhost.shard.store.Format() < store.JobsFormat {
		return nil, fault.Precondition.Errorf("the header '%s' cannot be used until all of the cluster is upgraded", header)
	}
	named = &namedPublish{}
	// The name must cover the whole wait. So x-delay may set the time only at the exchange that the message is published to.
	if until := b.delayedUntil(m); until > b.now {
		b.route(x, m, true)
		switch delaying := b.router.Delaying; {
		case len(delaying) == 0:
		case delaying[0] != x:
			return nil, fault.Precondition.Errorf("invalid message: its header '%s' would hold it at %s, beyond the reach of '%s'; use '%s'",
				schedule.Delay, fault.Object("exchange", delaying[0].Name, b.vhost.name), header, schedule.DeliverIn)
		case due != 0:
			return nil, fault.Precondition.Errorf("invalid message: with '%s' it can have only one of the headers '%s', '%s' and '%s'",
				header, schedule.Delay, schedule.DeliverIn, schedule.DeliverAt)
		default:
			due, named.spendsDelay = until, true
		}
	}
	named.Request, err = schedule.ParseRequest(m.Headers(), due, b.now)
	named.slot = schedule.SlotOf(named.Name, m)
	if occupant, known := b.lookups.occupants[named.slot]; known && err == nil {
		err = occupant.Refusal(named.Request)
	}
	return named, err
}

// publishNamed is publish for a message that has a name.
func (b *Batch) publishNamed(x *Exchange, m message.Message, named *namedPublish, mandatory bool) (result Published, copies int) {
	v := b.vhost
	m = schedule.WithoutScheduling(m)
	if named.spendsDelay {
		m = schedule.WithDelaySpent(m, named.Due, b.now)
	}
	// A message that is returned replaces nothing.
	if mandatory && !b.hasRoute(x, m) {
		return Published{}, 0
	}
	w := schedule.Waiting{Message: m, Exchange: x.Name, Name: named.Name}
	if named.Rule.Recurs() {
		w.Series = &schedule.Series{Rule: named.Rule, Next: named.Due, Publisher: schedule.Publisher{User: b.actor.UserID(), ClientID: b.actor.ClientID}}
	}
	outcome, err := v.schedule.Publish(b.lookups.occupants[named.slot], w, named.Request, v.hasQueueFor(x, m), b.now)
	if err != nil {
		v.failSchedule(err)
		return Published{Ticket: b.Ticket()}, 0
	}
	if outcome.Replaced {
		v.counters.names.replaced.Add(1)
	}
	switch waiting := outcome.Waiting; {
	case outcome.Kept:
		v.counters.names.kept.Add(1)
		result = Published{Routed: true, Remarks: Remarks{Kept: true}, Scheduled: waiting.ID}
	case waiting.ID != schedule.ID{}:
		v.counters.scheduled.Add(1)
		// A series that is due runs here. Otherwise a client that declared it without pause would put it off for ever.
		if waiting.Series != nil && waiting.ID.Due <= b.now {
			waiting, _ = b.takeTurn(waiting, true)
		}
		v.watch(waiting)
		result = Published{Routed: true, Scheduled: waiting.ID}
	case w.Series != nil: // its new end is before its next run
		result.Routed = true
	default:
		// The message that it has replaced was confirmed and is gone, so a full queue must not refuse this one.
		result, copies = b.dispatch(x, m, origin{publisher: b.actor.ClientID, insist: outcome.Replaced})
	}
	// Even a publish that has changed nothing waits, since what it found may not be on disk yet.
	result.Ticket = b.Ticket()
	return result, copies
}

// hasQueueFor reports whether the exchange is the default one, and the message's key names a queue.
func (v *VHost) hasQueueFor(x *Exchange, m message.Message) bool {
	return x.Name == "" && v.queues[m.Key()] != nil
}
