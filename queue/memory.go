package queue

// A queue's lanes charge their own memory. This file charges what the queue
// adds to them, which is a record for each message that has left its lane's
// line and is not settled. Every change is followed by Advance, so the sum is
// worked out there, and no path that ends a lease or a return can forget it.

// What each record takes, with its places in maps and heaps.
const (
	leaseBytes    = 112
	returnedBytes = 80
	// receiptBytes is on top of leaseBytes, or of returnedBytes once it has lapsed.
	receiptBytes = 224
	pendingBytes = 48 // on its way to a retry or to the dead-letter exchange
)

// fairLeases is how many leases a queue may have although their share is full.
const fairLeases = 64

// MayLease reports whether a Receive may lease more messages. When the share
// for deliveries is full, only the queues that have many leases are refused, so
// that a client which never acks does not starve the workers of other queues.
func (q *Queue) MayLease() bool {
	share, count := &q.store.Shares().Deliveries, q.leases.count()
	if !share.Full() || count == 0 {
		return true
	}
	// Even a few leases on each of very many queues must come to an end.
	return count < fairLeases && share.Used() < share.Limit+share.Limit/2
}

// chargeDeliveries brings the queue's part of the share for deliveries up to date.
func (q *Queue) chargeDeliveries() {
	unrevived, _ := q.unrevived()
	bytes := q.leases.count()*leaseBytes + (q.receipts.count()+int(unrevived))*receiptBytes + (len(q.dying)+len(q.leaving))*pendingBytes
	if q.keys == nil { // or else they are staged, and the share for keys has them
		for _, l := range q.lanes {
			bytes += l.returnedCount() * returnedBytes
		}
	}
	if bytes == q.charged {
		return
	}
	q.store.Shares().Deliveries.Charge(int64(bytes - q.charged))
	q.charged = bytes
	// A list that was emptied from the front still has its whole array.
	if len(q.dying) == 0 {
		q.dying = nil
	}
	if len(q.leaving) == 0 {
		q.leaving = nil
	}
}
