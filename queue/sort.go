package queue

import (
	"math"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Sorting takes messages from the heads of the queue's lanes, and gives each to
// its key. keyed.go has the whole picture.
//
// A fair queue sorts all that it has, since a new key's first message may be the
// last in its lane. Any other serves the oldest message that may go, and sorts only
// until it has enough keys that may. Blocked keys do not count towards that, so
// their backlogs are parked as they arrive, before anybody waits for what is behind.

const (
	// lookahead is how many runnable keys are enough.
	lookahead = 256
	// shortLookahead takes its place for a lane so short that one Advance could sort it all when that is needed.
	shortLookahead = 16
	// stagedPerKey is how many of a key's messages are staged before the rest are parked. A line takes as much memory as these do.
	stagedPerKey = 8
)

// sort sorts what the next delivery needs. Ahead of demand it sorts more.
func (q *Queue) sort(now int64, aheadOfDemand bool) {
	q.keys.starved = false
	for _, l := range q.lanes {
		sorted := false
		for l.Count() > 0 && q.wantsSorted(l, aheadOfDemand) && q.sortHead(l, now) {
			sorted = true
		}
		if sorted {
			l.ReadAhead()
		}
	}
}

func (q *Queue) wantsSorted(l *lane, aheadOfDemand bool) bool {
	k := q.keys
	if q.settings.keyFair || k.runnable.Len() == 0 || l.headRank().before(k.runnable.First().rank) {
		return true
	}
	enough := lookahead
	if l.Count() < keySlice {
		enough = shortLookahead
	}
	return aheadOfDemand && k.runnable.Len() < enough && k.keylessStaged() < enough
}

func (k *keyed) keylessStaged() int {
	if keyless := k.byName.Get(""); keyless != nil {
		return keyless.staged.Len()
	}
	return 0
}

// headRank returns a rank that no message which waits in the lane is before.
func (l *lane) headRank() rank { return rank{l.Number(), l.Cursor()} }

// mayHoldKeyOf reports whether the lane may have an unsorted message that one of the same key, at some rank, must not pass.
func (q *Queue) mayHoldKeyOf(l *lane, at rank) bool {
	switch l.Number() {
	case at.level:
		return l.Cursor() < at.number
	case at.level | dueRetryBit:
		return q.settings.keyConcurrency > 0
	default:
		return false
	}
}

// hasUnsortedBefore reports whether a message has to wait for more sorting. Without memory
// for that, it waits only where its key's order is at stake, and may pass higher priorities.
func (q *Queue) hasUnsortedBefore(at rank) bool {
	for _, l := range q.lanes {
		if l.Number() < at.level {
			break
		}
		if l.Count() > 0 && (q.mayHoldKeyOf(l, at) || !q.keys.starved && l.Number() > at.level|dueRetryBit) {
			return true
		}
	}
	return false
}

// sortHead sorts a lane's first waiting message, and reports false if it cannot now.
func (q *Queue) sortHead(l *lane, now int64) bool {
	if q.keys.work >= keySlice {
		return false
	}
	if q.stillLacksRoom(l) && !q.mustSort(l) {
		q.keys.starved = true
		return false
	}
	m, ref, resident := l.Head()
	if !resident {
		return false
	}
	if reason := q.fate(ref, now); reason != "" {
		if !q.mayDiscard() {
			return false
		}
		q.takeHead(l, m, ref)
		q.discard(ref, reason)
		return true
	}
	name := q.settings.keyName(m)
	k := q.keys.byName.Get(name)
	parks := q.parks(k, ref)
	overdraws := (!parks || k.lineAt(l.Number()) == nil) && !q.hasRoomToSort(name)
	if overdraws && !q.mustSort(l) {
		q.noteNoRoom(l, name)
		return false
	}
	if parks && !q.mayMove() {
		return false
	}
	q.keys.work++
	q.takeHead(l, m, ref)
	if parks {
		q.park(k, m, ref)
		return true
	}
	k = q.keys.key(name)
	if overdraws {
		k.turn = 0 // The sooner it goes, the sooner its memory is free for the next.
	}
	if l.Number()&dueRetryBit != 0 && attemptsOf(ref) > 1 && q.settings.retryType == retryDisabled {
		q.giveWay(k, ref)
	}
	q.stage(k, l.putBack(ref, true))
	return true
}

// parks reports whether a message goes to its key's line. The key is nil if it is new.
//
// Invariant: while a key has a line, all its later messages of that priority go through it.
// So whatever a restart finds of that key in the lane is either before the whole line or after it.
// The exception is a message that was delivered while keys were off. It is staged, and its origin orders it.
func (q *Queue) parks(k *key, ref Ref) bool {
	number := ref.Lane().Number()
	switch ln := k.lineAt(number); {
	case k == nil, k.name == "" && !q.settings.keyFair:
		return false
	case ln != nil:
		return ref.Sequence() >= ln.Since() && (!ln.recovered || !ref.MaybeDelivered())
	case number&dueRetryBit != 0 && q.settings.keyConcurrency > 0:
		return false // A key has no more retries than its limit.
	default:
		return k.staged.Len() >= stagedPerKey
	}
}

func (q *Queue) park(k *key, m message.Message, ref Ref) {
	ln := k.lineAt(ref.Lane().Number())
	if ln == nil {
		ln = q.keys.newLine(q.owner)
		ln.Lane = q.store.NewLine(k.name, ref, ln)
		q.addLine(ln, k)
	}
	ln.Park(ref, m)
	q.noteMoved(ref)
	ref.Lane().Settle(ref)
	q.departed++
	q.lineChanged(ln)
}

// giveWay lets the keys that are ready now go before a message that has come back again with no back-off.
// As the oldest it would otherwise win every time, and one key that always fails would keep a worker from all others.
func (q *Queue) giveWay(k *key, ref Ref) {
	if q.settings.keyConcurrency == 0 || k.name == "" {
		return
	}
	k.givesWayUntil = math.MaxUint64
	if i, found := q.findLane(ref.Lane().Number() &^ dueRetryBit); found {
		k.givesWayUntil = q.lanes[i].Cursor() + 1
	}
}

// stage gives a key a ready message that its lane lists among the returned.
func (q *Queue) stage(k *key, r *returned) {
	r.key = k
	k.staged.Put(r)
	q.keys.staged++
	q.keys.reconsider(k)
}

// unstage takes a message from its key, which the caller must reconsider.
func (q *Queue) unstage(r *returned) (k *key) {
	k, r.key = r.key, nil
	k.staged.Remove(r)
	q.keys.staged--
	return k
}
