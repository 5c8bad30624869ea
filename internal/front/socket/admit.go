package socket

// This file has an outbox's side of the rules that outboxes.go explains.

// guaranteedBytes is what an outbox may hold whatever the others do. It is also how much
// may be appended before the share is charged, so that no message pays for a shared atomic.
const guaranteedBytes = 16 << 10

// AdmitLocked reports whether there is room for a delivery of about so many bytes, with the given
// body. If there is, the caller must append it and flush. If not, the sender is resumed later.
func (o *Outbox) AdmitLocked(size int, body string) bool {
	verdict := afterOwnWrite
	if o.SizeLocked() < deliveryBudget {
		verdict = o.takeRoomLocked(size, body)
	}
	if verdict == afterOwnWrite {
		// The writer resumes the sender after a parcel, so there has to be one, if only an empty one.
		o.ParcelLocked()
		o.stalled = true
	}
	return verdict == admitted
}

// OfferLocked is AdmitLocked for a delivery that is dropped if it is refused. Such an outbox may have up to limit pending.
func (o *Outbox) OfferLocked(size int, body string, limit int) bool {
	return o.SizeLocked() < limit && o.takeRoomLocked(size, body) == admitted
}

// verdict says whether a delivery is admitted, or else what it has to wait for.
type verdict byte

const (
	admitted verdict = iota
	afterOwnWrite
	afterGrant
)

func (o *Outbox) takeRoomLocked(size int, body string) verdict {
	pending := o.SizeLocked()
	if pending+o.inFlight+size <= guaranteedBytes {
		return admitted
	}
	open := o.all.open()
	switch {
	case size <= smallBytes && (open || pending < smallBytes && !o.all.overdrawn()):
		p := o.ParcelLocked()
		if due := p.size() + size - p.lent - p.charged; due > guaranteedBytes {
			o.all.charge(p, due)
		}
		return admitted
	case size <= guaranteedBytes, !open && (pending >= smallBytes || o.pace.lagging()):
		return afterOwnWrite
	}
	loan := o.all.borrow(o, o.pace.standing(o.sent-int64(o.inFlight), size), size, body)
	if loan == nil {
		return afterGrant
	}
	o.ParcelLocked().addLoan(loan, len(body))
	return admitted
}

// AwaitRoomToFetch is for a client that asks for messages whose sizes are not known until they have left their queue.
// It returns nil if the sender may fetch them now, or else a channel that is closed when it may.
func (o *Outbox) AwaitRoomToFetch() <-chan struct{} { return o.all.queueToFetch(o) }

// EndFetch must follow every fetch that had to wait. It passes on the room that was kept, if that was not needed.
func (o *Outbox) EndFetch() { o.all.endGrant(o) }

// ChargeFetchedLocked stands in for AdmitLocked for a fetched message, which cannot be refused. It reports whether it is a large one.
func (o *Outbox) ChargeFetchedLocked(size int, body string) (large bool) {
	if size <= smallBytes || o.sealed {
		return false
	}
	o.ParcelLocked().addLoan(o.all.borrowFetched(o, size, body), len(body))
	return true
}

// chargePendingLocked charges all the memory of a parcel that may have to wait.
func (o *Outbox) chargePendingLocked() {
	p := o.pending
	if !o.all.open() {
		p.trim()
	}
	o.all.charge(p, cap(p.Bytes)+p.referred-p.lent-p.charged)
}

// resumeSoon has the outbox's goroutine resume the sender.
func (o *Outbox) resumeSoon() {
	o.Lock()
	defer o.Unlock()
	if !o.sealed {
		o.ParcelLocked()
		o.stalled = true
		o.FlushInBackgroundLocked()
	}
}
