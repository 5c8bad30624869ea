package queue

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/store"
)

// After a restart every message is waiting in its lane again, also those that were in flight. To revive
// a receipt is to take its message once more. A lane gives up only its head, so the queue reads each lane
// up to its last receipt, and puts back the messages on the way that have none. All of those had been
// taken before the restart too, so this needs no more memory than the queue had then.
//
// Until that is done the queue takes messages in, and lets none out.

type revival struct {
	lanes []revivingLane
	// These count the messages that are in flight, though their lanes have them as waiting.
	count, bytes int64
}

type revivingLane struct {
	*lane
	leases []store.Lease // in order of sequence
}

// Reviving reports whether the queue is still finding the messages that were in flight at a restart.
// Meanwhile it must not be asked to deliver, show or remove any.
func (q *Queue) Reviving() bool { return q.revival != nil }

// unrevived returns how many messages those are, and their body bytes.
func (q *Queue) unrevived() (count, bytes int64) {
	if q.revival == nil {
		return 0, 0
	}
	return q.revival.count, q.revival.bytes
}

// recoverReceipts ends New.
func (q *Queue) recoverReceipts(recovered *store.Recovered) {
	leases := recovered.ClaimLeases(q.id)
	if len(leases) == 0 {
		return
	}
	type name struct {
		number uint16
		line   uint64
	}
	lanes := map[name]*lane{}
	for _, l := range q.lanes {
		lanes[name{l.Number(), 0}] = l
	}
	for _, ln := range q.lines() {
		lanes[name{ln.Number(), ln.LineID()}] = &ln.lane
	}
	slices.SortFunc(leases, func(a, b store.Lease) int {
		return cmp.Or(cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Sequence, b.Sequence))
	})
	v := &revival{}
	for _, stored := range leases {
		l := lanes[name{stored.Lane, stored.Line}]
		if l == nil {
			q.store.DeleteLease(q.id, stored.Serial)
			continue
		}
		if len(v.lanes) == 0 || last(v.lanes).lane != l {
			v.lanes = append(v.lanes, revivingLane{lane: l})
		}
		own := &v.lanes[len(v.lanes)-1]
		own.leases = append(own.leases, stored)
		v.count, v.bytes = v.count+1, v.bytes+stored.BodySize
	}
	q.revival = v
}

// revive does one slice. It goes over as many lanes as one Read serves, so that they share their waits for the disk.
func (q *Queue) revive() {
	v := q.revival
	front := v.lanes[:min(len(v.lanes), linesPerRead)]
	done := len(front)
	for i := len(front) - 1; i >= 0; i-- {
		if !q.reviveLane(&front[i]) {
			done--
			front[done] = front[i]
		}
	}
	v.lanes = v.lanes[done:]
	if len(v.lanes) == 0 {
		q.revival = nil
	}
}

// reviveLane reports false if it has left some for later.
func (q *Queue) reviveLane(l *revivingLane) (done bool) {
	for ; len(l.leases) > 0; q.departed++ {
		if q.departed >= q.store.Slice() {
			return false
		}
		stored := l.leases[0]
		m, ref, resident := l.Head()
		switch {
		case l.Count() > 0 && !resident:
			q.touchIfLine(l.Lane)
			return false
		case !resident || ref.Sequence() > stored.Sequence: // Its time to live has run out.
			q.store.DeleteLease(q.id, stored.Serial)
		case ref.Sequence() < stored.Sequence:
			q.passOver(l.lane, m, ref)
			continue
		default:
			q.takeHead(l.lane, m, ref)
			if q.keys != nil && l.LineID() == 0 {
				q.own(q.keys.key(q.settings.keyName(m)), ref)
			}
			q.reviveReceipt(stored, ref)
		}
		l.leases = l.leases[1:]
		q.revival.count, q.revival.bytes = q.revival.count-1, q.revival.bytes-stored.BodySize
	}
	return true
}

// reviveReceipt puts a message in flight even if its deadline has passed. It then lapses as any other does.
func (q *Queue) reviveReceipt(stored store.Lease, ref Ref) {
	r := q.newReceipt(stored, ref, true)
	q.fly(r, &q.unknownHolder)
	attempt := stored.Attempt
	if attempt.Hash == 0 {
		return
	}
	// An id may have been used again, after the first call with it could no longer be repeated.
	given := q.receipts.attempts.Get(attempt.Hash)
	i := slices.IndexFunc(given, func(other *receipt) bool { return other != nil })
	switch {
	case i >= 0 && given[i].stored.ReceivedAt > stored.ReceivedAt:
		return
	case i < 0 || given[i].stored.ReceivedAt < stored.ReceivedAt || len(given) != int(attempt.Size):
		given = make([]*receipt, attempt.Size)
		q.receipts.attempts.Put(attempt.Hash, given)
	}
	given[attempt.Index] = r
}
