// Package queue is the state of one queue: order, consumers, settlement, expiry
// and limits. It takes no lock, reads no clock and calls no other queue: time is
// an argument, and what must happen elsewhere is returned for the broker to do.
// It is part of the broker, and not for import by other modules.
//
// A caller changes the queue with any number of calls, then calls Advance once
// before it leaves the store's gate.
package queue

import (
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/store"
)

// Queue is one queue.
type Queue struct {
	id       uint64
	durable  bool
	settings Settings
	store    *store.Store
	owner    store.Waiter

	lanes []*lane // in the order of service
	// held has the messages that the queue was too full for, and could not refuse.
	held *store.Lane
	// heldSize is the body size of the first held message, or 0 until it has been seen.
	// Reading it again to find out would undo the shedding that evicted it, in an endless loop.
	heldSize int64
	// delayedInOrder is the delay lane, which delay.go explains.
	delayedInOrder *store.Lane
	// stored is all of the queue's lanes: those above, and that of stranded letters.
	stored []*store.Lane
	idleLanes
	reading
	consumers
	departures
	retries
	stranded
	ids    ids
	leases *leases // nil until there has been one
	keys   *keyed  // nil unless the queue goes by keys

	receipts *receipts // nil until there has been one
	revival  *revival  // nil unless the queue is Reviving
	// unknownHolder has the receipts that were revived.
	unknownHolder Holder
	// awaitsCommit is set while a Receive is served. That answers only after the commit of this hold, so it may be given what is not stored yet.
	awaitsCommit bool

	// leftovers are the lanes and lines of a deleted queue with keys that have not been dropped yet.
	leftovers []*store.Lane
	limits
	// charged is what the queue has charged to the share for deliveries, and chargedForKeys to that for keys.
	charged        int
	chargedForKeys int64

	backpressure backpressure
	stall        stall
	totals       Totals
	paused       bool
	lastUsed     int64
	deleted      bool
}

// Effects is what Advance leaves to the broker.
type Effects struct {
	// Sinks have been given deliveries, and need a Flush. Advance only adds to it.
	Sinks []Flusher
	// DeadLetters says that TakeDeadLetters has something.
	DeadLetters bool
	// Unfinished says that there is more to do, or to read, in the background.
	Unfinished bool
	// Unused says that x-expires has run out, so the queue is to be deleted.
	Unused bool
	// KeysFull says that the queue starts no new key, because their share of memory is full.
	KeysFull bool
	// WakeAt is when the queue next needs an Advance, or store.Never.
	WakeAt int64
	// Departed is how many messages have expired or moved, which measures the work that was done.
	Departed int
	// Resident is the memory that the queue's messages take.
	Resident int
}

// New returns a queue, which claims its part of what was recovered, if that is
// not nil. Its messages outlast a restart only if it is durable. The owner is
// woken whenever a commit lets the queue go on.
func New(s *store.Store, id uint64, durable bool, settings Settings, recovered *store.Recovered, owner store.Waiter, now int64) *Queue {
	q := &Queue{id: id, durable: durable, settings: settings.within(s.Format()), store: s, owner: owner, lastUsed: now}
	q.initConsumers()
	for _, stored := range slices.Backward(recovered.ClaimLanes(id, owner)) {
		q.keep(stored)
		switch stored.Number() {
		case heldLane:
			q.held = stored
		case strandedLane:
			q.letters = stored
		case delayLane:
			q.delayedInOrder = stored
		default:
			q.lanes = append(q.lanes, &lane{Lane: stored})
		}
	}
	q.setTimeline(recovered.ClaimTimeline(id, owner))
	q.firstSequence = s.RetiredSequences()
	if recovered != nil {
		q.firstSequence = s.LastID() // See store.Lane.Free.
		q.coarse = q.lanesAreScarce()
	}
	q.recoverKeys(recovered, now)
	q.recoverIDs(recovered, now)
	q.recoverReceipts(recovered)
	if q.firstEntered() == 0 {
		s.DateUnstamped()
	}
	return q
}

// Ready returns how many messages await delivery, and their body bytes.
func (q *Queue) Ready() (count, bytes int64) {
	for _, l := range q.lanes {
		count, bytes = count+l.readyCount(), bytes+l.readyBytes()
	}
	if q.keys != nil {
		count, bytes = count+q.keys.parked.ready, bytes+q.keys.parked.readyBytes
	}
	if v := q.revival; v != nil {
		return max(count-v.count, 0), max(bytes-v.bytes, 0)
	}
	return count, bytes
}

// lines returns all of the queue's, in no order. The result is good until one of them changes.
func (q *Queue) lines() []*line {
	if q.keys == nil {
		return nil
	}
	return q.keys.byAge.Unordered()
}

// length returns how many messages wait in a lane that may not have been made yet.
func length(l *store.Lane) int64 {
	if l == nil {
		return 0
	}
	return l.Count()
}

// Pause stops or resumes deliveries. Messages still arrive and expire.
func (q *Queue) Pause(paused bool) { q.paused = paused }

// Paused reports whether deliveries are stopped.
func (q *Queue) Paused() bool { return q.paused }

// DeliveryLimit returns how often a message may come back, or -1 for no limit.
func (q *Queue) DeliveryLimit() int64 {
	if q.settings.deliveryLimit == unlimited {
		return -1
	}
	return q.settings.deliveryLimit
}

// Deleted reports whether Delete was called.
func (q *Queue) Deleted() bool { return q.deleted }

// DeadLetterTarget returns where the queue's dead letters go.
func (q *Queue) DeadLetterTarget() dlx.Target { return q.settings.deadLetterTo }

// HasDeadLetterTarget reports whether the queue has a dead-letter exchange.
func (q *Queue) HasDeadLetterTarget() bool { return q.settings.deadLetters }

// Advance does all that the queue's state and the time call for, up to a bound.
func (q *Queue) Advance(now int64, effects *Effects) {
	q.departed, q.cutShort = 0, false
	if q.keys != nil {
		q.keys.work, q.keys.now = 0, now
	}
	if q.Reviving() {
		q.revive()
	}
	if q.Purging() {
		q.purgeSome()
	}
	q.lapseLeases(now)
	q.storeRetries()
	q.endDelays(now)
	q.flow(now, effects)
	q.trim()
	effects.Unfinished = q.keys != nil && !q.Reviving() && q.sortAhead(now) || q.getCutShort
	effects.KeysFull, effects.Resident = false, 0
	q.getCutShort = false
	q.shedUnusedRead()
	keysDue := int64(store.Never)
	if q.keys != nil {
		keysDue = q.advanceKeys(now, effects)
	}
	q.startStrandedPass(now)
	rateDue := q.noteLimit(now)
	q.noteBackpressure(now)
	q.noteStall(now)
	q.chargeDeliveries()
	q.chargeKeys()

	effects.DeadLetters, effects.Departed = q.hasDeadLetters(), q.departed
	effects.Unfinished = effects.Unfinished || q.departed >= q.store.Slice() || q.cutShort || effects.DeadLetters && !q.mayDiscard() ||
		q.retriesNeedRead(now) || q.keys != nil && q.keys.hasWork() || q.isStill() || q.leases.nextLapse() <= now
	effects.Unused = q.Unused(now)
	effects.WakeAt = store.Never
	// A time that has passed is waiting for a read or a commit, which wakes the queue.
	wakeAt := func(due int64) {
		if due > now {
			effects.WakeAt = min(effects.WakeAt, due)
		}
	}
	wakeAt(keysDue)
	wakeAt(rateDue)
	wakeAt(q.freeIdleLanes(now))
	for _, l := range q.lanes {
		wakeAt(l.NextDeadline())
		wakeAt(l.NextEarly())
		wakeAt(l.nextReturnedDeadline())
	}
	for _, l := range q.stored {
		effects.Resident += l.Tidy()
		effects.Unfinished = effects.Unfinished || l.NeedsRead(now)
	}
	wakeAt(q.nextRetry())
	wakeAt(q.nextDelayEnd(now))
	wakeAt(q.nextOutlived(now))
	wakeAt(q.leases.nextLapse())
	wakeAt(q.nextStrandedPass())
	wakeAt(q.UnusedAt())
	wakeAt(q.advanceIDs(now, effects))
}

// isStill reports whether no message may leave for now, because some that count as ready are not.
func (q *Queue) isStill() bool { return q.Purging() || q.Reviving() }

// flow lets out what can leave, and lets in the held messages that this makes room for.
func (q *Queue) flow(now int64, effects *Effects) {
	for admitted := !q.isStill(); admitted; admitted = q.admitHeld(now, effects) {
		q.expire(now)
		q.deliver(now, effects)
	}
}

// Renew puts off the expiry of an unused queue.
func (q *Queue) Renew(now int64) { q.lastUsed = now }

// Unused reports whether x-expires has run out.
func (q *Queue) Unused(now int64) bool { return q.UnusedAt() <= now }

// UnusedAt returns when x-expires runs out, or store.Never.
func (q *Queue) UnusedAt() int64 {
	if q.settings.expires == 0 || q.ConsumerCount() > 0 || q.leases.nextLapse() != store.Never || q.Reviving() || q.Postponing() || q.deleted {
		return store.Never
	}
	return q.lastUsed + int64(q.settings.expires)
}

// Delete removes all messages, and returns the consumers that the queue had.
// The caller goes on with DropSome. Other later calls on the queue do nothing.
func (q *Queue) Delete() []*Consumer {
	q.purgeRetries()
	q.setTimeline(nil)
	q.dropIDs()
	if q.receipts.count() > 0 || q.Reviving() {
		q.store.DropLeases(q.id)
	}
	q.receipts, q.revival = nil, nil
	for _, l := range q.stored {
		q.store.RetireSequences(l.End())
	}
	if q.keys == nil {
		for _, l := range q.stored {
			l.Drop()
		}
	} else {
		q.leftovers = append(make([]*store.Lane, 0, len(q.stored)+len(q.lines())), q.stored...)
	}
	for _, ln := range q.lines() {
		ln.key, q.leftovers = nil, append(q.leftovers, ln.Lane)
	}
	q.lanes, q.held, q.delayedInOrder, q.stored, q.keys, q.deleted = nil, nil, nil, nil, nil, true
	q.departures, q.retries, q.stranded, q.leases = departures{}, retries{}, stranded{}, nil
	q.chargeDeliveries()
	q.chargeKeys()
	return q.removeAllConsumers()
}

// Shed frees the memory of the messages that are on disk, has the rest written,
// and returns the memory that they all took.
func (q *Queue) Shed() (resident int) {
	for _, l := range q.stored {
		resident += l.Tidy()
		l.Shed()
	}
	if q.keys != nil {
		resident += q.keys.shedLines()
	}
	return resident
}
