package queue

import "iter"

// The queue keeps no list of the deliveries to consumers, since that would slow every one of them.
// So whoever browses unacked messages collects their Refs from those who hold them, and from Leased.

// PositionOf returns that of a delivered message. It needs no lock.
func PositionOf(ref Ref) Position {
	return Position{ref.Lane().Number(), ref.Lane().LineID(), ref.Sequence()}
}

// Leased yields each lease's holder, and its delivery with only Ref and At. Between two of them the
// caller may let go of the queue's lock for a while. It then may or may not see the leases that begin or end.
func (q *Queue) Leased() iter.Seq2[*Holder, Delivery] {
	return func(yield func(*Holder, Delivery) bool) {
		if q.leases == nil {
			return
		}
		for _, l := range q.leases.byID {
			if !yield(l.holder, Delivery{Ref: l.ref, At: l.since}) {
				return
			}
		}
	}
}

// SeeDelivered looks at a message that was unacked a moment ago. With Finished it has left its place since.
// With AwaitDisk the caller tries again after the queue's next run in the background.
func (q *Queue) SeeDelivered(ref Ref) (Seen, Progress) {
	if q.deleted || ref.Settled() || attemptsOf(ref) == condemned {
		return Seen{}, Finished
	}
	m, resident := q.Recall(ref)
	if !resident {
		return Seen{}, AwaitDisk
	}
	// As in any other state, Redelivered is the flag that the next delivery would have.
	return Seen{Message: m, Position: PositionOf(ref), Redelivered: true, Attempts: attemptsOf(ref), EnteredAt: ref.EnteredAt()}, GoOn
}
