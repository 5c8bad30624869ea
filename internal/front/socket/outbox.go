package socket

// This file has the way of bytes from the broker to one socket.
//
// A delivery is made with the gate and a queue locked, and a confirm by the committer. Neither may wait
// for a client to read. So they only append to a parcel, and a flush, once those locks are free, sends it:
//
//	append --> pending parcel --flush--> one write that does not wait --> done, as a rule
//	                                         | the socket is full, or the parcel is large
//	                                         v
//	                           a goroutine writes it, while the next parcel fills
//
// An idle connection therefore has neither a buffer nor a second goroutine.
//
// A client that does not read would make the pending parcel grow for ever. Deliveries therefore ask for
// admission, and a refused one stays in its queue until the outbox calls Sender.Resume. Replies cannot be
// refused, so the connection stops reading requests instead. outboxes.go bounds all outboxes together.

import (
	"net"
	"sync"
)

const (
	// deliveryBudget is how many pending bytes make an outbox refuse deliveries.
	deliveryBudget = 256 << 10
	// smallBytes is the most that a message or a parcel has if it counts as small.
	// A small message needs no loan, and a small parcel is written without a goroutine.
	smallBytes = 64 << 10
)

// Sender is the connection that an Outbox belongs to. It is called without the lock.
type Sender interface {
	// Resume says that there may be room again, after AdmitLocked has refused.
	Resume()
	// Broken says that a write has failed. The socket stays open, so that the
	// reader still handles what the client sent before it hung up.
	Broken(error)
	// Holder is told when the client has stopped reading, and others need the memory.
	Holder
}

// Outbox gathers what a connection has to send. Adding to it never blocks. It runs a goroutine only while it has
// bytes that could not be written at once: those that the socket did not take, those of a large parcel, and
// any that go through TLS. Its lock may guard the sender's own state too.
type Outbox struct {
	sync.Mutex
	conn   net.Conn
	direct directWriter
	sender Sender
	all    *Outboxes

	changed sync.Cond // a write has finished
	pending *Parcel   // nil while there is nothing, so that an idle connection holds no buffer
	// replies is how much of pending is not deliveries, and inFlight the size of the parcel that is being written.
	replies, inFlight int
	sent              int64
	writing           bool
	// loanInFlight is set while the parcel that is being written has a loan.
	loanInFlight bool
	// stalled is set if the sender is to be resumed when pending has been written.
	stalled bool
	// sealed is set once the connection's last bytes are in, or the socket has failed.
	sealed bool

	pace  pace
	claim claim
}

// Attach makes the outbox ready. Finish must follow, to refund what it holds.
func (o *Outbox) Attach(conn net.Conn, sender Sender, all *Outboxes) {
	o.conn, o.sender, o.all, o.changed.L = conn, sender, all, o
	o.direct.attach(conn)
}

// SealedLocked reports whether nothing more will be sent.
func (o *Outbox) SealedLocked() bool { return o.sealed }

// WritingLocked reports whether a write is under way.
func (o *Outbox) WritingLocked() bool { return o.writing }

// SentLocked returns the bytes that have been given to the socket.
func (o *Outbox) SentLocked() int64 { return o.sent }

// SizeLocked returns the bytes that wait for a write.
func (o *Outbox) SizeLocked() int {
	if o.pending == nil {
		return 0
	}
	return o.pending.size()
}

// ParcelLocked returns where to append a delivery. It leaves at the next Flush.
func (o *Outbox) ParcelLocked() *Parcel {
	if o.pending == nil {
		o.pending = parcels.Get().(*Parcel)
	}
	return o.pending
}

// Reply appends what is not a delivery.
func (o *Outbox) Reply(appendReply func(*Parcel)) {
	o.Lock()
	defer o.Unlock()
	o.ReplyLocked(appendReply)
}

// ReplyLocked is Reply for a caller that holds the lock.
func (o *Outbox) ReplyLocked(appendReply func(*Parcel)) {
	if !o.sealed {
		p := o.ParcelLocked()
		before := p.size()
		appendReply(p)
		o.replies += p.size() - before
	}
}

// Flush has what is pending written, and does not wait for it. It may write to the socket, so the gate must be free.
func (o *Outbox) Flush() {
	o.Lock()
	defer o.Unlock()
	o.flushLocked()
}

// FlushInBackgroundLocked is Flush for a caller that may hold the gate.
func (o *Outbox) FlushInBackgroundLocked() {
	if o.pending == nil {
		return
	}
	o.chargePendingLocked()
	if !o.writing {
		o.writing = true
		go o.writeAll()
	}
}

// FlushReplies is Flush, but waits while the replies are over a budget. That is apart from the deliveries',
// so that a client which publishes for a while without reading is not held up by what it has subscribed to.
func (o *Outbox) FlushReplies(budget int) {
	o.flushUntil(func() bool { return o.replies <= smallBytes || o.replies <= budget && !o.all.overdrawn() })
}

// FlushDeliveries is Flush, but waits while the outbox has too much pending to take a delivery.
func (o *Outbox) FlushDeliveries() {
	o.flushUntil(func() bool { return o.SizeLocked() < deliveryBudget })
}

// Finish appends the connection's last bytes, and waits until all is written.
func (o *Outbox) Finish(appendLast func(*Parcel)) {
	o.Lock()
	o.ReplyLocked(appendLast)
	o.sealed = true
	o.Unlock()
	o.all.withdraw(o)
	o.flushUntil(func() bool { return false })
}

// flushUntil returns when a condition holds, or nothing is being written.
func (o *Outbox) flushUntil(condition func() bool) {
	o.Lock()
	defer o.Unlock()
	o.flushLocked()
	for o.writing && !condition() {
		o.changed.Wait()
	}
}

func (o *Outbox) flushLocked() {
	if o.pending != nil && !o.writing {
		o.writeNowLocked()
	}
	o.FlushInBackgroundLocked()
}

// writeNowLocked writes as much of a small parcel as the socket takes
// without waiting, which spares a lone message the start of a goroutine.
func (o *Outbox) writeNowLocked() {
	p := o.pending
	if p.size() > smallBytes || len(p.references) > 0 || o.stalled {
		return
	}
	n := 0
	if len(p.Bytes) > 0 {
		n = o.direct.write(p.Bytes)
	}
	o.sent += int64(n)
	if n < len(p.Bytes) {
		p.Bytes = append(p.Bytes[:0], p.Bytes[n:]...)
		return
	}
	o.pending, o.replies = nil, 0
	o.all.refund(p)
	p.recycle()
}

// writeAll is the outbox's goroutine. After a failure it goes on, to refund the parcels that are left.
func (o *Outbox) writeAll() {
	o.Lock()
	defer o.Unlock()
	failed := false
	for o.pending != nil {
		o.chargePendingLocked()
		p, stalled := o.pending, o.stalled
		o.pending, o.stalled, o.replies, o.inFlight = nil, false, 0, p.size()
		o.sent += int64(p.size())
		o.loanInFlight = len(p.loans) > 0
		o.pace.begin()
		o.Unlock()
		if !failed {
			failed = !o.write(p)
		}
		o.all.refund(p)
		p.recycle()
		o.Lock()
		o.pace.end(o.sent)
		o.inFlight, o.loanInFlight, o.sealed = 0, false, o.sealed || failed
		if stalled && !o.sealed {
			o.Unlock()
			o.sender.Resume()
			o.Lock()
		}
		o.changed.Broadcast()
	}
	o.writing = false
}

// write waits until the socket has taken a parcel, and reports whether it has.
func (o *Outbox) write(p *Parcel) bool {
	buffers := writeBuffersFor(p, o.all.open())
	o.all.charge(p, buffers.size())
	err := p.writeTo(watchedWriter{o}, buffers)
	if err != nil {
		o.sender.Broken(err)
	}
	return err == nil
}
