package socket

import (
	"net"
	"sync"
	"sync/atomic"
)

const (
	// deliveryBudget is how many unsent bytes make deliveries wait their turn.
	deliveryBudget = 256 << 10
	// FreeBytes is how much may be unsent before it counts as backlog. So much is also written without a goroutine.
	FreeBytes = 64 << 10
)

// Sender is the connection that an Outbox belongs to. It is called by the writer, without the lock.
type Sender interface {
	// Resume says that there is room again after AdmitLocked has refused.
	Resume()
	// Broken says that a write has failed. The socket stays open, so that the
	// reader still handles what the client sent before it hung up.
	Broken(error)
}

// Outbox gathers what a connection has to send. Adding to it never blocks, and it runs a goroutine only while
// it has bytes that the socket did not take at once. Its lock may guard the sender's own state too.
type Outbox struct {
	sync.Mutex
	conn    net.Conn
	direct  directWriter
	sender  Sender
	backlog *atomic.Int64

	changed sync.Cond // a write has finished
	pending *Parcel   // nil while there is nothing, so that an idle connection holds no buffer
	// replies is of pending, and charged is what pending adds to backlog.
	replies, charged int
	sent             int64
	writing, stalled bool
	// sealed is set once the connection's last bytes are in, or the socket has failed.
	sealed bool
}

// Attach makes the outbox ready. Backlog, unless nil, is a total that several outboxes keep together.
func (o *Outbox) Attach(conn net.Conn, sender Sender, backlog *atomic.Int64) {
	o.conn, o.sender, o.backlog, o.changed.L = conn, sender, backlog, o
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

// AdmitLocked reports whether there is room for a delivery. If not, the sender is resumed when there is.
func (o *Outbox) AdmitLocked() bool {
	full := o.SizeLocked() >= deliveryBudget
	o.stalled = o.stalled || full
	return !full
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

// Flush has what is pending written, and does not wait for it.
func (o *Outbox) Flush() {
	o.Lock()
	defer o.Unlock()
	o.flushLocked()
}

// FlushReplies is Flush, but waits while the replies are over a budget. That is apart from the deliveries',
// so that a client which publishes for a while without reading is not held up by what it has subscribed to.
func (o *Outbox) FlushReplies(budget int) { o.flushUntil(func() bool { return o.replies <= budget }) }

// FlushDeliveries is Flush, but waits while there is no room for a delivery.
func (o *Outbox) FlushDeliveries() {
	o.flushUntil(func() bool { return o.SizeLocked() < deliveryBudget })
}

// Finish appends the connection's last bytes, and waits until all is written.
func (o *Outbox) Finish(appendLast func(*Parcel)) {
	o.Lock()
	o.ReplyLocked(appendLast)
	o.sealed = true
	o.Unlock()
	o.flushUntil(func() bool { return false })
}

// flushUntil returns when a condition holds, or nothing is being written.
func (o *Outbox) flushUntil(condition func() bool) {
	o.Lock()
	defer o.Unlock()
	for o.flushLocked(); o.writing && !condition(); {
		o.changed.Wait()
	}
}

func (o *Outbox) flushLocked() {
	if o.pending == nil || !o.writing && o.writeNowLocked() {
		return
	}
	if excess := o.pending.size() - FreeBytes; o.backlog != nil && excess > o.charged {
		o.backlog.Add(int64(excess - o.charged))
		o.charged = excess
	}
	if !o.writing {
		o.writing = true
		go o.writeAll()
	}
}

// writeNowLocked writes a small parcel if the socket takes it without waiting,
// which spares a lone message the start of a goroutine. It reports whether
// nothing is left to do.
func (o *Outbox) writeNowLocked() (done bool) {
	p := o.pending
	if p.size() > FreeBytes || len(p.references) > 0 || o.stalled {
		return false
	}
	n := 0
	if len(p.Bytes) > 0 {
		n = o.direct.write(p.Bytes)
	}
	if o.sent += int64(n); n < len(p.Bytes) {
		p.Bytes = append(p.Bytes[:0], p.Bytes[n:]...)
		return false
	}
	o.pending, o.replies = nil, 0
	p.release()
	return true
}

func (o *Outbox) writeAll() {
	o.Lock()
	defer o.Unlock()
	for failed := false; o.pending != nil; o.changed.Broadcast() {
		p, stalled, charged := o.pending, o.stalled, o.charged
		o.pending, o.stalled, o.replies, o.charged = nil, false, 0, 0
		o.sent += int64(p.size())
		o.Unlock()
		if !failed {
			if err := p.writeTo(o.conn); err != nil {
				failed = true
				o.sender.Broken(err)
			} else if stalled {
				o.sender.Resume()
			}
		}
		p.release()
		if charged > 0 {
			o.backlog.Add(-int64(charged))
		}
		o.Lock()
		o.sealed = o.sealed || failed
	}
	o.writing = false
}
