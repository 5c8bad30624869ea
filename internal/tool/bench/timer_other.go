//go:build !linux

package bench

import "time"

// exactTimer is here only as exact as the runtime's timers. What they oversleep
// is counted as latency.
type exactTimer struct{}

func newExactTimer() (*exactTimer, error) { return &exactTimer{}, nil }

func (*exactTimer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*exactTimer) close() {}
