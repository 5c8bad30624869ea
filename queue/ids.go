package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// A queue drops repeats in two ways. With a window it remembers an id for a time (ids_window.go).
// With x-message-deduplication, a message holds its id from when it enters until it leaves.
//
// Two messages with one id can be in a queue all the same: one may be a dead letter, or have come
// before a policy turned this on. Only one of them holds the id, and only its end may free it. So
// the holder has a flag, which is stored with it and goes wherever it is moved within the queue.
// When a policy turns this off, the holders keep their ids, which are only not looked at.

// ids is what a queue remembers to tell a repeat. Its Window also keeps the ids that messages hold.
type ids = Window

// IDs returns how many ids the queue remembers.
func (q *Queue) IDs() int64 { return q.ids.Count() }

// IDsFull reports whether the queue refuses messages with new ids, for want of memory.
func (q *Queue) IDsFull() bool { return q.settings.deduplicates() && q.ids.Full() }

// WouldHoldID reports whether a message would hold an id, if it entered. The queue then stores a copy with that
// flag, unless the caller has set it. A caller can so let many queues share one copy.
func (q *Queue) WouldHoldID(m message.Message) (would bool) {
	if q.settings.messageDeduplication {
		_, would = headerID(m)
	}
	return would
}

// enqueueOnce is Enqueue for a queue that may drop repeats. A repeat needs no room, and a refused message takes no id.
func (q *Queue) enqueueOnce(a Arrival, delay time.Duration, now int64, effects *Effects) Admission {
	h, admission := q.ids.Check(a, now)
	admission = q.enqueueChecked(a, admission, delay, now, effects)
	if admission == Admitted {
		q.ids.Take(h, now, q.Persists(a.Message))
	}
	return admission
}

// enqueueChecked goes on from what the window has said of a message.
func (q *Queue) enqueueChecked(a Arrival, admission Admission, delay time.Duration, now int64, effects *Effects) Admission {
	if admission != Repeat && q.settings.messageDeduplication && a.mayRepeat() {
		if id, found := headerID(a.Message); found && q.hasID(q.ids.hash(id)) {
			admission = Repeat
		} else if found && !a.Insist && q.ids.Full() {
			admission = NoRoomForID
		}
	}
	if admission != Admitted {
		return q.totals.TurnAway(admission)
	}
	return q.enqueueAfter(a, delay, now, effects)
}

func (q *Queue) hasID(h store.IDHash) bool {
	return q.ids.known.Queued.Has(h) || q.ids.known.Held.Has(h)
}

// holdID has an entering message hold its id, if it has one that is free, and returns what to store.
// A dead letter does without when memory is short, since nobody has been promised anything of its id.
func (q *Queue) holdID(m message.Message, sharedID uint64, awaitsRoom bool) (message.Message, uint64) {
	holds := false
	if id, found := headerID(m); found && q.settings.messageDeduplication {
		h := q.ids.hash(id)
		holds = !q.hasID(h) && (!m.DeadLettered() || !q.ids.Full())
		if holds && awaitsRoom {
			q.ids.known.Held.Add(h, q.durable)
		} else if holds {
			q.ids.known.Queued.Add(h, q.Persists(m))
		}
	}
	if holds == m.HoldsID() {
		return m, sharedID
	}
	return m.WithHoldsID(holds), 0
}

// hashHeldBy returns the hash of the id that a message holds. After a repair, the queue may have no ids for its flags.
func (q *Queue) hashHeldBy(m message.Message) (h store.IDHash, holds bool) {
	if !m.HoldsID() || q.ids.known == nil {
		return h, false
	}
	id, _ := headerID(m)
	return q.ids.hash(id), true
}

// recoverIDs ends New.
func (q *Queue) recoverIDs(recovered *store.Recovered, _ int64) {
	q.ids = NewWindow(q.store, q.id, q.settings.deduplicationWindow, recovered)
}

// configureIDs follows a change of the settings.
func (q *Queue) configureIDs(now int64) { q.ids.SetLength(q.settings.deduplicationWindow, now) }

// advanceIDs is part of each Advance, and returns when it next has to be called, or store.Never.
func (q *Queue) advanceIDs(now int64, _ *Effects) int64 { return q.ids.Advance(now) }

// noteTaken says that a message is known by a Ref from now on, until noteEnded or noteMoved.
func (q *Queue) noteTaken(m message.Message, ref Ref) {
	if q.ids.known != nil {
		q.takeID(m, ref)
	}
}

func (q *Queue) takeID(m message.Message, ref Ref) {
	// A condemned message gave its id up before the restart, and another may have it now.
	if h, holds := q.hashHeldBy(m); holds && attemptsOf(ref) < maxAttempts {
		q.ids.known.Take(ref, h, q.Persists(m))
	}
}

// noteEnded says that a taken message has left the queue for good.
func (q *Queue) noteEnded(ref Ref) {
	if q.ids.known != nil {
		q.ids.known.Settle(ref, true)
	}
}

// noteMoved says that a taken message now waits elsewhere in the queue, without a Ref.
func (q *Queue) noteMoved(ref Ref) {
	if q.ids.known != nil {
		q.ids.known.Settle(ref, false)
	}
}

// noteTimed says that a message has joined the timeline or the delay lane, or left it. Even a
// transient message outlasts a restart while it is there, and so must its id.
func (q *Queue) noteTimed(m message.Message, joined bool) {
	if !q.durable || q.Persists(m) {
		return
	}
	if h, holds := q.hashHeldBy(m); holds {
		q.ids.known.Queued.SetStored(h, joined)
	}
}

// noteUnheld says that a held message is about to enter, when it takes its id again.
func (q *Queue) noteUnheld(m message.Message) {
	if h, holds := q.hashHeldBy(m); holds {
		q.ids.known.Held.Remove(h, q.durable)
	}
}

// noteLeft says that a message without a Ref has left the queue for good.
func (q *Queue) noteLeft(m message.Message) {
	if h, holds := q.hashHeldBy(m); holds {
		q.ids.known.Queued.Remove(h, q.Persists(m))
	}
}

// purgeIDs follows a purge, which has left only the taken and the held messages. The window keeps its ids.
func (q *Queue) purgeIDs() {
	if q.ids.known != nil {
		q.ids.known.Purge()
	}
}

// dropIDs is part of Delete.
func (q *Queue) dropIDs() { q.ids.Drop() }
