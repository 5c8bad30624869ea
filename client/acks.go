package client

import (
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ackDelay is the longest that an ack is held back, such as behind a slow handler.
const ackDelay = 2 * time.Millisecond

// acks lets one frame stand for many acks, which saves a write to the socket for each.
// Such a frame covers all earlier deliveries, so those must have been handled in order.
type acks struct {
	channel *amqp.Channel
	// mostHeld is how many may wait for one frame. With fewer than 2 each is sent by itself, in any order.
	mostHeld int

	mu    sync.Mutex
	held  int
	last  uint64
	timer *time.Timer
}

func (a *acks) add(tag uint64) {
	if a.mostHeld < 2 {
		_ = a.channel.Ack(tag, false)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held, a.last = a.held+1, tag
	switch {
	case a.held == a.mostHeld:
		a.flushLocked()
	case a.timer == nil:
		a.timer = time.AfterFunc(ackDelay, a.flush)
	case a.held == 1:
		a.timer.Reset(ackDelay)
	}
}

func (a *acks) flush() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.flushLocked()
}

func (a *acks) flushLocked() {
	if a.held > 0 {
		a.held = 0
		a.timer.Stop()
		_ = a.channel.Ack(a.last, true) // if the channel has closed, the broker has taken them back
	}
}
