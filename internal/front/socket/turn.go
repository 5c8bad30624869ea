package socket

import (
	"runtime"
	"sync/atomic"
)

var (
	turnstile = make(chan struct{}, 1)
	lastTurn  atomic.Uint64
)

// Turn is for a reader whose socket has more than it can take at once. Such a reader never blocks, so Go
// would run each for 10 ms while everyone else waits. With this they queue among themselves, off the run queue.
type Turn struct{ number uint64 }

// Take returns at once for a reader that is the only one.
func (t *Turn) Take() {
	if t.number != 0 && t.number == lastTurn.Load() && len(turnstile) == 0 {
		return
	}
	turnstile <- struct{}{}
	runtime.Gosched()
	t.number = lastTurn.Add(1)
	<-turnstile
}
