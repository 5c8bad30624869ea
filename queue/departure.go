package queue

import (
	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// DeadLetter is a message that the queue has given up on.
type DeadLetter struct {
	Message message.Message
	// Reason is empty for a letter that was stranded or postponed, whose death is already recorded.
	Reason dlx.Reason
	// Stranded says that it must not be dropped, whatever the queue's settings now are.
	Stranded bool
	// KeptAt is when the letter was first stranded or postponed, or 0 if it has not been.
	KeptAt int64
}

// departures are the messages on their way to the dead-letter exchange.
type departures struct {
	// dying are still stored, so they can wait for a read or a later epoch.
	dying []dying
	// Invariant: dead is empty whenever the gate is free. These have left the
	// store, and must reach their next queue in the same epoch.
	dead []DeadLetter

	// departed counts the messages that have expired or moved since Advance began.
	departed int
	// cutShort is set if a move had to wait, since Advance began, because the epoch was full.
	cutShort bool
}

type dying struct {
	ref    Ref
	reason dlx.Reason
}

// mayDiscard keeps an Advance to one slice, so that a mass expiry holds neither the gate nor memory for long.
func (q *Queue) mayDiscard() bool {
	return q.departed < q.store.Slice() && len(q.dying) < q.store.Slice()
}

// mayMove reports whether a message may be written to another place in the queue now.
func (q *Queue) mayMove() bool {
	q.cutShort = q.cutShort || q.store.Full()
	return q.departed < q.store.Slice() && !q.cutShort
}

// discard gives up on a taken message.
func (q *Queue) discard(ref Ref, reason dlx.Reason) {
	q.departed++
	if reason == outlived {
		q.totals.Dropped.Expired++
		q.end(ref)
		return
	}
	q.countDeath(reason)
	if q.settings.deadLetters {
		q.dying = append(q.dying, dying{ref, reason})
	} else {
		q.end(ref)
	}
}

// dieUnstored gives up on a message that is in no lane.
func (q *Queue) dieUnstored(m message.Message, reason dlx.Reason) {
	q.countDeath(reason)
	if q.settings.deadLetters {
		q.dead = append(q.dead, DeadLetter{Message: m, Reason: reason})
	}
}

// WouldDeadLetter reports whether one more message would overflow the queue, and so make a dead letter.
func (q *Queue) WouldDeadLetter(a Arrival) bool {
	givesUp := q.settings.overflow == dropHead || q.settings.overflow == rejectPublishDLX && !a.Insist
	return q.settings.deadLetters && givesUp && !q.fits(int64(len(a.Message.Body())))
}

func (q *Queue) hasDeadLetters() bool {
	if _, _, ok := q.nextStranded(); ok || len(q.dead) > 0 {
		return true
	}
	if len(q.dying) == 0 || q.Postponing() {
		return false
	}
	_, resident := q.message(q.dying[0].ref)
	return resident
}

// TakeDeadLetters appends to letters, in order, all the dead letters that cannot
// wait and at most limit of those that can. The caller routes or postpones them
// before it leaves the gate, and advances the queue again.
func (q *Queue) TakeDeadLetters(letters []DeadLetter, limit int) []DeadLetter {
	letters, q.dead = append(letters, q.dead...), nil
	for ; limit > 0; limit-- {
		letter, ok := q.takeStranded()
		if !ok {
			break
		}
		letters = append(letters, letter)
	}
	for ; limit > 0 && len(q.dying) > 0 && !q.Postponing(); limit-- {
		next := q.dying[0]
		m, resident := q.message(next.ref)
		if !resident {
			break
		}
		m = q.withReceives(m, next.ref)
		q.end(next.ref)
		letters = append(letters, DeadLetter{Message: m, Reason: next.reason})
		q.dying[0], q.dying = dying{}, q.dying[1:]
	}
	return letters
}
