package socket

// This file keeps busy publishers from crowding out everybody else.
//
// A goroutine gives up its processor when it blocks, or else after 10 ms. The reader of a publisher that sends
// as fast as it can never blocks, since its socket is never empty. With a hundred of those in Go's run queue, a
// goroutine that wakes up, such as the committer or the reader of a quiet client, waits behind all of them.
//
// So before each read a busy reader passes a turnstile, which holds one at a time. The one inside yields
// its processor once, and the others are blocked outside, where they are in nobody's way. They come out in order.

import (
	"runtime"
	"sync/atomic"
)

var (
	turnstile = make(chan struct{}, 1)
	lastTurn  atomic.Uint64
)

// Turn is the place of one reader among those whose sockets have more than they can take at once.
type Turn struct{ number uint64 }

// Take waits for the reader's turn. It returns at once if no other has passed since its last.
func (t *Turn) Take() {
	if t.number != 0 && t.number == lastTurn.Load() && len(turnstile) == 0 {
		return
	}
	turnstile <- struct{}{}
	runtime.Gosched()
	t.number = lastTurn.Add(1)
	<-turnstile
}
