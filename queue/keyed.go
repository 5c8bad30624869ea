package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/shrink"
	"github.com/cairnmq/cairnmq/store"
)

// A queue with keys takes messages in as any other does, at the end of its lanes.
// It cannot serve them from there, since the message at the head may belong to a
// key that is blocked. So it sorts them by key first, and then serves keys:
//
//	                 +--> staged: the key's first few, by Ref ----+
//	lane --sort.go --+                                            +--> schedule.go --> consumer
//	                 +--> parked: the rest, in its line (line.go) +
//
// A staged message is still stored in its lane, taken but ready, just as a requeued
// one is. So while keys do not collide nothing is written twice.
//
// None of this is stored but the lines, and the key of each waiting retry. After a
// restart, what was staged or out is at the front of its lane again, and older than
// its key's line. One rule then restores the order: a key is not served while an
// unsorted message may be ahead of its next one. The same rule makes a key wait for
// its retry to get from the timeline, through the lane of due retries, to its front.

const (
	// prefetchKeys is how many keys get their next messages ready when the first has to wait for its own.
	prefetchKeys = 64
	// keySlice bounds the work on keys in one Advance, in messages sorted and keys woken.
	keySlice = 4096
	// roomCheck is how often a queue that found the share for keys full looks again. Other queues may have freed some.
	roomCheck = int64(100 * time.Millisecond)
)

// keyed is the part of a queue that goes by keys. It outlasts the settings for as long as it has sorted messages.
type keyed struct {
	schedule
	lineSet
	strays
	// owners has the key of each message that is taken from one of the queue's own lanes and not ready.
	owners shrink.Map[store.Place, *key]
	staged int
	// unstoredAt is the last commit that the schedule's unstored keys have seen.
	unstoredAt store.Epoch

	// work is what has been done since Advance began.
	work int
	// starved is set if the last sorting stopped for lack of memory.
	starved bool
	// unsortable has, by lane number, the last head that found no memory.
	unsortable map[uint16]unsortableHead
	// purging is set while purge.go clears up.
	purging bool
}

func (q *Queue) startKeys(now int64) {
	q.keys = &keyed{schedule: newSchedule(&q.settings.jobSettings, q.inRetry, now)}
	q.keys.initLines()
	for _, l := range q.lanes {
		l.TakeAhead(true)
	}
}

// recoverKeys ends New.
func (q *Queue) recoverKeys(recovered *store.Recovered, now int64) {
	if q.settings.hasKeys() {
		q.startKeys(now)
	}
	var lines []*line
	recovered.ClaimLines(q.id, func(stored *store.Lane) store.Waiter {
		if q.keys == nil {
			q.startKeys(now)
		}
		ln := q.keys.newLine(q.owner)
		ln.Lane, ln.recovered = stored, true
		lines = append(lines, ln)
		return ln
	})
	for _, ln := range lines {
		q.addLine(ln, q.keys.key(ln.Key()))
		q.lineChanged(ln)
	}
	q.chargeKeys()
}

// configureKeys follows a change of the settings.
func (q *Queue) configureKeys(before jobSettings, now int64) {
	s := &q.settings
	q.bucket.limitTo(s.rate, now)
	if q.keys == nil && s.hasKeys() {
		q.startKeys(now)
	}
	if q.keys == nil {
		return
	}
	if s.hasKeys() && (!before.hasKeys() || before.keyHeader != s.keyHeader) {
		q.disownTaken()
	}
	if before.deduplicates() != s.deduplicates() {
		for _, ln := range q.lines() {
			ln.StoreFirst(s.deduplicates())
		}
	}
	if before.keySettings != s.keySettings {
		q.keys.outdateAll()
		q.keys.unsortable = nil
	}
}

// sortAhead follows a round of deliveries. It reports whether it has found memory that the round lacked, so that another is due.
func (q *Queue) sortAhead(now int64) (freed bool) {
	starved := q.keys.starved
	if q.wakeKeys(now) && q.settings.hasKeys() {
		q.sort(now, true)
	}
	return starved && !q.keys.starved
}

// advanceKeys ends the keys' part of an Advance, and returns when the next is due, or store.Never.
func (q *Queue) advanceKeys(now int64, effects *Effects) (wakeAt int64) {
	k := q.keys
	q.tidyLines(now, effects)
	effects.Unfinished = effects.Unfinished || k.work >= keySlice || k.purging
	effects.KeysFull = k.starved
	wakeAt = earliestAfter(now, k.nextTime(), k.nextExpiry())
	if k.starved {
		wakeAt = min(wakeAt, now+roomCheck)
	}
	if !q.settings.hasKeys() && k.staged == 0 && k.byAge.Len() == 0 && !k.hasStrays() {
		q.keys = nil
		for _, l := range q.lanes {
			l.TakeAhead(false)
		}
	}
	return wakeAt
}

func (q *Queue) inRetry(name string) int64 {
	if q.waiting == nil {
		return 0
	}
	return q.waiting.CountOf(name)
}

// wakeKeys brings the schedule up to date with the time and the commits. It
// reports false if no key may be served yet, because some are not up to date.
func (q *Queue) wakeKeys(now int64) bool {
	k := q.keys
	k.now = now
	if k.purging || !k.reconsiderOutdated(keySlice-k.work) {
		k.work = keySlice
		return false
	}
	for ; k.hasTimedDue() && k.work < keySlice; k.work++ {
		k.reconsider(k.timed.First())
	}
	if committed := q.store.LastCommitted(); committed != k.unstoredAt {
		k.unstoredAt = committed
		for k.unstored.Len() > 0 {
			k.reconsider(k.unstored.First())
		}
	}
	return q.adoptStrays()
}

// nextOfKeys is next for a queue with keys. It returns a lane only for a message that is still in it, unsorted.
// Any other is that of the first runnable key.
func (q *Queue) nextOfKeys(now int64, delivery *Delivery) (_ *lane, found bool) {
	k := q.keys
	if len(q.leaving) > 0 && q.settings.keyConcurrency > 1 {
		// A message on its way to a retry only counts as out, which would let a later one of its key start beside it.
		q.storeRetries()
		if len(q.leaving) > 0 {
			return nil, false
		}
	}
	for skipped := 0; q.wakeKeys(now); {
		if l, m, ref := q.freeHead(now); l != nil {
			q.fill(delivery, m, ref, false)
			return l, l.MayDeliverTaken(ref) || q.mayGoUnstored(ref, now)
		}
		q.sort(now, false)
		if k.runnable.Len() == 0 {
			break
		}
		first := k.runnable.First()
		next := first.next()
		if q.hasUnsortedBefore(next.rank) {
			// Without memory the sorting goes on only once some messages have left, so a fair queue must try its other keys.
			if !k.starved || !q.settings.keyFair || skipped == min(k.runnable.Len(), lookahead) {
				break
			}
			skipped++
			k.sendToBack(first)
			k.reconsider(first)
			continue
		}
		m, ref, resident := q.peek(next)
		if !resident {
			q.prefetch()
			break
		}
		if reason := q.fate(ref, now); reason != "" {
			if !q.mayDiscard() {
				break
			}
			q.takeCandidate(next, m, ref)
			q.discard(ref, reason)
			continue
		}
		if q.mayDeliver(next, ref) || q.mayGoUnstored(ref, now) {
			q.fill(delivery, m, ref, next.staged != nil && !next.staged.fresh)
			return nil, true
		}
		if !q.settings.keyFair || ref.Lane().IsStored(ref) {
			q.prefetch()
			break
		}
		first.moveTo(&k.unstored, first.rank)
	}
	return nil, false
}

// peek returns a key's next message. It reports false if that has to be read first, and asks for the read.
func (q *Queue) peek(next candidate) (m message.Message, ref Ref, resident bool) {
	if next.line != nil {
		q.keys.touch(next.line)
		return next.line.Head()
	}
	m, resident = q.message(next.staged.Ref)
	return m, next.staged.Ref, resident
}

// mayDeliver is Lane.MayDeliver for a message that peek has just returned.
func (q *Queue) mayDeliver(next candidate, ref Ref) bool {
	if next.line != nil {
		return next.line.MayDeliver()
	}
	if !next.staged.fresh {
		return q.mayRedeliver(ref)
	}
	return ref.Lane().MayDeliverTaken(ref)
}

// prefetch lets the keys that are soon to go share one wait for the disk. The front of a heap is a good guess at those.
func (q *Queue) prefetch() {
	runnable := q.keys.runnable.Unordered()
	for _, k := range runnable[:min(len(runnable), prefetchKeys)] {
		next := k.next()
		if _, ref, resident := q.peek(next); resident {
			q.mayDeliver(next, ref)
		}
	}
}

func (q *Queue) takeCandidate(next candidate, m message.Message, ref Ref) {
	if next.line != nil {
		q.takeHead(&next.line.lane, m, ref)
		next.line.ReadAhead()
	} else {
		q.takeReturned(q.laneOf(ref), next.staged)
	}
}

// takeOfKey takes a key's next message, for its delivery.
func (q *Queue) takeOfKey(k *key, delivery *Delivery) {
	q.keys.served(k)
	delivery.Ref.Lane().NoteDelivered(delivery.Ref)
	q.takeCandidate(k.next(), delivery.Message, delivery.Ref)
}

// keysMayHaveNext reports whether some key may go, now or once the disk has answered.
func (q *Queue) keysMayHaveNext() bool {
	k := q.keys
	if k.unstored.Len() > 0 || k.hasStrays() || k.hasTimedDue() || k.purging || len(k.outdated) > 0 {
		return true
	}
	if k.starved {
		return k.runnable.Len() > 0 && !q.hasUnsortedBefore(k.runnable.First().next().rank)
	}
	return k.runnable.Len() > 0 || q.firstUnsorted() != nil
}
