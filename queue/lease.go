package queue

import (
	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/store"
)

// leases are deliveries that no connection holds. Each lasts until a deadline.
// Unless it is part of a receipt, a lease lives in memory alone, and after a restart its message is ready again.
type leases struct {
	byID       map[uint64]*lease
	byDeadline heap.Heap[*lease]
	lastID     uint64
	holders    int // those that still have a lease
	// peak is the most that byID has held. A map never shrinks, so it is made anew when far below that.
	peak int
}

func (s *leases) count() int {
	if s == nil {
		return 0
	}
	return len(s.byID)
}

func (s *leases) add(l *lease) {
	s.byID[l.id] = l
	s.byDeadline.Put(l)
	s.peak = max(s.peak, len(s.byID))
	l.holder.leases++
	if l.holder.leases == 1 {
		s.holders++
	}
}

func (s *leases) remove(l *lease) {
	const smallMap = 8
	delete(s.byID, l.id)
	s.byDeadline.Remove(l)
	l.holder.leases--
	if l.holder.leases == 0 {
		s.holders--
	}
	if s.peak > smallMap && len(s.byID) <= s.peak/8 {
		s.peak = len(s.byID)
		s.byID = make(map[uint64]*lease, s.peak)
		for _, kept := range s.byDeadline.Unordered() {
			s.byID[kept.id] = kept
		}
	}
}

// Holder stands for one call that has taken leases. The zero value is ready.
type Holder struct {
	// User is who made the call.
	User   string
	leases int
}

type lease struct {
	id       uint64
	ref      Ref
	holder   *Holder
	since    int64
	until    int64
	position heap.Position
	// receipt is the one that the lease is part of, or nil.
	receipt *receipt
}

// Lease takes over a delivery from a consumer that has been removed. It returns an
// id that this Queue does not give out again, and which delivery this is, from 1.
func (q *Queue) Lease(d Delivery, holder *Holder, until int64) (id uint64, count int64) {
	count = int64(attemptsOf(d.Ref)) + 1
	if d.Redelivered && count == 1 {
		// It came back in a way that counts no attempt, such as a restart, but this is not its first delivery.
		count++
		if !q.settings.countsAttempts() && d.Ref.Attempts() != deferredBit {
			countAttempt(d.Ref)
		}
	}
	l := &lease{ref: d.Ref, holder: holder, since: d.At, until: until}
	q.addLease(l)
	return l.id, count
}

// addLease gives a lease its id.
func (q *Queue) addLease(l *lease) {
	if q.leases == nil {
		q.leases = &leases{byID: map[uint64]*lease{}, byDeadline: heap.New(
			func(a, b *lease) bool { return a.until < b.until || a.until == b.until && a.id < b.id },
			func(l *lease) *heap.Position { return &l.position })}
	}
	q.leases.lastID++
	l.id = q.leases.lastID
	q.leases.add(l)
}

// Holders returns how many calls still have a lease.
func (q *Queue) Holders() int {
	if q.leases == nil {
		return 0
	}
	return q.leases.holders
}

// find returns a plain lease that has not ended or run out, or nil.
func (s *leases) find(id uint64, now int64) *lease {
	if s != nil {
		if l := s.byID[id]; l != nil && l.until > now && l.receipt == nil {
			return l
		}
	}
	return nil
}

func (s *leases) nextLapse() int64 {
	if s == nil || s.byDeadline.Len() == 0 {
		return store.Never
	}
	return s.byDeadline.First().until
}

// MoveLease gives a lease another deadline, and reports false if it is over.
func (q *Queue) MoveLease(id uint64, until, now int64) bool {
	l := q.leases.find(id, now)
	if l != nil {
		l.until = until
		q.leases.byDeadline.Put(l)
	}
	return l != nil
}

// SettleLease ends a lease, and reports false if it was over already.
func (q *Queue) SettleLease(id uint64, outcome Outcome, now int64) bool {
	l := q.leases.find(id, now)
	if l != nil {
		q.endLease(l, outcome, now)
	}
	return l != nil
}

func (q *Queue) endLease(l *lease, outcome Outcome, now int64) {
	q.leases.remove(l)
	q.Renew(now)
	// A Receive reports the count of deliveries, so it is kept even if no setting of the queue needs it.
	if (outcome == Returned || outcome == Failed) && !q.settings.countsAttempts() {
		countAttempt(l.ref)
	}
	q.Settle(nil, l.ref, outcome, now)
}

func (q *Queue) lapseLeases(now int64) {
	for q.leases.nextLapse() <= now && q.departed < q.store.Slice() {
		l := q.leases.byDeadline.First()
		q.departed++
		if l.receipt != nil {
			q.lapse(l.receipt)
		} else {
			q.endLease(l, Failed, l.until) // a retry's wait starts at the deadline, however late this is
		}
	}
}

// Owes reports whether a consumer that has room would be served now but for the disk.
func (q *Queue) Owes(c *Consumer) bool {
	return !q.paused && q.Active(c) && q.atLimit == NoLimit && q.mayHaveNext()
}
