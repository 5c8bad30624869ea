package mqtt

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

const idleInputSize, busyInputSize = 1 << 10, 64 << 10

var busyInputs = sync.Pool{New: func() any { return new([busyInputSize]byte) }}

// input is a connection's read buffer: a small one of its own while it is idle,
// and one from a pool while it is busy.
type input struct {
	idle       [idleInputSize]byte
	buf        []byte
	start, end int
	filled     bool // the last read left no room
	turn       socket.Turn
	received   atomic.Int64
	charged    int64 // for a large packet

	// silentSince is when the reader began to wait for the packet that it is
	// waiting for, and 0 while it does something else: that is not the client's silence.
	silentSince atomic.Int64
	watchMu     sync.Mutex
	watch       *time.Timer // nil once stopped
	patience    time.Duration
}

var processStart = time.Now()

func sinceStart() int64 { return int64(time.Since(processStart)) + 1 }

// nextPacket returns a packet whose body is valid until the next call.
func (c *connection) nextPacket(limit int) (packet.Header, []byte, error) {
	c.refundLarge()
	for in := &c.in; ; {
		unread := in.buf[in.start:in.end]
		header, err := packet.ParseHeader(unread)
		switch {
		case err != nil:
			return header, nil, err
		case header.Size > limit:
			return header, nil, packet.PacketTooLarge.Errorf("a packet has %d bytes, and may have %d", header.Size, limit)
		case header.Size > 0 && header.Size <= len(unread):
			in.start += header.Size
			if in.silentSince.Load() != 0 {
				in.silentSince.Store(0)
			}
			return header, unread[header.Length:header.Size], nil
		}
		c.burst.End()
		// The wait for room for answers counts as silence too, or a client that never reads would stay for ever.
		in.silentSince.CompareAndSwap(0, sinceStart())
		c.out.FlushReplies(replyBudget)
		if header.Size > busyInputSize {
			whole, err := c.readLarge(header.Size)
			in.silentSince.Store(0)
			if err != nil {
				return header, nil, err
			}
			return header, whole[header.Length:], nil
		}
		if err := c.fill(header.Size); err != nil {
			return header, nil, err
		}
	}
}

// fill reads at least one more byte of a packet, whose size is 0 if that is not yet known.
func (c *connection) fill(size int) error {
	in := &c.in
	if in.filled && len(in.buf) > idleInputSize {
		in.turn.Take()
	}
	if size > idleInputSize || in.filled {
		c.resizeInput(busyInputSize)
	} else {
		c.resizeInput(idleInputSize)
	}
	in.end, in.start = copy(in.buf, in.buf[in.start:in.end]), 0
	select {
	case <-c.interrupted:
		return c.interruption
	default:
	}
	n, err := c.socket.Read(in.buf[in.end:])
	in.end += n
	in.received.Add(int64(n))
	in.filled = in.end == len(in.buf)
	if n > 0 {
		return nil
	}
	return err
}

func (c *connection) resizeInput(size int) {
	in := &c.in
	if size == len(in.buf) {
		return
	}
	resized := in.idle[:]
	if size == busyInputSize {
		resized = busyInputs.Get().(*[busyInputSize]byte)[:]
		c.server.Partials.Share.Charge(busyInputSize)
	}
	in.end, in.start = copy(resized, in.buf[in.start:in.end]), 0
	if len(in.buf) == busyInputSize {
		busyInputs.Put((*[busyInputSize]byte)(in.buf))
		c.server.Partials.Share.Refund(busyInputSize)
	}
	in.buf = resized
}

func (c *connection) dropInput() {
	c.refundLarge()
	c.in.start = c.in.end
	c.resizeInput(idleInputSize)
}

func (c *connection) startWatch() {
	c.in.watchMu.Lock()
	defer c.in.watchMu.Unlock()
	c.in.silentSince.Store(sinceStart())
	c.in.patience, c.in.watch = handshakeTimeout, time.AfterFunc(handshakeTimeout, c.checkSilence)
}

// keepWatch says how long the client may be silent from now on. Zero is for ever.
func (c *connection) keepWatch(patience time.Duration) {
	if patience == 0 {
		c.stopWatch()
		return
	}
	c.in.watchMu.Lock()
	defer c.in.watchMu.Unlock()
	c.in.patience = patience
	c.in.watch.Reset(patience)
}

func (c *connection) stopWatch() {
	c.in.watchMu.Lock()
	defer c.in.watchMu.Unlock()
	if c.in.watch != nil {
		c.in.watch.Stop()
		c.in.watch = nil
	}
}

func (c *connection) checkSilence() {
	in := &c.in
	in.watchMu.Lock()
	defer in.watchMu.Unlock()
	var silence time.Duration
	if since := in.silentSince.Load(); since != 0 {
		silence = time.Duration(sinceStart() - since)
	}
	switch {
	case in.watch == nil:
	case silence >= in.patience:
		c.interrupt(packet.KeepAliveTimeout.Errorf("the client sent no packet for %v", in.patience))
	default:
		in.watch.Reset(in.patience - silence)
	}
}
