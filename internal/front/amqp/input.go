package amqp

// This file reads a connection's bytes, and is the one place where its reader waits for the client.
//
// The buffer starts small, since most connections are idle, and grows fourfold when a read fills it, since a
// larger read makes a larger burst. It shrinks again after a quiet second. What it has grown by is charged to a budget.
//
// A goroutine that is blocked in a read can be woken only by the socket's deadline, so that one deadline serves four ends:
//
//	endAt       the handshake or the close has run out of time    fill fails
//	a tick      look for missed heartbeats, and shrink             fill goes on, or fails
//	interrupt   another goroutine closes the connection            fill returns the exception
//	nudge       another goroutine has a task for the reader        fill returns errNudged
//
// The last two leave a mark and then set the deadline to now. The reader may overwrite that deadline
// at the same moment, so it always sets its own first, and looks for the marks afterwards.

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

const (
	minInputSize  = 4 << 10
	maxInputSize  = 256 << 10 // more than the largest frame
	minReadBudget = 16 * maxInputSize
	// A grown buffer is given up after this long without a read that needed it.
	shrinkAfter = time.Second
	// The peer is dead after this many heartbeat intervals of silence, or up to one more.
	missedHeartbeats = 2
)

var (
	errNudged           = errors.New("the reader has a task")
	errMissedHeartbeats = errors.New("missed heartbeats")
)

// input is a connection's read buffer. It grows with the traffic, and is small when idle.
type input struct {
	socket     net.Conn
	buf        []byte
	start, end int
	received   atomic.Int64
	filled     bool // the last read left no room
	turn       socket.Turn
	budget     *socket.Partials
	holder     socket.Holder

	// The read deadline is a slow tick, not moved at each read. So the time that
	// the broker spends not reading never counts as the peer's silence.
	heartbeat time.Duration
	deadline  time.Time // when reading ends whatever the peer does, or zero
	armed     bool
	peak      int // the most that buf has held since the last tick
	lastHeard time.Time

	interruption atomic.Pointer[exception]
	interrupted  chan struct{}
	nudged       chan struct{}
}

func (in *input) unread() []byte { return in.buf[in.start:in.end] }

func (in *input) discard(n int) { in.start += n }

// endAt sets or, with the zero time, clears the time at which fill fails.
func (in *input) endAt(deadline time.Time) { in.deadline, in.armed = deadline, false }

// interrupt makes fill return the exception. Any goroutine may call it.
func (in *input) interrupt(reason *exception) {
	if in.interruption.CompareAndSwap(nil, reason) {
		close(in.interrupted)
		_ = in.socket.SetReadDeadline(time.Now())
	}
}

// nudge makes fill return errNudged, once. Any goroutine may call it.
func (in *input) nudge() {
	select {
	case in.nudged <- struct{}{}:
		_ = in.socket.SetReadDeadline(time.Now())
	default:
	}
}

// fill reads at least one more byte, unless the connection has been interrupted or nudged.
func (in *input) fill() error { return in.read(true) }

func (in *input) read(interruptible bool) error {
	if in.filled && len(in.buf) > minInputSize {
		in.turn.Take()
	}
	// While the budget is tight, a buffer is only as large as its frame needs.
	switch held, tight := in.end-in.start, in.budget.Tight(); {
	case held == len(in.buf), in.filled && !tight && len(in.buf) < maxInputSize:
		in.resize(len(in.buf) * 4)
	case tight && held < minInputSize && len(in.buf) > minInputSize:
		in.resize(minInputSize)
	}
	in.filled = false
	in.end, in.start = copy(in.buf, in.unread()), 0
	for {
		if !in.armed {
			if err := in.arm(); err != nil {
				return err
			}
		}
		// Checked after arming, which may have undone the interruption's deadline.
		if reason := in.interruption.Load(); reason != nil && interruptible {
			return reason
		}
		if len(in.nudged) > 0 && interruptible {
			<-in.nudged
			return errNudged
		}
		n, err := in.socket.Read(in.buf[in.end:])
		if n > 0 {
			in.end += n
			in.received.Add(int64(n))
			in.filled, in.peak = in.end == len(in.buf), max(in.peak, in.end)
			return nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			// If the broker has closed the socket itself, its reason says more than the read's error.
			if reason := in.interruption.Load(); reason != nil && errors.Is(err, net.ErrClosed) {
				return reason
			}
			return err
		}
		if err := in.tick(); err != nil {
			return err
		}
	}
}

// grownInputs are pools by size. Without them, clients that send half a frame, are closed
// for it and come again would make garbage faster than it is collected.
var grownInputs = map[int]*sync.Pool{maxInputSize / 16: {}, maxInputSize / 4: {}, maxInputSize: {}}

func (in *input) resize(size int) {
	in.budget.Add(in.holder, int64(size-len(in.buf)))
	var resized []byte
	if pool := grownInputs[size]; pool != nil {
		if spare, ok := pool.Get().(*[]byte); ok {
			resized = *spare
		}
	}
	if resized == nil {
		resized = make([]byte, size)
	}
	in.end, in.start = copy(resized, in.unread()), 0
	if pool := grownInputs[len(in.buf)]; pool != nil {
		pool.Put(new(in.buf))
	}
	in.buf, in.armed = resized, false
}

func (in *input) drop() {
	in.start = in.end
	if len(in.buf) > minInputSize {
		in.resize(minInputSize)
	}
}

func (in *input) arm() error {
	next := in.deadline
	tickIn := func(interval time.Duration) {
		if at := time.Now().Add(interval); next.IsZero() || at.Before(next) {
			next = at
		}
	}
	if len(in.buf) > minInputSize {
		tickIn(shrinkAfter)
	}
	if in.heartbeat > 0 {
		tickIn(in.heartbeat)
	}
	in.armed = true
	return in.socket.SetReadDeadline(next)
}

func (in *input) tick() error {
	now := time.Now()
	if !in.deadline.IsZero() && !now.Before(in.deadline) {
		return os.ErrDeadlineExceeded
	}
	if in.peak > 0 {
		in.lastHeard = now
	}
	if silence := now.Sub(in.lastHeard); in.heartbeat > 0 && silence >= missedHeartbeats*in.heartbeat {
		return fmt.Errorf("%w: the client sent nothing for %v", errMissedHeartbeats, silence.Round(time.Second))
	}
	if len(in.buf) > minInputSize && max(in.peak, in.end) < minInputSize {
		in.resize(minInputSize)
	}
	in.peak, in.armed = 0, false
	return nil
}
