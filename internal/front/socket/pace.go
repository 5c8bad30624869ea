package socket

import (
	"fmt"
	"sync"
	"time"
)

const (
	// A parcel that takes longer than slowWrite is the sign of a slow client.
	slowWrite = time.Second
	// provenBytes is more than the kernel's buffers take for a client that does not read.
	provenBytes = 8 << 20
	// watchedPiece is the most that is written at once, so that a slow client can be told from a stuck one.
	watchedPiece = 512 << 10
	// stuckRecheck is how often a stuck outbox looks whether anybody needs its memory.
	stuckRecheck = time.Second
)

// pace is how well a client keeps up with what it is sent.
type pace struct {
	// The outbox's lock guards these two. began is zero unless a parcel is being written.
	began time.Time
	// slowAt is how much had been sent at the end of the last slow write.
	slowAt int64

	// watchMu guards the rest. stuckAt is when the piece that is being written will count as stuck, or zero between pieces.
	watchMu sync.Mutex
	stuckAt time.Time
	watch   *time.Timer
}

func (p *pace) begin() { p.began = time.Now() }

func (p *pace) end(sent int64) {
	if p.lagging() {
		p.slowAt = sent
	}
	p.began = time.Time{}
}

// lagging reports whether the write that is under way is a slow one.
func (p *pace) lagging() bool { return !p.began.IsZero() && time.Since(p.began) > slowWrite }

// standing returns the fund that a client has earned for a message, by what it has taken since it was last slow.
func (p *pace) standing(written int64, size int) fundID {
	switch promptly := written - p.slowAt; {
	case promptly >= provenBytes:
		return provenFund
	case promptly >= int64(size):
		return promisingFund
	default:
		return commonFund
	}
}

// watchedWriter writes to an outbox's socket, and closes it if the client is stuck while others wait for memory.
type watchedWriter struct{ outbox *Outbox }

func (w watchedWriter) Write(bytes []byte) (written int, err error) {
	defer w.outbox.stopWatch()
	for written < len(bytes) && err == nil {
		w.outbox.startWatch()
		var n int
		n, err = w.outbox.conn.Write(bytes[written:min(written+watchedPiece, len(bytes))])
		written += n
	}
	return written, err
}

func (o *Outbox) startWatch() {
	p := &o.pace
	p.watchMu.Lock()
	defer p.watchMu.Unlock()
	p.stuckAt = time.Now().Add(o.all.StuckAfter)
	if p.watch == nil {
		p.watch = time.AfterFunc(o.all.StuckAfter, o.closeIfInTheWay)
	} else {
		p.watch.Reset(o.all.StuckAfter)
	}
}

func (o *Outbox) stopWatch() {
	p := &o.pace
	p.watchMu.Lock()
	defer p.watchMu.Unlock()
	p.stuckAt = time.Time{}
	if p.watch != nil {
		p.watch.Stop()
	}
}

// holdsWhatOthersNeed reports whether somebody waits for a loan, and closing this outbox would help.
// One that has only small messages is spared, unless there are so many like it that the share is overdrawn.
func (o *Outbox) holdsWhatOthersNeed() bool {
	if o.all.waiting.Load() == 0 {
		return false
	}
	o.Lock()
	defer o.Unlock()
	return o.loanInFlight || o.pending != nil && len(o.pending.loans) > 0 || o.all.overdrawn()
}

func (o *Outbox) closeIfInTheWay() {
	p, needed := &o.pace, o.holdsWhatOthersNeed()
	p.watchMu.Lock()
	stuck := !p.stuckAt.IsZero() && !time.Now().Before(p.stuckAt)
	inTheWay := stuck && needed
	if stuck && !inTheWay {
		p.watch.Reset(min(stuckRecheck, o.all.StuckAfter))
	}
	p.watchMu.Unlock()
	if inTheWay {
		o.sender.Overdrawn(fmt.Sprintf("the client has not read its messages for %v, and others wait for the memory that they take", o.all.StuckAfter))
		_ = belowTLS(o.conn).Close() // it would not read a reason either
	}
}
